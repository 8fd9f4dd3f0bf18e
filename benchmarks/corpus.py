"""Real text that does not repeat, a document a line."""

from pathlib import Path

from benchmarks.harness import DATA

CORPORA = ("prose", "technical", "multilingual")


def path(name: str) -> Path:
    """One of CORPORA."""
    return DATA / f"{name}.txt"


def pdf_folder() -> Path:
    return DATA / "pdf"


def documents(name: str) -> list[str]:
    return path(name).read_bytes().decode().split("\n")[:-1]


def megabytes(name: str) -> tuple[float, str]:
    return path(name).stat().st_size / 1e6, "MB"
