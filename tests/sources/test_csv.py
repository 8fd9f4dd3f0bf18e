"""Records and cells of CSV and TSV, however they were saved."""

import csv
import gzip

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.sources.reading import as_csv, built, columns, failed, origins, refusal, same, shard_count, write, write_all

ROWS = [
    ["id", "text", "price", "sold"],
    ["1", 'She said "fine", and left', "1234.5", "true"],
    ["2", "Café; closed", "-20.25", "false"],
    ["3", "Two\nlines", "3.75", "true"],
    ["4", "C:\\new", "15.0", "false"],
]
CLEAN = {
    "id": [1, 2, 3, 4],
    "text": [row[1] for row in ROWS[1:]],
    "price": [1234.5, -20.25, 3.75, 15.0],
    "sold": [True, False, True, False],
}
PLAIN = as_csv(ROWS, lineterminator="\n")
GERMAN = as_csv([[*row[:2], row[2].replace(".", ","), row[3]] for row in ROWS], delimiter=";")
SAVED = {
    "plain": PLAIN,
    "crlf": as_csv(ROWS),
    "cr": as_csv(ROWS, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "bom": "\ufeff" + PLAIN,
    "no last line end": PLAIN[:-1],
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "bars": as_csv(ROWS, delimiter="|"),
    "semicolons": as_csv(ROWS, delimiter=";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234,5", "1.234,5"),
    "thousands spaces": GERMAN.replace("1234,5", "1\u202f234,5").replace("-20", "\u221220"),
    "thousands commas": PLAIN.replace("1234.5", '"1,234.5"'),
    "sep line": "sep=;\r\n" + GERMAN,
    "blank rows": "\n" + PLAIN.replace("true\n", 'true\n\n  \n,,,\n"","","",""\n'),
    "title": "Sales report\n" + PLAIN,
    "padded title": "Sales report;;;\r\n;;;\r\n" + GERMAN,
    "comments": "# Exported: May 1, 2024\n# By: me\n" + PLAIN,
    "spaces in the header": PLAIN.replace("id,text,price", " id ,text , price"),
    "spaces after commas": "".join(", ".join(as_csv([[cell]])[:-2] for cell in row) + "\n" for row in ROWS),
    "last column empty": as_csv([*row, ""] for row in ROWS),
    "rows end in a comma": as_csv([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "totals": PLAIN + "Total,,1233,\n",
    "joined with cat": as_csv(ROWS[:3]) + "\ufeff" + as_csv([ROWS[0], *ROWS[3:]]),
    "backslashes": as_csv(ROWS, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_gives_the_same_rows_however_it_was_saved(way):
    same(columns(write("a.csv", SAVED[way])), CLEAN)


def test_a_folder_of_tables_saved_by_different_people_is_one_table():
    alike = {f"{way}.csv": text for way, text in SAVED.items() if ",5" not in text and ",234" not in text}
    alike["upper.csv"] = PLAIN.replace("id,text", "ID,Text")
    same(columns(write_all(alike)), {name: values * len(alike) for name, values in CLEAN.items()})


def test_columns_are_found_in_any_letter_case_and_take_the_spelling_asked_for():
    path = write("a.csv", PLAIN.replace("id,text", "ID,TEXT "))
    same(columns(path, columns=["text", "id"]), {"text": CLEAN["text"], "id": CLEAN["id"]})
    assert "'ID', 'TEXT', 'price', 'sold'" in refusal(path, columns=["txt"])


def test_what_was_left_out_is_counted_and_lines_are_kept():
    ds = built(write("a.csv", "Report\n\n" + PLAIN + "\nTotal,,1233,\n"))
    assert ds.counts == {"blank_lines": 1, "skipped_lines": 2}
    assert built(write("b.csv", PLAIN * 3)).counts == {"repeated_headers": 2}
    assert origins(ds) == ["a.csv:4", "a.csv:5", "a.csv:6", "a.csv:8"]


def test_a_row_that_is_only_called_total_stays():
    assert columns(write("a.csv", "word,count\nthe,9\nof,5\ntotal,2\n"))["word"] == ["the", "of", "total"]


@pytest.mark.parametrize(
    "text",
    [
        "5.1,3.5,setosa\n4.9,3.0,setosa\n",
        "0,1,2,3\n4,5,6,7\n",
        "fine,pos\nslow,neg\ngood,pos\n",
        "It was a very fine film\nToo slow\n",
        "cat.jpg,cat\ndog.jpg,dog\n",
        "2024-01-01,rain\n2024-01-02,sun\n",
        "02134,Allston\n02135,Brighton\n",
        "5.1,,\n4.9,3.0,setosa\n4.7,3.2,setosa\n",
    ],
)
def test_a_table_without_a_header_never_loses_its_first_row(text):
    assert "names=" in refusal(write("a.csv", text))
    names = list("abcd")[: text.split("\n")[0].count(",") + 1]
    assert len(built("a.csv", names=names)) == len(built("a.csv", header=False)) == text.count("\n")


def test_names_replace_a_header_only_when_told_to():
    path = write("a.csv", "x,y\n1,2\n")
    assert "header=True" in refusal(path, names=["a", "b"])
    assert columns(path, names=["a", "b"], header=True) == {"a": [1], "b": [2]}
    assert columns(path, names=["X", "Y"]) == {"X": [1], "Y": [2]}
    assert "names= has 3 names" in refusal(path, names=["a", "b", "c"], header=True)
    assert columns(write("iris.data", "5.1,setosa\n"), names=["a", "b"]) == {"a": [5.1], "b": ["setosa"]}


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("Report\ntext,label\na,x\nb,y\n", "skip_rows=1"),
        ("Report,\ntext,label\na,x\nb,y\n", "skip_rows=1"),
        ("Exported,today,\ntext,label,by\na,x,me\nb,y,you\n", "skip_rows=1"),
        ("Sales report\n\ntext\na\nb\n", "skip_rows=1"),
        ('Sales report\n""\ntext\na\nb\n', "skip_rows=1"),
        ("Item,Size\nname,cm\na,1\nb,2\nc,3\n", "skip_rows=1"),
        ("country,2019,2020\nPeru,1,2\n", "header=True"),
        ("a,a\n1,2\n", "names="),
    ],
)
def test_an_unclear_start_names_the_option(text, option):
    message = refusal(write("a.csv", text))
    assert message.startswith("a.csv:1: ")
    assert option in message


def test_the_options_that_errors_name_work():
    ds = built(write("a.csv", "Report,\ntext,label\na,x\n"), skip_rows=1)
    assert (list(ds), origins(ds)) == ([{"text": "a", "label": "x"}], ["a.csv:3"])
    assert columns(write("a.csv", "country,2019\nPeru,1\n"), header=True) == {"country": ["Peru"], "2019": [1]}
    assert columns(write("a.csv", "a b\n1 2\n"), delimiter=" ") == {"a": [1], "b": [2]}


def test_malformed_rows_fail_by_line_and_spoil_no_other():
    path = write("a.csv", b'a,b\n1,x\n2\n3,y,z\n4,"q"r\n5,caf\xe9\n6,ok\n7,"open\n8,last\n' + b"9,more\n" * 9)
    assert "a.csv:3" in refusal(path)
    ds = built(path, on_error="skip")
    assert ds.to_arrow()["a"].to_pylist() == [1, 6, 8, *[9] * 9]
    assert sorted(failed(ds)) == [("a.csv", line) for line in (3, 4, 5, 6, 8)]


def test_another_encoding_is_named_and_can_be_given():
    path = write("a.csv", GERMAN.encode("cp1252"))
    assert "a.csv:3" in refusal(path) and "encoding=" in refusal(path)
    same(columns(path, encoding="cp1252"), CLEAN)
    path = write("a.csv", as_csv(ROWS, delimiter="\t").encode("utf-16"))
    assert "a.csv:1" in refusal(path) and "encoding=" in refusal(path)
    same(columns(path, encoding="utf-16"), CLEAN)


def test_quotes_in_a_tsv_file_without_quoting_are_text():
    texts = ['"Great" film', 'He is 6" tall', '"Never closed', 'plain"']
    assert columns(write("a.tsv", "text\tn\n" + "".join(f"{text}\t1\n" for text in texts)))["text"] == texts


def test_one_column_keeps_its_empty_values():
    assert columns(write("a.csv", as_csv([["text"], ["a"], [""], ["b; c"]]))) == {"text": ["a", "", "b; c"]}


def test_small_tables_keep_their_own_lines_and_failures():
    files = {f"{n}.csv": f"n,text\n{n},a\n{n},b" for n in range(4)} | {"4.csv": "", "5.csv": "n,text\n"}
    ds = built(write_all(files))
    assert origins(ds) == [f"{n}.csv:{line}" for n in range(4) for line in (2, 3)]
    assert ds.counts == {"files_without_rows": 2}
    # Joined, these two would be one sound record.
    ds = built(write_all({"1.csv": 'n,text\n1,"a\n', "2.csv": 'n,text\n2,b"\n', "3.csv": "3,4\n"}), on_error="skip")
    assert (origins(ds), sorted(failed(ds))) == (["0.csv:2", "0.csv:3", "2.csv:2"], [("1.csv", 2), ("3.csv", 1)])


def test_a_record_of_several_megabytes_is_read_whole():
    long = 'A "line", and so on\r\n' * 500_000
    assert columns(write("a.csv", as_csv([["n", "text"], [1, long], [2, "b"]]))) == {"n": [1, 2], "text": [long, "b"]}


def test_a_record_over_the_limit_is_refused(small_splits, shrink):
    shrink(LARGEST_RECORD=10_000)
    message = refusal(write("a.csv", "n,text\n" + "1,a\n" * 1000 + '2,"open\n' + "3,b\n" * 10_000))
    assert "a.csv" in message and "larger than 1 GiB" in message and "quote" in message


def test_a_wide_table():
    names = [f"c{n}" for n in range(3000)]
    assert columns(write("a.csv", as_csv([names, range(3000)]))) == {name: [n] for n, name in enumerate(names)}


CELLS = st.text(st.sampled_from("ab ,;\t|\"'\\\r\né\u2028"), max_size=40)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 80]),
    st.booleans(),
)
def test_what_python_writes_is_read_back(small_splits, texts, delimiter, quoting, copies, compressed):
    rows = [(n, f"x{a}", b) for n, (a, b) in enumerate(texts * copies)]
    text = as_csv([("n", "a", "b"), *rows], delimiter=delimiter, quoting=quoting).encode()
    ds = built(write("a.csv.gz", gzip.compress(text)) if compressed else write("a.csv", text))
    assert [tuple(row.values()) for row in ds] == rows
    assert ds.origin(-1).record == len(text.splitlines()) + 1 - len(as_csv(rows[-1:]).encode().splitlines())
    assert shard_count(ds) > 1 or len(text) < 3000
