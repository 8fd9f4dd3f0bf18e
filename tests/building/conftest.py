import pytest

from tests.support import Calls


@pytest.fixture
def calls(tmp_path):
    return Calls(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def source(tmp_path):
    """Fifty small files."""
    folder = tmp_path / "source"
    folder.mkdir()
    for number in range(50):
        (folder / f"{number:02}.txt").write_text(f"document {number}")
    return folder
