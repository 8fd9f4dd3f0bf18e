"""The dataset card, which tells `datasets.load_dataset` which files hold the rows, and in what order."""

import re
from collections.abc import Iterable
from pathlib import Path

from gristmill.store.manifest import Manifest

CARD = "README.md"
FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
DESCRIPTION = """
A dataset built by Gristmill. Open it with `gristmill.open(folder)` or `datasets.load_dataset(folder)`.
The Arrow streams that hold its rows are listed above and in `gristmill.json`. Text below the list is kept by rebuilds.
"""


def front_matter(files: Iterable[str]) -> str:
    paths = "".join(f"    - {file}\n" for file in files)
    return f"---\nconfigs:\n- config_name: default\n  data_files:\n  - split: train\n    path:\n{paths}---\n"


def local_card(manifest: Manifest, existing: Path) -> str:
    body = FRONT_MATTER.sub("", existing.read_text("utf-8", "replace")) if existing.exists() else DESCRIPTION
    return front_matter(entry.file for entry in manifest.shards if entry.rows) + body
