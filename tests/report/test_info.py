import json
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import gristmill as gm
from gristmill.cli import app
from gristmill.errors import CONTROL
from gristmill.report.facts import dataset_facts, distribution
from gristmill.report.notebook import plan_html
from tests.loader.stored import numbered, store
from tests.support import command

MARKUP = '<script>a</script><img src=x onerror="b">\x1b[31m\u202e\nRows 9'
OUR_TAGS = {"html", "meta", "title", "style", "h1", "h2", "p", "section", "div", "b", "bdi", "details", "summary"}
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def squeezed(text):
    return [" ".join(line.replace("#", "").split()) for line in text.splitlines()]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def checked(row):
    if row["text"] == "bad":
        raise ValueError(MARKUP)
    return row


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    """Ten rows are left: one cut, two empty, and two with an unknown word."""
    folder = tmp_path_factory.mktemp("reviews")
    texts = ["a a a a a a", "", "", "bad", "a x", "a y", *["a a"] * 5]
    rows = [{"text": text, "label": "pos" if n < 8 else MARKUP, MARKUP: None} for n, text in enumerate(texts)]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    steps = gm.read(folder / "rows.jsonl").map(checked)
    steps = steps.tokenize(gm.Words(min_count=2), max_length=4, add_special_tokens=False)
    return steps.build(folder / "<b>out", on_error="skip", workers=1)


@pytest.fixture(scope="module")
def saved_plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    files = {"path": ["a.npy", "b.npy", "c.npy"], "kind": ["rain", "rain;wind", MARKUP[:25]], "weight": [1.0, 1, 0]}
    for name in files["path"]:
        (folder / name).touch()
    gm.plan(files, 100, weights="weight", root=folder).save(folder / "plan.parquet")
    return folder / "plan.parquet"


def test_the_figures_are_those_of_the_rows(reviews):
    facts = json.loads(command("info", reviews.path, "--json").stdout)
    ids, labels, empty = facts["columns"]
    assert facts["rows"] == 10 and facts["counts"]["empty"] == 2 and empty["missing"] == 10
    assert facts["tokens"] == {
        "count": 18,
        "vocab_size": len(reviews.tokenizer),
        "unknown": 2,
        "unknown_share": 2 / 18,
        "truncated_rows": 1,
        "truncated_share": 0.1,
    }
    assert [(each["from"], each["count"]) for each in ids["lengths"]["histogram"]] == list(enumerate([2, 0, 7, 0, 1]))
    assert labels["classes"] == [
        {"value": "pos", "count": 7, "share": 0.7},
        {"value": MARKUP, "count": 3, "share": 0.3},
    ]
    (failure,) = facts["failures"]["first"]
    assert failure["origin"] == "rows.jsonl:4" and failure["step"] == facts["steps"][0]["step"] == "map(checked)"


def test_the_terminal_and_the_page_show_them(reviews, tmp_path):
    lines = squeezed(run("info", reviews.path))
    assert {"Truncated 1 row (10.0%)", "Unknown 2 tokens (11.1%)", "pos 7 70.0%", "2 7 70.0%"} < set(lines)
    run("info", reviews.path, "--html", tmp_path / "report.html")
    texts = Page((tmp_path / "report.html").read_text()).texts
    assert {"1 row (10.0%)", "Lengths of input_ids", "Classes of label", "rows.jsonl:4", "map(checked)"} < set(texts)


def test_a_share_that_cannot_be_known_is_not_given(reviews):
    again = dataset_facts(gm.read(reviews.path).build()._view)["tokens"]
    assert again["truncated_rows"] is None and again["unknown"] == 2
    fewer = gm.from_data(["a b", "a", "b"]).tokenize(gm.Words(), max_length=2).filter(lambda row: True).build(workers=1)
    tokens = dataset_facts(fewer._view)["tokens"]
    assert (tokens["truncated_rows"], tokens["truncated_share"]) == (1, None)


def test_head_shows_rows_decoded_with_their_origins(reviews, saved_plan):
    lines = run("head", reviews.path, "-n", 4).splitlines()
    assert lines[-5] == "Row 3, from rows.jsonl:5" and lines[-3] == "  decoded: 'a <unk>'"
    first = gm.Plan.load(saved_plan).table["path"][0]
    assert run("head", saved_plan, "-n", 1).splitlines()[:2] == ["Draw 0", f"  path: '{first}'"]


def test_a_plans_report_counts_its_draws(saved_plan):
    facts, drawn = json.loads(run("info", saved_plan, "--json")), gm.Plan.load(saved_plan).table["path"].to_pylist()
    assert (facts["draws"], facts["files"], facts["files_drawn"]) == (100, 3, 2)
    assert {each["path"]: each["draws"] for each in facts["most_drawn"]} == {"c.npy": 0, **Counter(drawn)}
    assert f"wind 1 {drawn.count('b.npy')} {drawn.count('b.npy')}.0%" in squeezed(run("info", saved_plan))


def test_users_text_stays_text(reviews, saved_plan, tmp_path):
    sources = [reviews._repr_html_(), reviews.split()[0]._repr_html_()]
    for path in reviews.path, saved_plan:
        for shown in run("info", path), run("info", path, "--json"), run("head", path, "-n", 100):
            assert not CONTROL.search(shown) and not any(line.startswith("Rows 9") for line in squeezed(shown))
        run("info", path, "--html", tmp_path / "report.html")
        sources.append((tmp_path / "report.html").read_text())
    for source in sources:
        page = Page(source)
        assert page.tags < OUR_TAGS and not page.attributes & {"src", "href", "onerror"}
        assert any(text.startswith("<script>a</script>") for text in page.texts) and not CONTROL.search(source)
    assert {"8, split from 10", "100"} < {*Page(sources[1]).texts, *Page(plan_html(gm.Plan.load(saved_plan))).texts}


def test_classes_are_told_from_names_and_counted_over_all_shards():
    rows = np.arange(6000)
    columns = {"id": rows, "few": rows % 3, "late": np.where(rows < 4000, 0, rows), "tags": [["a", "b"], ["a"]] * 3000}
    found = {column["name"]: column for column in dataset_facts(store(columns, cuts=[0, 10, 4000])._view)["columns"]}
    assert [name for name, column in found.items() if "classes" in column] == ["few", "tags"]
    assert [(each["value"], each["count"]) for each in found["tags"]["classes"]] == [("a", 6000), ("b", 3000)]


def test_empty_and_wide_datasets_give_short_reports(tmp_path):
    for ds in numbered(0), store({f"c{n}": [1, 1, 2, 2] for n in range(500)}), store({"label": np.arange(5000)}):
        assert 5 < len(run("info", ds.path).splitlines()) < 100
        run("info", ds.path, "--html", tmp_path / "report.html")


def test_the_page_replaces_no_file_of_another_kind(reviews, saved_plan):
    with pytest.raises(gm.GristmillError, match=r"such as report\.html"):
        run("info", reviews.path, "--html", saved_plan)


@given(st.lists(st.integers(0, 40) | st.integers(0, 10**9), min_size=1, max_size=40))
def test_a_histogram_holds_every_length_once(lengths):
    spread = distribution(Counter(lengths))
    bins = spread["histogram"]
    assert (bins[0]["from"], bins[-1]["to"]) == (min(lengths), max(lengths)) and len(bins) < 33
    assert all(each["count"] == sum(each["from"] <= n <= each["to"] for n in lengths) for each in bins)
    assert sum(each["count"] for each in bins) == len(lengths)
    assert spread["median"] == np.quantile(lengths, 0.5, method="inverted_cdf")
