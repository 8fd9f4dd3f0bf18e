import os

from hypothesis import settings

os.environ.update(HF_UPDATE_DOWNLOAD_COUNTS="0", HF_HUB_DISABLE_TELEMETRY="1", AWS_EC2_METADATA_DISABLED="true")

settings.register_profile("gristmill", deadline=None, derandomize=True, database=None)
settings.load_profile("gristmill")
