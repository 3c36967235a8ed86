"""A container finds its routines compiled, in a folder that it cannot write to."""

import gc
import os
import pkgutil
import re
import subprocess
import sys
from importlib import import_module

import pytest

import auditor
from auditor.algorithms import jit
from scripts.precompile import DUMPS, audit_as_if_large
from tests.support import REPOSITORY

_WITHOUT_WRITING = """
import os, tempfile
import numpy as np
from auditor.algorithms import jit
from auditor.kinds.runtime.formats import lists, routines

def refuse(*arguments, **options):
    raise PermissionError

if {is_read_only}:
    tempfile.TemporaryFile = refuse
    os.replace = refuse
jit.INTERPRETED_STEPS = -1
assert lists.Lists(np.arange(4), np.array([7, 8, 7])).pooled()[0].tolist() == [0, 1, 0]
print(len(routines.pool._compiled.stats.cache_hits))
"""


def test_the_dumps_that_the_image_is_built_with_need_every_routine(monkeypatch, samples):
    for module in pkgutil.walk_packages(auditor.__path__, "auditor."):
        if module.name.startswith(("auditor.algorithms", "auditor.kinds")):
            import_module(module.name)
    routines = {one._function.__name__: one for one in gc.get_objects() if type(one) is jit.Routine}
    for routine in routines.values():
        monkeypatch.setattr(routine, "_compiled", None)

    def compiled():
        return {name: routine._compiled and set(routine._compiled.signatures) for name, routine in routines.items()}

    audit_as_if_large([DUMPS])
    built = compiled()
    assert [name for name, signatures in built.items() if not signatures] == []
    audit_as_if_large(
        [samples / "kernels" / "bugs", samples / "kernels" / "mistakes", samples / "runtime" / "constructed"]
    )
    assert compiled() == built


def test_a_cache_is_used_where_it_cannot_be_written(tmp_path):
    image = dict(re.findall(r"(NUMBA_\w+)=(\S+)", (REPOSITORY / "Dockerfile").read_text()))
    env = os.environ | image | {"NUMBA_CACHE_DIR": str(tmp_path)}

    def hits(is_read_only):
        command = [sys.executable, "-c", _WITHOUT_WRITING.format(is_read_only=is_read_only)]
        own = {name: value for name, value in env.items() if is_read_only or "LOCATOR" not in name}
        return int(subprocess.check_output(command, cwd=REPOSITORY, env=own))

    assert [hits(is_read_only) for is_read_only in (True, False, True)] == [0, 0, 1]


@pytest.mark.parametrize(("ending", "content"), [("nbi", b""), ("nbc", bytes(100))])
def test_a_damaged_cache_is_mended(tmp_path, ending, content):
    def hits():
        command = [sys.executable, "-c", _WITHOUT_WRITING.format(is_read_only=False)]
        return int(subprocess.check_output(command, cwd=REPOSITORY, env=os.environ | {"NUMBA_CACHE_DIR": tmp_path}))

    hits()
    for path in tmp_path.rglob(f"*.{ending}"):
        path.write_bytes(content)
    assert [hits(), hits()] == [0, 1]
