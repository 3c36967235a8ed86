import pytest

from tests.runtime.helpers import cut_into_sequences


@pytest.fixture(params=["whole", "in pieces"])
def any_cut(request, monkeypatch):
    if request.param == "in pieces":
        cut_into_sequences(monkeypatch)
