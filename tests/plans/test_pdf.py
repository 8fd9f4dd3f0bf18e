import multiprocessing
import os
import signal
import zipfile

import pytest

import gristmill as gm
from gristmill.sources.formats import pdf_pages, pdf_text
from tests.plans.papers import LOCKED, pdf
from tests.plans.signals import built
from tests.support import Calls, shard_names


@pytest.fixture
def papers(tmp_path):
    (tmp_path / "in/birds").mkdir(parents=True)
    (tmp_path / "in/birds/a.pdf").write_bytes(pdf("A café and an exam-\nple of it.\nNext line.", "", "The end."))
    (tmp_path / "in/birds/b.PDF").write_bytes(pdf("Other."))
    return tmp_path / "in"


def test_a_row_for_each_page_with_clean_text(papers):
    dataset = built(gm.read(papers))
    assert dataset.to_arrow().to_pydict() == {
        "text": ["A café and an example of it.\nNext line.", "", "The end.", "Other."],
        "path": ["birds/a.pdf"] * 3 + ["birds/b.PDF"],
        "page": [1, 2, 3, 1],
    }
    assert dataset.counts == {"pages_without_text": 1} and dataset.origin(2) == ("birds/a.pdf", 3)
    assert shard_names(built(gm.read(papers), workers=0)) == shard_names(dataset)


def test_a_row_for_each_file(papers):
    dataset = built(gm.read(papers, unit="file", labels="folder", columns=["label", "text"]), workers=0)
    assert dataset[0] == {"label": "birds", "text": "A café and an example of it.\nNext line.\n\nThe end."}
    assert len(dataset) == 2 and dataset.counts == {"pages_without_text": 1}


@pytest.mark.parametrize("unit", ["page", "file"])
def test_bad_files_and_pages_are_failures_on_disk_and_in_an_archive(papers, tmp_path, unit):
    (papers / "cut.pdf").write_bytes(pdf("Text.")[:60])
    (papers / "empty.pdf").touch()
    (papers / "holed.pdf").write_bytes(pdf("One.", None, "Three."))
    (papers / "locked.pdf").write_bytes(pdf("Secret.", trailer=LOCKED))
    dataset = built(gm.read(papers, unit=unit), on_error="skip", workers=0)
    failures = {(row["path"], row["record"]): row["error"] for row in dataset.failures.to_pylist()}
    holed = "holed.pdf", 2 if unit == "page" else None
    assert failures.keys() == {("cut.pdf", None), ("empty.pdf", None), holed, ("locked.pdf", None)}
    assert "encrypted" in failures["locked.pdf", None] and "damaged" in failures["cut.pdf", None]
    assert len(dataset) == (6 if unit == "page" else 2)
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for path in sorted(papers.rglob("*.*")):
            archive.write(path, path.relative_to(papers))
    packed = built(gm.read(tmp_path / "in.zip", unit=unit), on_error="skip", workers=0)
    assert (packed.to_arrow(), packed.counts) == (dataset.to_arrow(), dataset.counts)


def test_a_file_that_crashes_pdfium_as_it_opens_is_blamed_alone(papers, monkeypatch):
    count = pdf_pages._page_count
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    monkeypatch.setattr(
        pdf_pages, "_page_count", lambda path: os.kill(os.getpid(), signal.SIGKILL) if "a.pdf" in path else count(path)
    )
    dataset = built(gm.read(papers), on_error="skip", workers=0)
    assert [row["text"] for row in dataset] == ["Other."]
    assert dataset.failures.select(["path", "error"]).to_pylist() == [
        {"path": "birds/a.pdf", "error": pdf_pages.CRASHED}
    ]


def test_only_a_changed_pdf_is_read_again(papers, tmp_path):
    calls = Calls(tmp_path)
    pipeline = gm.read(papers).map(lambda row: calls(row["text"]) or {})
    built(pipeline, tmp_path / "out", workers=0)
    calls.take()
    (papers / "birds/b.PDF").write_bytes(pdf("Revised."))
    assert built(pipeline, tmp_path / "out", workers=0)[-1]["text"] == "Revised."
    assert calls.take() == ["Revised."]


def test_a_long_document_is_opened_again_without_losing_a_page(tmp_path, monkeypatch):
    monkeypatch.setattr(pdf_text, "PAGES_BETWEEN_OPENINGS", 3)
    texts = [f"Page {number}." for number in range(10)]
    (tmp_path / "a.pdf").write_bytes(pdf(*texts))
    assert [row["text"] for row in built(gm.read(tmp_path / "a.pdf"), workers=0)] == texts


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("one\r\ntwo\rthree \r\n", "one\ntwo\nthree"),
        ("exam~ple and COM~PUTER", "example and COMPUTER"),
        ("Rhine~Westphalia, COVID~19, x~axis", "Rhine-Westphalia, COVID-19, x-axis"),
        ("state-of~the-art", "state-of-the-art"),
        ("Well~known or well-known", "Well-known or well-known"),
        ("so\xadft\xad\r\nly", "softly"),
    ],
)
def test_hyphens_and_line_ends(raw, clean):
    assert pdf_text.cleaned(raw.replace("~", pdf_text.BREAK)) == clean
