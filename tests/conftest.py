import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(HF_UPDATE_DOWNLOAD_COUNTS="0", HF_HUB_DISABLE_TELEMETRY="1", AWS_EC2_METADATA_DISABLED="true")

settings.register_profile("gristmill", deadline=None, derandomize=True, database=None)
settings.load_profile("gristmill")


@pytest.fixture(scope="session")
def shared():
    """Public test files that are not ours to ship: GRISTMILL_TEST_FILES, or `shared` beside the checkout."""
    folder = Path(os.environ.get("GRISTMILL_TEST_FILES", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip("the public test files are not here")
    return folder
