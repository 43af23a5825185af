import pytest


@pytest.fixture
def single_frame_cache(monkeypatch):
    """Make every stack of several frames exceed its frame cache."""
    monkeypatch.setattr("subbasal.core.frame_store.CACHE_PIXEL_COUNT", 1)
