import pytest

from memsim.engine.variants import AVAILABLE


@pytest.fixture(params=AVAILABLE)
def variant(request, monkeypatch):
    monkeypatch.setenv("MEMSIM_VARIANT", request.param)
