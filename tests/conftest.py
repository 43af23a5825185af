import shutil

import pytest
from helpers import run_cli, save_frames, simulate_plexus_sequence
from hypothesis import settings

from subbasal.study.store import StudyStore

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def user_data_directory(tmp_path_factory, monkeypatch):
    """Isolate each test's models, hints and checkpoints."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SUBBASAL_HOME", str(home))
    return home


@pytest.fixture
def scan(tmp_path):
    """A directory with six overlapping frames of plexus."""
    return save_frames(tmp_path / "scan", [frame.image for frame in simulate_plexus_sequence()])


@pytest.fixture(scope="session")
def segmented_study_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("segmented")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SUBBASAL_HOME", str(directory / "home"))
        scan = save_frames(
            directory / "scan", [frame.image for frame in simulate_plexus_sequence()]
        )
        run_cli("segment", scan, "--out", directory / "study")
    return directory / "study"


@pytest.fixture
def study(segmented_study_path, tmp_path):
    """A study of ``scan``, segmented."""
    return StudyStore(shutil.copytree(segmented_study_path, tmp_path / "study"))
