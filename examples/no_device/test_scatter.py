"""A test that was written for an Ascend device. `auditor run --no-device` finds the fault in its kernel without one."""

import pypto
import torch
import torch_npu


@pypto.frontend.jit(runtime_options={"run_mode": pypto.RunMode.NPU})
def change_by_masking(
    x: pypto.Tensor([8, 64], pypto.DT_FP32),
    columns: pypto.Tensor([8, 8], pypto.DT_INT64),
    out: pypto.Tensor([8, 64], pypto.DT_FP32),
):
    pypto.set_vec_tile_shapes(8, 64)
    scores = x + 1.0
    masked = pypto.scatter(scores, 1, columns, 0.0)
    out[:] = masked - scores


def test_change_by_masking():
    torch_npu.npu.set_device(0)
    x, columns = torch.rand(8, 64), torch.arange(8).repeat(8, 1)
    out = torch.empty(8, 64, device="npu")
    change_by_masking(x.npu(), columns.npu(), out)
    torch.testing.assert_close(out.cpu(), (x + 1).scatter(1, columns, 0.0) - (x + 1))
