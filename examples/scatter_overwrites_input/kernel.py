"""`pypto.scatter` should leave `v` as it is. It overwrites it, so the result is always zero."""

import pypto
import torch


@pypto.frontend.jit(runtime_options={"run_mode": pypto.RunMode.SIM})
def change_by_scatter(
    x: pypto.Tensor([8, 64], pypto.DT_FP32),
    index: pypto.Tensor([8, 8], pypto.DT_INT64),
    out: pypto.Tensor([8, 64], pypto.DT_FP32),
):
    pypto.set_vec_tile_shapes(8, 64)
    v = pypto.exp(x)
    cleared = pypto.scatter(v, 1, index, 0.0)
    out[:] = cleared - v


if __name__ == "__main__":
    change_by_scatter(torch.zeros(8, 64), torch.zeros(8, 8, dtype=torch.int64), torch.zeros(8, 64))
