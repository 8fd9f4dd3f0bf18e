"""Plans, windows from HDF5 files, and PDF pages. Imports and the drawing of the plan come before the clock starts."""

import functools
import os
import shutil
import zlib
from importlib import import_module
from typing import NamedTuple

import numpy as np

from benchmarks import corpus
from benchmarks.harness import DATA, Job

LENGTH = 1500
VALUES_IN_A_FILE = 4_000_000
CHECKED_DRAWS = 1000
PDF_COPIES = 4
OUR_MODULES = ("sampling.plans", "sampling.windows", "sources.file_source")


class Case(NamedTuple):
    layout: str
    files: int
    draws: int
    cold: bool = False
    generator_share: float = 0.05

    def paths(self):
        return [str(DATA / "signals" / self.layout / f"{number:04}.h5") for number in range(self.files)]


def make_signals(case):
    """A slow wave, a drift and noise, as a 16-bit converter would give them. gzip takes off a third."""
    import h5py

    for number, path in enumerate(case.paths()):
        if os.path.exists(path):
            continue
        os.makedirs(os.path.dirname(path), exist_ok=True)
        rng = np.random.default_rng(number)
        noise = rng.standard_normal(VALUES_IN_A_FILE, np.float32)
        wave = np.sin(np.arange(VALUES_IN_A_FILE, dtype=np.float32) * np.float32(rng.uniform(0.001, 0.05)))
        signal = np.round(2000 * wave + noise.cumsum() + 50 * noise) * np.float32(0.001)
        with h5py.File(f"{path}.part", "w") as file:
            file.create_dataset("signal", data=signal, compression="gzip" if case.layout == "gzip" else None)
        os.replace(f"{path}.part", path)


def gristmill():
    for module in ("h5py", *(f"gristmill.{name}" for name in OUR_MODULES)):
        import_module(module)
    return import_module("gristmill")


def set_cache(case):
    """The files are wholly in the page cache, or for a cold case not at all."""
    buffer = bytearray(1 << 20)
    for path in case.paths():
        with open(path, "rb", buffering=0) as file:
            if case.cold:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while not case.cold and file.readinto(buffer):
                pass


def open_tuned(path):
    """By default h5py reads 64 kB for each window. Its chunk cache of 8 MB is ample for sorted windows."""
    import h5py

    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    return h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access), "r")


def digest(windows, draws):
    """Of the first draws' windows. It adds up over parts, in any order."""
    return sum(zlib.crc32(windows[row]) * (int(draws[row]) + 1) for row in np.flatnonzero(draws < CHECKED_DRAWS))


def our_windows(case, run):
    plan = gristmill().plan(case.paths(), case.draws)
    set_cache(case)
    with run:
        dataset = plan.windows("signal", LENGTH).build(run.scratch / "out", quiet=True)
    assert len(dataset) == case.draws
    batches = dataset.to_arrow().to_batches()
    return sum(digest(b["signal"].flatten().to_numpy().reshape(-1, LENGTH), b["draw"].to_numpy()) for b in batches)


def drawn(case):
    """The same files and offsets as ours, for a peer."""
    from gristmill.sampling import draws

    offsets = draws.positions(0, np.arange(case.draws)) * (VALUES_IN_A_FILE - LENGTH + 1)
    return draws.draw_files(np.ones(case.files), case.draws, 0), offsets.astype(np.int64)


def sorted_loop(case, run):
    import_module("h5py")
    files, offsets = drawn(case)
    set_cache(case)
    with run:
        order = np.lexsort((offsets, files))
        groups = np.split(order, np.bincount(files, minlength=case.files).cumsum()[:-1])
        buffer = np.empty((max(map(len, groups)), LENGTH), np.float32)
        for number, (path, draws) in enumerate(zip(case.paths(), groups, strict=True)):
            with open_tuned(path) as file:
                signal = file["signal"]
                for row, offset in enumerate(offsets[draws].tolist()):
                    buffer[row] = signal[offset : offset + LENGTH]
            with open(run.scratch / f"{number}.npy", "wb") as out:
                np.save(out, buffer[: len(draws)])
                out.flush()
                os.fsync(out.fileno())
    return sum(digest(np.load(run.scratch / f"{n}.npy", mmap_mode="r"), draws) for n, draws in enumerate(groups))


def examples(paths, files, offsets, draws):
    signal_of = functools.cache(lambda file: open_tuned(paths[file])["signal"])
    for part in draws:
        for draw in part:
            offset = int(offsets[draw])
            yield {"signal": signal_of(files[draw])[offset : offset + LENGTH], "draw": draw, "offset": offset}


def from_generator(case, run):
    """With every file kept open, declared features, and a process for each core."""
    import datasets

    datasets.disable_progress_bars()
    files, offsets = drawn(case)
    run.share, cores = case.generator_share, len(os.sched_getaffinity(0))
    count, whole = int(case.draws * run.share), datasets.Value("int64")
    features = {"signal": datasets.List(datasets.Value("float32"), length=LENGTH), "draw": whole, "offset": whole}
    parts = [range(count * core // cores, count * (core + 1) // cores) for core in range(cores)]
    set_cache(case)
    with run:
        dataset = datasets.Dataset.from_generator(
            examples,
            datasets.Features(features),
            cache_dir=str(run.scratch),
            gen_kwargs={
                "paths": tuple(case.paths()),
                "files": files[:count],
                "offsets": offsets[:count],
                "draws": parts,
            },
            num_proc=cores,
        )
    first = dataset.with_format("numpy")[:CHECKED_DRAWS]
    return digest(first["signal"], first["draw"])


def windows_job(name, case, **options):
    peers = {"h5py loop": sorted_loop, "from_generator": from_generator}
    options.setdefault("peers", {peer: functools.partial(function, case) for peer, function in peers.items()})
    ours, prepare = functools.partial(our_windows, case), functools.partial(make_signals, case)
    return Job(f"windows, {name}", ours, prepare=prepare, amount=lambda: (case.draws, "windows"), **options)


def planning(run, **options):
    import pandas as pd
    import scipy.sparse  # noqa: F401

    gm, rng = gristmill(), np.random.default_rng(0)
    chances = 1 / np.arange(1, 21)
    categories = [rng.choice(20, rng.integers(1, 5), False, chances / chances.sum()) for _ in range(1000)]
    files = pd.DataFrame(
        {
            "path": [f"/mnt/share/recordings/{number:04}.h5" for number in range(1000)],
            "categories": [[f"category {number}" for number in numbers] for numbers in categories],
            "weight": rng.random(1000),
        }
    )
    with run:
        plan = gm.plan(files, 1_000_000, weights="weight", **options)
        return plan.table.num_rows, len(str(plan.summary("categories")))


def copied_pdfs():
    """PDFium shares nothing between documents, so a copy costs as much as the first."""
    for copy in range(PDF_COPIES):
        if not (DATA / "pdf-copies" / str(copy)).exists():
            shutil.copytree(corpus.pdf_folder(), DATA / "pdf-copies" / str(copy))
    return DATA / "pdf-copies"


def letters_in(texts):
    """Line ends and hyphens differ, since we clean them."""
    return [len(texts), zlib.crc32("".join(texts).encode("ascii", "ignore").translate(None, bytes(range(48))))]


def our_pages(folder, run):
    gm, path = gristmill(), folder()
    with run:
        dataset = gm.read(path).build(run.scratch / "out", quiet=True)
    return letters_in(dataset.to_arrow()["text"].to_pylist())


def pdfium_loop(folder, run):
    """It keeps the texts in a list, and saves nothing."""
    import pypdfium2

    texts, paths = [], sorted(map(str, folder().rglob("*.pdf")))
    with run:
        for path in paths:
            with pypdfium2.PdfDocument(path) as document:
                for page in document:
                    texts.append(page.get_textpage().get_text_range())
                    page.close()
    return letters_in(texts)


def pages_job(name, folder, **options):
    peers = {"pypdfium2 loop": functools.partial(pdfium_loop, folder)}
    return Job(name, functools.partial(our_pages, folder), peers, **options)


JOBS = [
    Job("plan, weighted", planning),
    Job("plan, balanced", functools.partial(planning, balance="categories")),
    windows_job("contiguous, dense", Case("contiguous", 25, 200_000, generator_share=0.25)),
    windows_job("contiguous, sparse", Case("contiguous", 250, 60_000, generator_share=0.5)),
    windows_job("gzip, dense", Case("gzip", 25, 200_000, generator_share=0.1)),
    windows_job("gzip, sparse", Case("gzip", 125, 30_000, generator_share=0.5)),
    windows_job("a million", Case("contiguous", 250, 1_000_000), peers={}, memory=True, warm_up=False),
    windows_job("cold, contiguous, sparse", Case("contiguous", 250, 60_000, cold=True, generator_share=0.5)),
    pages_job("pdf pages, corpus", corpus.pdf_folder),
    pages_job("pdf pages, four copies", copied_pdfs, warm_up=False),
]
