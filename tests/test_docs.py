import re
from pathlib import Path

import pytest

import gristmill as gm

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if CODE.search(page.read_text())], ids=name_of)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in CODE.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), namespace)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, heading in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", CODE.sub("", page.read_text())):
            path = page.parent / target if target else page
            assert path.exists(), f"{name_of(page)} links to {target}"
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if heading else [""]
            assert heading in {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}, page


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    members = [name for kind in (gm.Pipeline, gm.Dataset, gm.Loader, gm.Plan, gm.WordVectors) for name in dir(kind)]
    assert [name for name in [*gm.__all__, *members] if name[0] != "_" and f".{name}" not in reference] == []
