"""What holds for every tokenizer that runs on the kernels."""

import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import corpus
from tests.tokenizer.reference import (
    EXHAUSTIVE,
    assert_exact_on_tricky_texts,
    assert_same_ids,
    code_points,
    each_in,
    library_of,
    runs_on_kernels,
)
from tests.tokenizer.variants import VARIANTS

ALWAYS_IN_FULL = "bert", "gpt2", "t5"


@pytest.fixture(scope="module", params=VARIANTS)
def case(request):
    """A name, our tokenizer, the reference, and a function that compares them on some texts."""
    ours = VARIANTS[request.param]()
    assert runs_on_kernels(ours)
    library = library_of(ours)
    return request.param, ours, library, functools.partial(assert_same_ids, ours, library=library)


def test_every_code_point_gives_the_reference_ids(case):
    name, _, _, compare = case
    compare(each_in("a@b ", code_points(every=name in ALWAYS_IN_FULL)))


def test_tricky_texts_give_the_reference_ids(case):
    _, ours, library, _ = case
    assert_exact_on_tricky_texts(ours, 1500, library=library)


def test_any_text_gives_the_reference_ids(case):
    @given(st.lists(st.text(), max_size=5))
    @settings(max_examples=1000 if EXHAUSTIVE else 30)
    def check(texts):
        case[-1](texts)

    check()


def test_real_text_gives_the_reference_ids(case):
    if not all((corpus.DATA / f"{name}.txt").exists() for name in corpus.CORPORA):
        pytest.skip("needs the benchmark corpora")
    documents = real_documents()
    for first in range(0, len(documents), 2000):
        case[-1](documents[first : first + 2000])


@functools.cache
def real_documents():
    return [document for name in corpus.CORPORA for document in corpus.documents(name)[:: 1 if EXHAUSTIVE else 1000]]
