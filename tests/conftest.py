import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import REPOSITORY, isolate_from_real_services, require

isolate_from_real_services()
# Routines are compiled with bounds checks here, so they get a cache of their own.
os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(REPOSITORY / ".pytest_cache" / "numba"))

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """The labelled samples, which are too large for the repository or not ours to ship."""
    folder = Path(os.environ.get("AUDITOR_SAMPLES", REPOSITORY.parent / "shared" / "samples"))
    require(folder.is_dir(), f"no samples at {folder}; set AUDITOR_SAMPLES")
    return folder


@pytest.fixture(params=["interpreted", "compiled"])
def routine_mode(request, monkeypatch):
    """Routines must give the same answers as plain Python and under numba."""
    monkeypatch.setattr(
        "auditor.algorithms.jit.INTERPRETED_STEPS", float("inf") if request.param == "interpreted" else -1
    )
