"""The GPU path against `tokenizers`. GRISTMILL_GPU says on what: "hardware", "emulator" or "simulator".

The last two change Numba for the whole process, so test_without_gpu.py runs this file in processes of its own.
GRISTMILL_GPU_TOKENIZER and GRISTMILL_GPU_CORPUS name a tokenizer.json and a text file with a document a line.
"""

import functools
import itertools
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from tokenizers import AddedToken

import gristmill as gm
from gristmill.tokenizer.probing import normalize_each
from tests.tokenizer.reference import BERT, assert_same_ids, code_points, each_in, library_of, tricky_texts
from tests.tokenizer.variants import ADDED

BACKEND = os.environ.get("GRISTMILL_GPU", "hardware")
SCALE = {"simulator": 1, "emulator": 30, "hardware": 3000}[BACKEND]
CORPUS = os.environ.get("GRISTMILL_GPU_CORPUS")
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered", "error::numba.cuda.core.errors.NumbaWarning")
compiled = pytest.mark.skipif(BACKEND == "simulator", reason="too much for the simulator")
emulated = pytest.mark.skipif(BACKEND != "emulator", reason="looks inside the driver")


@pytest.fixture(scope="module", autouse=True)
def driver():
    if BACKEND == "emulator":
        from tests.cuda.emulator import Emulator

        return Emulator().install()
    if BACKEND == "simulator":
        from tests.cuda import simulator

        simulator.install()
    return None


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("gristmill.tokenizer.cuda.staging.CHUNK_UNITS", 200 * SCALE)
    monkeypatch.setattr("gristmill.tokenizer.cuda.staging.TASK_BYTES", 50 * SCALE)


@pytest.fixture
def torch(driver, monkeypatch):
    if BACKEND == "hardware":
        return pytest.importorskip("torch")
    from tests.cuda.emulator import Torch

    pretend = Torch(driver)
    for module in "call", "cuda.call":
        monkeypatch.setattr(f"gristmill.tokenizer.{module}.torch", lambda: pretend)
    return pretend


@functools.cache
def on_gpu(variant="plain"):
    plain = gm.Tokenizer.from_pretrained(os.environ.get("GRISTMILL_GPU_TOKENIZER", BERT), device="cuda")
    if variant == "plain":
        return plain
    library = library_of(plain)
    if variant == "cased":
        library.normalizer.lowercase = library.normalizer.handle_chinese_chars = False
    else:
        mixes = itertools.product(*[(False, True)] * 3, (False, variant == "normalized"))
        names = "single_word", "lstrip", "rstrip", "normalized"
        library.add_tokens(
            [AddedToken(it, **dict(zip(names, mix, strict=True))) for it, mix in zip(ADDED, mixes, strict=False)]
        )
    return gm.Tokenizer(library, device="cuda")


def mixed_texts(ours, count, seed=0):
    """Short ones, and a few that span many tiles."""
    texts = tricky_texts(ours, count, seed)
    return texts + [
        "".join(texts[first : first + 10 + count // 20]) for first in range(0, count // 4, 10 + count // 20)
    ]


@pytest.mark.parametrize("variant", ["plain", "cased", "added", "normalized"])
def test_ids_are_exact_on_tricky_texts(variant):
    ours = on_gpu(variant)
    texts = mixed_texts(ours, 60 * SCALE)
    assert_same_ids(ours, texts)
    assert_same_ids(ours, texts[-15 * SCALE :], max_length=7)


@compiled
def test_every_code_point_is_exact_and_gives_no_more_letters_than_bytes():
    assert_same_ids(on_gpu(), each_in(" a@", code_points(every=BACKEND == "hardware")))
    points = code_points(every=True)
    sizes = np.searchsorted([0, 0x80, 0x800, 0x10000], points, "right").tolist()
    letters = normalize_each(library_of(on_gpu()).normalizer, points)
    assert all(len(normal.strip()) <= size for normal, size in zip(letters, sizes, strict=True))


@pytest.mark.skipif(not CORPUS, reason="no corpus was given")
def test_a_corpus_is_exact_whole_cut_and_as_one_text():
    ours, documents = on_gpu(), Path(CORPUS).read_bytes().decode().split("\n")
    for first in range(0, len(documents), 20_000):
        assert_same_ids(ours, documents[first : first + 20_000])
    on_cpu = gm.Tokenizer(ours, device="cpu")
    for texts, options in ((pa.array(documents, pa.large_string()), {"max_length": 256}), (["\n".join(documents)], {})):
        got, wanted = ours.encode_batch(texts, **options), on_cpu.encode_batch(texts, **options)
        assert np.array_equal(got.offsets, wanted.offsets) and np.array_equal(got.values, wanted.values)


@pytest.mark.parametrize("eagerness", [0.0, 0.4, 0.8] if BACKEND == "emulator" else [None])
def test_texts_that_span_chunks_are_exact_whenever_the_streams_run(driver, small_chunks, monkeypatch, eagerness):
    if driver:
        monkeypatch.setattr(driver, "eagerness", eagerness)
    ours = on_gpu()
    texts = tricky_texts(ours, 30 * SCALE, seed=1)
    texts = [*texts[:5], " ".join(texts), "", None, "x" * 500 * SCALE, *texts[5:]]
    wanted = [row.ids for row in library_of(ours).encode_batch_fast([text or "" for text in texts])]
    assert ours.encode_batch(texts).tolist() == ours.encode_batch(pa.array(texts)).tolist() == wanted


def reference_rows(library, texts, options, keeps_end):
    library.no_truncation()
    if options["max_length"]:
        sides = {"strategy": options["truncation"], "direction": "left" if keeps_end else "right"}
        library.enable_truncation(options["max_length"], stride=options["stride"], **sides)
    library.no_padding()
    if options["padding"]:
        length = options["max_length"] if options["padding"] == "max_length" else None
        library.enable_padding(length=length, direction=options["padding_side"], pad_id=on_gpu().pad_token_id)
    inputs = texts[0] if len(texts) == 1 else list(zip(*texts, strict=True))
    rows = library.encode_batch(inputs, add_special_tokens=options["add_special_tokens"])
    rows = [window for row in rows for window in [row, *row.overflowing * options["return_overflowing_tokens"]]]
    names = {"input_ids": "ids", "token_type_ids": "type_ids"}
    outputs = "input_ids", "token_type_ids", "attention_mask", "special_tokens_mask"
    return {name: [getattr(row, names.get(name, name)) for row in rows] for name in outputs}


def test_pairs_truncation_windows_padding_and_masks_are_exact():
    library, draw = library_of(on_gpu()), random.Random(0)
    for _ in range(min(10 * SCALE, 150)):
        ours, count = gm.Tokenizer(on_gpu()), draw.choice((1, 3, min(3 * SCALE, 40)))
        ours.truncation_side = draw.choice(("right", "right", "left"))
        has_windows, truncation = draw.random() < 0.2, draw.choice(("longest_first", "longest_first", "only_second"))
        options = {
            "max_length": draw.choice((16, 17)),
            "truncation": truncation,
            "padding": draw.choice((False, "longest", "max_length")),
            "padding_side": draw.choice(("right", "left")),
            "add_special_tokens": draw.random() < 0.8,
            "return_overflowing_tokens": has_windows,
            "stride": int(has_windows and truncation == "only_second"),
        }
        sizes = [(2,), (0, 4, 20)] if truncation == "only_second" else [(0, 4, 14, 15, 30)] * draw.choice((1, 2))
        words = "a", "unaffable", "internationalization", "中"
        texts = [[" ".join(draw.choices(words, k=draw.choice(it))) for _ in range(count)] for it in sizes]
        inputs = ours(*texts, return_special_tokens_mask=True, return_token_type_ids=True, **options)
        inputs.pop("overflow_to_sample_mapping", None)
        assert inputs == reference_rows(library, texts, options, ours.truncation_side == "left"), options


def test_the_odd_token_of_a_pair_goes_to_the_longer_text():
    lengths = list(itertools.product((5, 6, 60, 61), repeat=2))
    first, second = (["a " * pair[side] for pair in lengths] for side in (0, 1))
    library = library_of(on_gpu())
    library.enable_truncation(8)
    wanted = [row.ids for row in library.encode_batch_fast(list(zip(first, second, strict=True)))]
    assert on_gpu().encode_batch(first, second, max_length=8).tolist() == wanted


def test_nothing_at_all():
    assert on_gpu()([], padding="max_length", max_length=4, return_tensors="np")["input_ids"].shape == (0, 4)
    assert on_gpu()(["", " "], add_special_tokens=False)["input_ids"] == [[], []]


@compiled
def test_tensors_stay_on_the_gpu_and_are_safe_from_earlier_work_on_torch_s_stream(torch):
    texts, options = tricky_texts(on_gpu(), 1000), {"padding": True, "return_length": True}
    wanted = on_gpu()(texts, **options)
    if BACKEND == "emulator":
        inputs = on_gpu()(texts, return_tensors="pt", **options)
        torch.synchronize()
    else:
        with torch.cuda.stream(torch.cuda.Stream()):
            scribbled = [torch.empty(np.size(wanted["input_ids"]), dtype=torch.int64, device="cuda") for _ in range(3)]
            torch.cuda._sleep(1 << 30)
            for tensor in scribbled:
                tensor.fill_(-7)
            del scribbled, tensor
            inputs = on_gpu()(texts, return_tensors="pt", **options)
        torch.cuda.synchronize()
        assert all(tensor.is_cuda and tensor.dtype == torch.int64 for tensor in inputs.values())
    assert {name: tensor.tolist() for name, tensor in inputs.items()} == wanted


@compiled
def test_threads_and_builds_share_the_gpu():
    ours = on_gpu()
    batches = [tricky_texts(ours, 200, seed) for seed in range(6)]
    wanted = [[row.ids for row in library_of(ours).encode_batch_fast(texts)] for texts in batches[:1]]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda texts: ours.encode_batch(texts).tolist(), batches))
    assert together == [ours.encode_batch(texts).tolist() for texts in batches]
    dataset = gm.from_data(batches[0]).tokenize(ours).build()
    assert dataset.to_arrow()["input_ids"].to_pylist() == wanted[0]
    assert (dataset.tokenizer.device, dataset.tokenizer.fingerprint) == ("cpu", ours.fingerprint)
    columns = {"text": ["a", "b c"], "more": ["d e f g h", "i"]}
    windows = gm.from_data(columns).tokenize(ours, pair="more", max_length=7, overlap=1).build().to_arrow().to_pydict()
    options = {"truncation": "only_second", "max_length": 7, "stride": 1, "return_overflowing_tokens": True}
    inputs = ours(*columns.values(), **options)
    assert windows == {name: inputs[name] for name in windows} and len(windows["input_ids"]) == 3


@compiled
def test_the_command_builds_on_the_gpu(tmp_path, monkeypatch):
    from gristmill.cli import app
    from gristmill.tokenizer.cuda.reading import Reader

    chunks, encode = [], Reader.encode
    monkeypatch.setattr(Reader, "encode", lambda *arguments: chunks.append(encode(*arguments)))
    (tmp_path / "texts.txt").write_text("Unaffable\nmillers\n")
    arguments = ["build", tmp_path / "texts.txt", tmp_path / "out", "--tokenizer", on_gpu().name_or_path]
    app([*map(str, arguments), "--device", "cuda"], standalone_mode=False)
    wanted = [row.ids for row in library_of(on_gpu()).encode_batch(["Unaffable", "millers"])]
    assert chunks and gm.open(tmp_path / "out").to_arrow()["input_ids"].to_pylist() == wanted


@emulated
def test_little_more_goes_up_than_truncation_needs_and_memory_is_given_back(driver, small_chunks):
    texts = ["word " * 20_000] * 100
    on_gpu().encode_batch(texts[:20])
    held = driver.peak = driver.in_use
    before = driver.uploaded
    inputs = on_gpu()(texts, max_length=64, truncation=True, padding=True, return_tensors="np")
    assert driver.uploaded - before < 100 * 64 * 8
    assert driver.peak - held < 1.25 * sum(array.nbytes for array in inputs.values())
    assert driver.in_use == held


@emulated
def test_what_is_too_big_points_to_build_and_leaves_the_gpu_usable(driver, torch, monkeypatch):
    on_gpu()("a")
    monkeypatch.setattr(driver, "capacity", driver.in_use + (1 << 20))
    for length, tensors in (1 << 30, "pt"), (1 << 20, "pt"), (1 << 20, "np"):
        with pytest.raises(gm.GristmillError, match=r"do not fit in the memory of cuda:0.*\.build\(\)"):
            on_gpu()("a", padding="max_length", max_length=length, return_tensors=tensors)
    assert_same_ids(on_gpu(), ["still here"])


def test_what_the_gpu_lacks_is_an_error(monkeypatch):
    for option in "return_offsets_mapping", "is_split_into_words":
        with pytest.raises(gm.GristmillError, match=f"The GPU path has no {option}"):
            on_gpu()(["a"], **{option: True})
    with pytest.raises(gm.GristmillError, match="made on the GPU"):
        on_gpu()("a").word_ids()
    with pytest.raises(gm.GristmillError, match="The GPU runs WordPiece"):
        on_gpu()("a", split_special_tokens=True)
    with pytest.raises(gm.GristmillError, match="There is no cuda:99"):
        gm.Tokenizer(on_gpu(), device="cuda:99")
    monkeypatch.setattr("gristmill.tokenizer.cuda.staging.MOST_PIECE_UNITS", 10)
    with pytest.raises(gm.GristmillError, match="Text 1 runs for"):
        on_gpu()(["a", "b" * 11])
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(gm.GristmillError, match="forked"):
        on_gpu()("a")


@emulated
@pytest.mark.parametrize("capability", [(8, 0), (9, 0)])
def test_every_kernel_compiles_to_ptx_and_machine_code(driver, capability):
    on_gpu()("a")
    for name in "encode_tile", "add_up", "count_piece", "scatter_tile", "fill_lane":
        kernel, passed = next(item for item in driver.kernels.items() if name in item[0].entry_name)
        library = kernel._codelibrary
        ptx = library.get_asm_str(cc=capability)
        assert ".target sm_{}{}".format(*capability) in ptx
        declared = re.findall(r"\.param \.[a-z](\d+)", ptx.partition(".entry")[2].partition(")")[0])
        assert declared == ["8" if isinstance(value, bool) else "64" for value in passed]
        assert 8 * len(passed) <= 4096
        assert ".extern" not in ptx and ".f64" not in ptx  # No allocator, and no index that became a float.
        assert library.get_cubin(cc=capability).code.startswith(b"\x7fELF")
