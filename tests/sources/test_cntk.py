import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gristmill as gm
from tests.sources.reading import built, columns, failed, origins, refusal, write, write_all


def sparse(*pairs):
    return {"indices": [index for index, _ in pairs], "values": [value for _, value in pairs]}


def reference(text):
    """For each sequence, each stream's samples as lists of words."""
    sequences, current = [], None
    has_ids = text[0].isdigit()
    for line in filter(str.strip, text.splitlines()):
        number, *fields = (field.split() for field in line.split("|"))
        if not has_ids or (number and number != current):
            sequences.append({})
        current = number or current
        for name, *words in (field for field in fields if not field[0].startswith("#")):
            sequences[-1].setdefault(name, []).append(words)
    return sequences


def check(path):
    ds, expected = built(path), reference(Path(path).read_text())
    assert len(ds) == len(expected)
    for name, column in ds.to_arrow().to_pydict().items():
        wanted = [sequence.get(name, []) for sequence in expected]
        words = [sample for samples in wanted for sample in samples]
        is_sparse, size = not any(words) or ":" in str(words), max(map(len, words))
        for found, samples in zip(column, wanted, strict=True):
            if is_sparse:
                pairs = ([word.split(":") for word in sample] for sample in samples)
                samples = [sparse(*((int(i), float(np.float32(v))) for i, v in sample)) for sample in pairs]
            else:
                samples = [np.float32(sample + ["0"] * (size - len(sample))).tolist() for sample in samples]
            assert found == (samples if max(map(len, wanted)) > 1 else next(iter(samples), None))
    return ds


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("5x5_jagged", 5),
        ("composite_test", 4),
        ("empty_samples", 3),
        ("escape_sequences", 3),
        ("logreg_head", 20),
        ("space_separated", 1),
        ("tf_data", 2),
    ],
)
def test_the_files_of_cntk(shared, name, rows):
    assert len(check(shared / "ctf" / f"{name}.ctf")) == rows


def test_sequences_comments_and_any_order():
    ds = built(
        write("a.txt", "|# about\n7 |x 5:1|y 1 2e-005\n|x |# none\n7|x 0:2 3:-1\n\n3\t|y 4 |x 1:1\r\n"), format="ctf"
    )
    assert ds.to_arrow().to_pydict() == {
        "x": [[sparse((5, 1)), sparse(), sparse((0, 2), (3, -1))], [sparse((1, 1))]],
        "y": [[1, float(np.float32(2e-5))], [4, 0]],
    }
    assert (origins(ds), ds.counts) == (["a.txt:2", "a.txt:6"], {"padded_samples": 1})


def test_without_an_id_on_the_first_line_each_line_stands_alone():
    assert columns(write("a.ctf", "|x 1\n5 |x 2\n5 |x 3\n")) == {"x": [[1], [2], [3]]}


def test_a_sequence_ends_with_its_file():
    assert origins(built(write_all({"a.ctf": "0 |x 1\n0 |x 2", "b.ctf": "0 |x 3\n"}))) == ["a.ctf:1", "b.ctf:1"]


def test_sparse_streams_stay_sparse_on_disk_and_know_their_size():
    ds = built(write("a.ctf", "|x 9999999:1\n" * 100))
    assert sum(path.stat().st_size for path in ds.path.rglob("*.arrow")) < 10_000
    assert ds.schema.field("x").metadata[b"gristmill.size"] == b"10000000"


def test_streams_can_be_declared():
    path = write("a.ctf", "|x 1 2 |y 3:1\n|x 1 2 3 4 |y 3:1\n|x 1 |y 10:1\n|x 0:1 |y\n|y |x\n")
    assert "Declare it" in refusal(path)
    ds = built(path, types={"X": "dense[3]", "y": "sparse[10]"}, on_error="skip")
    assert ds.to_arrow().to_pydict() == {"x": [[1, 2, 0], [0, 0, 0]], "y": [sparse((3, 1)), sparse()]}
    assert failed(ds) == [("a.ctf", 2), ("a.ctf", 3), ("a.ctf", 4)]
    assert "dense[784]" in refusal(path, types={"x": "float32"})
    assert columns(path, columns=["y"])["y"][2] == sparse((10, 1))


def test_the_form_of_a_popular_tutorial_is_corrected():
    message = refusal(write("a.ctf", "features 1 2 | labels 0 1\n"))
    assert "a.ctf:1" in message and "|features 1 2 |labels 0 1" in message


@pytest.mark.parametrize(
    "line", ["| x 1", "|x 1,5", "|x 1 2:3", "|x 1 |x 2", "|x 1e39", "|x -", "|x 1:", "|x -1:2", "x 1"]
)
def test_a_bad_line_fails_with_its_sequence(line):
    ds = built(write("a.ctf", f"0 |x 1\n1 |x 2\n1 {line}\n2 |x 3\n"), on_error="skip")
    assert (ds.to_arrow().to_pydict(), failed(ds)) == ({"x": [[1], [3]]}, [("a.ctf", 3)])


NUMBERS = st.builds(
    lambda value, form: form.format(value),
    st.floats(-(2.0**100), 2.0**100, width=32),
    st.sampled_from(["{!r}", "{:.6f}", "{:+.3E}", "{:.0f}", "{:.25f}"]),
)
DENSE = st.lists(NUMBERS, max_size=4).map(lambda values: "|d " + " ".join(values))
SPARSE = st.lists(st.tuples(st.integers(0, 10**6).map(str), NUMBERS).map(":".join), max_size=3).map(
    lambda pairs: "|s\t" + "\t".join(pairs)
)
LINES = (
    st.tuples(DENSE, SPARSE, st.just("|# a comment")).flatmap(st.permutations).map(lambda fields: "".join(fields[:2]))
)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.lists(LINES, min_size=1, max_size=3), min_size=1, max_size=4), st.sampled_from([1, 40]), st.booleans()
)
def test_any_file_is_read_as_a_plain_parser_reads_it(small_splits, sequences, copies, has_ids):
    sequences = [lines for lines in sequences for _ in range(copies)]
    check(
        write(
            "a.ctf", "".join(f"{n if has_ids else ''}{line}\n" for n, lines in enumerate(sequences) for line in lines)
        )
    )


def test_an_image_map():
    write_all({"images/a.png": b"a", "b.png": b"b"})
    with zipfile.ZipFile("in/more.zip", "w") as archive:
        archive.writestr("c/c.png", b"c")
    path = write("in/map.txt", "images\\a.png\t1\r\n\n7\t.../b.png\t0\nmore.zip@/c/c.png\t2\ngone.png\t1\nno label\n")
    source = gm.read(path, format="image_map")
    ds = source.build("out", workers=0, on_error="skip", quiet=True)
    names = ["images/a.png", "b.png", "more.zip/c/c.png"]
    assert ds.to_arrow().to_pydict() == {"bytes": [b"a", b"b", b"c"], "path": names, "label": [1, 0, 2]}
    assert (origins(ds), sorted(failed(ds))) == (
        ["map.txt:1", "map.txt:3", "map.txt:4"],
        [("map.txt", 5), ("map.txt", 6)],
    )
    write("in/b.png", b"changed")
    assert source.build("out", workers=0, on_error="skip", quiet=True)[1]["bytes"] == b"changed"
