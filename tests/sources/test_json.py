import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.sources.reading import built, columns, failed, origins, refusal, same, shard_count, write, write_all

RECORDS = [
    {"id": 1, "text": 'Café "x" ]}\u2028', "day": "2024-01-02", "tags": ["a"], "meta": {"at": "2024-01-02 10:00:00"}},
    {"id": 2, "text": "b\\", "day": "2024-02-03", "tags": [], "meta": {"at": None}},
]


def lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


SAVED = {
    "lines": lines(RECORDS),
    "unescaped": lines(RECORDS, ensure_ascii=False),
    "windows": "\ufeff" + lines(RECORDS).replace("\n", "\r\n")[:-2],
    "blank lines": "\n" + lines(RECORDS).replace("\n", "\n \t\n"),
    "joined with cat": "".join("\ufeff" + lines([record]) for record in RECORDS),
    "array": json.dumps(RECORDS),
    "indented array": "\ufeff " + json.dumps(RECORDS, indent=2) + "\r\n",
    "indented records": lines(RECORDS, indent=2),
}


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
@pytest.mark.parametrize("way", SAVED)
def test_any_layout_gives_the_same_rows_under_either_extension(way, suffix):
    same(list(built(write(f"a.{suffix}", SAVED[way]))), RECORDS)


def test_a_folder_in_all_layouts():
    same(list(built(write_all({f"{way}.json": text for way, text in SAVED.items()}))), RECORDS * len(SAVED))


def test_origins_are_the_lines_on_which_records_start():
    assert origins(built(write("a.jsonl", SAVED["blank lines"]))) == ["a.jsonl:2", "a.jsonl:4"]
    assert origins(built(write("a.json", '[\n {\n "a": 1},\n\n {"a": 2}]'))) == ["a.json:2", "a.json:5"]
    folder = write_all({f"{n}.json": "\n" * n + json.dumps({"n": n}, indent=1) for n in range(3)})
    assert origins(built(folder)) == ["0.json:1", "1.json:2", "2.json:3"]


def test_bare_values():
    assert columns(write("a.json", '["a", "b"]')) == columns(write("a.jsonl", '"a"\n"b"')) == {"text": ["a", "b"]}
    for name in "a.json", "a.jsonl":
        assert columns(write(name, "[1, 2]\n[3]\n")) == {"data": [[1, 2], [3]]}


def test_a_late_key_and_a_late_fraction_are_kept(small_splits):
    ds = built(
        write("a.jsonl", lines([*({"n": n, "m": {"a": 1}} for n in range(500)), {"n": 2.5, "new": "x", "m": {"b": 2}}]))
    )
    assert shard_count(ds) > 3
    same(ds[0], {"n": 0.0, "m": {"a": 1, "b": None}, "new": None})
    same(ds[-1], {"n": 2.5, "m": {"a": None, "b": 2}, "new": "x"})
    assert str(ds.origin(-1)) == "a.jsonl:501"


@pytest.mark.parametrize("apart", ["line", "split", "file"])
def test_values_without_a_common_type_become_text(small_splits, apart):
    first, last = [{"v": {"a": 1}}, {"v": {"b": 2}}] * (300 if apart == "split" else 1), [{"v": "x"}]
    path = write_all(
        {"a.jsonl": lines(first), "b.json.jsonl": json.dumps(last, indent=1)}
        if apart == "file"
        else {"a.jsonl": lines(first + last)}
    )
    assert columns(path)["v"] == [*(json.dumps(record["v"]) for record in first), "x"]


@pytest.mark.parametrize("values", [[12345678901234567890123, 1], [2**53 + 1, 0.5], [[1.5, True]], [[["a"], "bc"]]])
def test_no_value_is_changed_to_fit_a_type(values):
    assert columns(write("a.jsonl", lines({"v": value} for value in values)))["v"] == list(map(json.dumps, values))


def test_a_lone_surrogate_is_replaced_and_counted(small_splits):
    ds = built(write("a.jsonl", '{"text": "a\\ud800b"}\n{"text": "\\udc00"}\n'))
    assert (list(ds), ds.counts) == ([{"text": "a\ufffdb"}, {"text": "\ufffd"}], {"replaced_characters": 2})
    assert built(write("a.jsonl", lines([{"text": "a"}] * 500 + [{"text": "\udc00"}])))[-1] == {"text": "\ufffd"}


def test_malformed_records_fail_by_line():
    path = write(
        "a.jsonl", b'{"a": 1}\n{"a": 2,}\n{"a": 3, "a": 4}\n{"a": "\xe9"}\n{"a": 5}\n' + b"[" * 9999 + b'\n{"a"'
    )
    ds = built(path, on_error="skip")
    assert (list(ds), sorted(line for _, line in failed(ds))) == ([{"a": 1}, {"a": 5}], [2, 3, 4, 6, 7])


@pytest.mark.parametrize("text", ['[{"a": 1},', '[{"a": 1}', '[{"a": 1},\n{"a": [2]', '[\n{"a": 1}]\n[\n{"a": 2}]'])
def test_an_array_that_does_not_end_properly_is_a_failure(text):
    assert "a.json:" in refusal(write("a.json", text))


def test_keys_that_are_data_do_not_become_columns():
    counts = [{f"word{n}": n} for n in range(3000)]
    assert columns(write("a.jsonl", lines({"counts": each} for each in counts)))["counts"] == [*map(json.dumps, counts)]
    assert "3,000 different keys" in refusal(write("a.jsonl", lines(counts)))


def test_deep_nesting_is_kept_as_text():
    assert columns(write("a.jsonl", '{"v": ' + "[" * 100 + "]" * 100 + "}")) == {"v": ["[" * 100 + "]" * 100]}


def test_columns_and_types(small_splits):
    path = write("a.jsonl", lines([{"other": 1}] * 300 + [{"Text": "a", "n": 1, "m": {"k": 1}}] * 300))
    found = columns(path, columns=["n", "text", "m"], types={"n": "float32", "m": "string"})
    same(
        {name: values[299:301] for name, values in found.items()},
        {"n": [None, 1.0], "text": [None, "a"], "m": [None, '{"k": 1}']},
    )
    assert "'other', 'Text'" in refusal(path, columns=["txt"])


def test_a_record_of_several_megabytes_is_read_whole():
    records = [{"text": "a"}, {"text": "word " * 2_000_000}, {"text": "b"}]
    assert list(built(write("a.jsonl", lines(records)))) == list(built(write("a.json", json.dumps(records)))) == records


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('a"\\[]{},:é\n', max_size=9)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner), max_leaves=4
)


def holds(stored, value):
    if isinstance(stored, str) and not isinstance(value, str):
        return repr(json.loads(stored)) == repr(value)
    if isinstance(value, dict):
        return value.keys() <= stored.keys() and all(holds(stored[key], value.get(key)) for key in stored)
    if isinstance(value, list):
        return len(stored) == len(value) and all(map(holds, stored, value))
    return stored == value and isinstance(stored, bool) == isinstance(value, bool)


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(VALUES, min_size=1, max_size=3), st.sampled_from([1, 1, 60]), st.sampled_from([None, 0, 1]))
def test_every_value_survives(small_splits, values, copies, indent):
    records = [{"pad": "x" * 30, "v": value} for value in values for _ in range(copies)]
    text = lines(records) if indent is None else json.dumps(records, indent=indent or None)
    assert holds(built(write("a.json", text)).to_arrow().to_pylist(), records)
