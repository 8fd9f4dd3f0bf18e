import bz2
import gzip
import lzma
import re

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gristmill as gm
from tests.sources.reading import built, columns, failed, origins, refusal, shard_count, write, write_all

COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
COMPRESSORS["zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last", [True, False])
def test_a_line_ends_only_at_a_line_end(end, last):
    lines = ["a\u2028b\u2029c", "", "d\x85e\vf\fg", " h "]
    ds = built(write("a.txt", "\ufeff" + end.join(lines) + end * last))
    assert (list(ds), ds.counts) == ([{"text": line} for line in lines], {"empty": 1})
    assert origins(ds) == [f"a.txt:{line}" for line in range(1, 5)]


def test_units():
    folder = write_all({"a.out": "one\r\ntwo\n \n\nthree\n", "b": "\ufefffour"})
    assert columns(folder) == {"text": ["one\ntwo\n \n\nthree\n", "four"], "path": ["a.out", "b"]}
    assert origins(built(folder)) == ["a.out", "b"]
    ds = built(folder, unit="paragraph")
    assert [row["text"] for row in ds] == ["one\ntwo", "three", "four"]
    assert origins(ds) == ["a.out:1", "a.out:5", "b:1"]
    assert columns(folder, unit="line")["path"] == ["a.out"] * 5 + ["b"]
    assert columns("in/b", unit="file") == {"text": ["four"], "path": ["b"]}


@pytest.mark.parametrize("unit", ["line", "paragraph"])
def test_skip_rows_applies_to_each_file(unit):
    ds = built(write_all({"a": "title\none", "b": "title\ntwo\n", "c": "title"}), unit=unit, skip_rows=1)
    assert ([row["text"] for row in ds], origins(ds)) == (["one", "two"], ["a:2", "b:2"])


def test_a_big_file_becomes_one_row_only_when_asked():
    folder = write_all({"a.txt": "a", "big.txt": "word " * 3_300_000})
    assert "big.txt has 16 MB" in refusal(folder) and "unit=" in refusal(folder)
    assert len(built(folder, unit="file")[1]["text"]) == len(built(folder, unit="line")[1]["text"]) == 16_500_000


def test_invalid_utf8_names_the_file_the_line_and_the_option(small_splits):
    text = "fine\n" * 2000 + "café\n"
    for path in write("in/a.txt", text.encode("cp1252")), "in":
        assert re.search(r"a\.txt:2001.*0xe9.*encoding=", refusal(path))
    assert failed(built("in/a.txt", on_error="skip")) == [("a.txt", 2001)]
    assert built("in/a.txt", encoding="cp1252")[-1] == {"text": "café"}
    assert built("in", encoding="cp1252")[0]["text"] == text
    assert "no encoding" in refusal("in", encoding="klingon")
    assert "not ascii text" in refusal("in/a.txt", encoding="ascii")


def test_half_a_character_is_not_completed_by_the_next_file():
    ds = built(write_all({"a": b"caf\xc3", "b": b"\xa9", "c": b"ok"}), on_error="skip")
    assert failed(ds) == [("a", 1), ("b", 1)]


@pytest.mark.parametrize("count", [3, 3000])
@pytest.mark.parametrize("codec", COMPRESSORS)
def test_compressed_files_are_read_to_their_end(small_splits, codec, count):
    lines = [f"line {n**3}" for n in range(count)]
    data = b"".join(
        COMPRESSORS[codec]("".join(f"{line}\n" for line in part).encode()) for part in (lines[:2], lines[2:])
    )
    assert columns(write(f"a.txt.{codec}", data)) == {"text": lines}
    assert columns(write_all({f"a.{codec}": data}))["text"][0].splitlines() == lines
    for damaged in data[:-9], b"not compressed at all":
        assert f"a.txt.{codec}, in read: It cannot be read to its end" in refusal(write(f"a.txt.{codec}", damaged))


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_a_line_over_the_limit_is_refused(small_splits, shrink, name):
    shrink(LARGEST_RECORD=10_000, LARGER_RANGE_BYTES=2048)
    data = b"a\n" + " ".join(map(str, range(9000))).encode() + b"\nb\n"
    assert "larger than 1 GiB" in refusal(write(name, gzip.compress(data) if name.endswith("gz") else data))


def test_a_file_over_the_limit_is_refused_unread():
    with open(write("in/huge.txt", ""), "wb") as file:
        file.truncate(3 << 30)
    assert "huge.txt: A record here is larger than 1 GiB" in refusal("in", unit="file")


def test_an_empty_file_gives_no_rows():
    assert gm.read(write("a.txt", "")).head() == list(built("a.txt")) == []


PIECES = st.sampled_from(["\n", "\r\n", "\r", "\n\n", " ", "é", "word " * 20, "x" * 2047, "y" * 5000])


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(PIECES, max_size=40), st.sampled_from(["line", "paragraph"]), st.sampled_from([None, "utf-16"]))
def test_rows_do_not_depend_on_where_a_file_is_cut(small_splits, pieces, unit, encoding):
    lines = re.split(r"\r\n|\r|\n", text := "".join(pieces))
    expected = []
    for number, line in enumerate(lines if lines[-1] else lines[:-1], 1):
        if unit == "paragraph" and line.strip() and number > 1 and lines[number - 2].strip():
            expected[-1][1] += "\n" + line
        elif unit == "line" or line.strip():
            expected.append([number, line])
    ds = built(write("a.txt", text.encode(encoding or "utf-8")), unit=unit, encoding=encoding)
    assert [[ds.origin(index).record, row["text"]] for index, row in enumerate(ds)] == expected
    assert encoding or shard_count(ds) >= len(text) // 2048
