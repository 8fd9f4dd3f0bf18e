from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import gristmill as gm
from gristmill.sampling import draws

FILES = {
    "path": ["a.h5", "b.h5", "c.h5", "d.h5"],
    "categories": [["bird", "rain"], ["bird"], ["wind"], []],
    "weight": [1.0, 2.0, 5.0, 2.0],
}


def paths(plan):
    return plan.table["path"].to_pylist()


def test_draws_follow_the_weights_and_need_no_file():
    plan = gm.plan(FILES, 100_000, weights="weight")
    assert plan.table.column_names == ["draw", "path", "categories", "weight"]
    assert plan.table["draw"].to_pylist() == list(range(100_000))
    counts = Counter(paths(plan))
    assert stats.chisquare([counts[path] for path in FILES["path"]], [10_000, 20_000, 50_000, 20_000]).pvalue > 0.001


def test_files_and_positions_are_independent():
    files, positions = draws.draw_files(np.ones(10), 100_000, 3), (draws.positions(3, np.arange(100_000)) * 10) // 1
    following, other_seed = np.roll(files, 1), draws.draw_files(np.ones(10), 100_000, 4)
    for other in positions.astype(int), following, other_seed:
        assert stats.chisquare(np.bincount(files * 10 + other)).pvalue > 0.001


def test_a_seed_gives_these_draws_for_ever():
    assert (
        "".join(path[0] for path in paths(gm.plan(FILES, 24, weights="weight", seed=7))) == "dccccababccbccdccdccccbc"
    )
    assert (draws.positions(7, np.arange(4)) * 10**6).astype(int).tolist() == [677800, 528798, 232596, 915682]


@settings(max_examples=30)
@given(st.lists(st.sampled_from([0, 1e-9, 0.1, 1, 7, 1e300]), min_size=1).filter(any), st.integers(0, 2**70))
def test_a_larger_n_keeps_the_draws_and_a_weight_of_zero_is_never_drawn(weights, seed):
    files = [str(number) for number in range(len(weights))]
    small, large = (paths(gm.plan(files, n, weights=weights, seed=seed)) for n in (50, 400))
    assert large[:50] == small
    assert all(weights[int(path)] for path in large)


def test_every_kind_of_table_gives_the_same_plan(tmp_path):
    frame = pd.DataFrame(FILES)
    frame.to_csv(tmp_path / "files.csv", index=False)
    frame.to_parquet(tmp_path / "files.parquet")
    pd.read_parquet(tmp_path / "files.parquet").to_csv(tmp_path / "arrays.csv", index=False)
    expected = gm.plan(FILES, 200, weights="weight").table.to_pylist()
    for files in frame, frame.set_index("path"), pl.DataFrame(FILES), frame.to_dict("records"), *tmp_path.iterdir():
        assert gm.plan(files, 200, weights="weight").table.to_pylist() == expected
    for weights in frame.weight, np.array(FILES["weight"]), dict(zip(frame.path, frame.weight, strict=True)):
        assert gm.plan(FILES, 200, weights=weights).table.to_pylist() == expected


def test_a_spreadsheets_csv_gives_the_same_draws(tmp_path):
    lines = ["Path;Categories;Weight", 'a.h5 ;"bird; rain";10%', "b.h5;bird;20%", "c.h5;wind;50%", "d.h5;;20%", ""]
    (tmp_path / "files.csv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    plan, clean = (gm.plan(files, 500, weights="weight") for files in (tmp_path / "files.csv", FILES))
    assert paths(plan) == paths(clean)
    assert plan.summary("categories").table == clean.summary("categories").table


def test_relative_paths_start_from_the_table_or_else_from_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/files.csv").write_text("path\na.h5\n")
    assert gm.plan("lists/files.csv", 1).root == tmp_path / "lists"
    (tmp_path / "a.h5").touch()
    assert gm.plan("lists/files.csv", 1).root == tmp_path
    assert gm.plan("lists/files.csv", 1, root="share").root == tmp_path / "share"


def test_a_folder_is_listed_without_its_clutter(tmp_path):
    for name in "x/1.h5", "x/2.hdf5", "y/1.h5", "x/._1.h5", "README.md", ".DS_Store":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert gm.plan(tmp_path, 9).files.to_pydict() == {"path": ["x/1.h5", "x/2.hdf5", "y/1.h5"], "folder": [*"xxy"]}
    (tmp_path / "labels.csv").touch()
    with pytest.raises(gm.GristmillError, match="mixes kinds of file"):
        gm.plan(tmp_path, 9)
    assert gm.plan(tmp_path, 9, pattern="*.h5").files.num_rows == 2


def test_summary_counts_a_draw_in_each_of_its_categories():
    plan = gm.plan(FILES, 1000, weights="weight")
    drawn = Counter(paths(plan))
    expected = {"bird": (2, drawn["a.h5"] + drawn["b.h5"]), "rain": (1, drawn["a.h5"]), "wind": (1, drawn["c.h5"])}
    rows = plan.summary("categories").table.to_pylist()
    assert {row["category"]: (row["files"], row["draws"]) for row in rows} == expected | {None: (1, drawn["d.h5"])}
    assert [row["share"] for row in rows] == sorted((row["draws"] / 1000 for row in rows), reverse=True)


@pytest.mark.parametrize(
    ("texts", "categories"),
    [
        (["a|b", "b"], {"a", "b"}),
        (["a, b", "b, c"], {"a", "b", "c"}),
        (["a, b", "a"], {"a", "b"}),
        (["Paris, France", "Lyon, France"], {"Paris, France", "Lyon, France"}),
    ],
)
def test_lists_written_as_text_are_split(texts, categories):
    plan = gm.plan({"path": ["1", "2"], "kind": texts}, 10)
    assert set(plan.summary("kind").table["category"].to_pylist()) == categories
    assert set(plan.summary("kind", separator="").table["category"].to_pylist()) == set(texts)


def test_a_printed_summary_keeps_text_as_text_and_stays_short():
    names = ["<script>\x1b[2J", *(f"kind {number}" for number in range(500))]
    summary = gm.plan({"path": names, "kind": names}, 5000, weights=[99] + [1] * 500).summary("kind")
    assert "\x1b" not in str(summary) and "<script>\\x1b" in str(summary)
    assert "<script>" not in summary._repr_html_() and "&lt;script&gt;" in summary._repr_html_()
    assert "441 more" in str(summary) and len(str(summary).splitlines()) < 70


def shares(plan):
    totals = Counter()
    for categories, weight in zip(plan.files["kinds"].to_pylist(), plan.weights, strict=True):
        totals.update(dict.fromkeys(categories, weight))
    return np.array([totals[name] for name in sorted(totals)])


def balanced(kinds, **options):
    return gm.plan({"path": list(map(str, range(len(kinds)))), "kinds": kinds}, 10, balance="kinds", **options)


def test_balance_evens_categories_and_keeps_proportions_within_one():
    plan = balanced([["a"], ["a"], ["a"], ["a", "b"], ["b"], ["c"], ["d"]], weights=[1, 3, 0, 1, 1, 1, 0])
    assert shares(plan)[:3] == pytest.approx(shares(plan)[0], rel=1e-4)
    assert plan.weights[1] == pytest.approx(3 * plan.weights[0], rel=1e-4)
    assert plan.weights[2] == plan.weights[6] == 0
    assert (plan.balance.before, plan.balance.after) == pytest.approx((5, 1), rel=1e-4)


def test_balance_says_what_the_overlap_forbids():
    plan = balanced([["animal", "cat"]] * 5 + [["animal", "dog"]])
    assert shares(plan) == pytest.approx([1, 0.5, 0.5], rel=1e-3)
    assert "2.00 times the smallest's, from 6.00. Their overlap" in str(plan.summary())


@settings(max_examples=25)
@given(st.lists(st.sets(st.sampled_from("abcde"), min_size=1, max_size=3).map(sorted), min_size=1, max_size=12))
def test_balance_is_even_whenever_a_linear_program_finds_that_possible(kinds):
    matrix = np.array([[name in each for each in kinds] for name in sorted(set().union(*kinds))], float)
    possible = optimize.linprog(np.zeros(len(kinds)), A_eq=matrix, b_eq=np.ones(len(matrix))).success
    plan = balanced(kinds)
    assert plan.balance.after == pytest.approx(shares(plan).max() / shares(plan).min())
    assert (plan.balance.after < 1.005) == possible


def test_a_saved_plan_is_plain_parquet_and_loads_the_same(tmp_path):
    plan = gm.plan(FILES, 3, weights="weight", balance="categories", seed=5, root=tmp_path)
    plan.save(tmp_path / "audit/plan.parquet")
    assert pd.read_parquet(tmp_path / "audit/plan.parquet").path.tolist() == paths(plan)
    loaded = gm.Plan.load(tmp_path / "audit/plan.parquet")
    assert (loaded.table, loaded.seed, loaded.root, loaded.balance) == (plan.table, 5, tmp_path, plan.balance)
    assert str(loaded.summary()) == str(plan.summary())


def test_load_refuses_what_is_not_a_whole_plan(tmp_path):
    plan, path = gm.plan(FILES, 10), tmp_path / "plan.parquet"
    with pytest.raises(gm.GristmillError, match="no plan at"):
        gm.Plan.load(path)
    pq.write_table(plan.table, path)
    with pytest.raises(gm.GristmillError, match="not written by"):
        gm.Plan.load(path)
    plan.save(path)
    pq.write_table(plan.table.slice(1).replace_schema_metadata(pq.read_metadata(path).metadata), path)
    with pytest.raises(gm.GristmillError, match="edited"):
        gm.Plan.load(path)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (FILES, {"weights": "wieght"}, "no column 'wieght'"),
        (FILES, {"weights": [1, -1, 1, 1]}, "weight of b.h5 is -1"),
        (FILES, {"weights": [1, 1, None, 1]}, "weight of c.h5 is None"),
        (FILES, {"weights": [1, 1, 1, np.inf]}, "weight of d.h5 is inf"),
        (FILES, {"weights": [0] * 4}, "Every weight is 0"),
        (FILES, {"weights": [1]}, "1 weights for 4 files"),
        (FILES, {"n": 0}, "n must be"),
        (FILES, {"n": 10**12}, "holds up to"),
        (FILES, {"balance": True}, "name of one column"),
        ({"file": ["a"]}, {}, "no column `path`, only 'file'"),
        ({"path": ["a", None]}, {}, "File 2 of the table"),
        ({"path": ["a", "./a"]}, {}, "lists a 2 times"),
        ({"path": ["a"], "draw": [1]}, {}, "column `draw`"),
        ([], {}, "no rows"),
        (5, {}, "takes a folder"),
        ("no/such/folder", {}, "Cannot read"),
    ],
)
def test_bad_input_is_named(files, options, message):
    with pytest.raises(gm.GristmillError, match=message):
        gm.plan(files, **{"n": 10, **options})
