import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipelines.models.boundaries import IGNORE_INDEX
from pipelines.training.data import BatchSampler, Windows
from pipelines.training.token_stream import TokenStream, encode_corpus
from tests.support.texts import book
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.held_out.split import split_corpus
from tokenizer_training.loading.arguments import load_hf_tokenizer

EOS = 256


def stream_of(corpus):
    return encode_corpus(corpus, load_hf_tokenizer("bytes"))


def windows_of(ids, length, stride, starts=(0,)):
    return Windows(TokenStream(np.array(ids), np.array(starts)), length, stride)


def test_documents_are_joined_by_eos():
    stream = stream_of(*read_corpora([["ab", "c"]]))
    assert (stream.ids.tolist(), stream.starts.tolist()) == ([EOS, 97, 98, EOS, 99, EOS], [0])


def test_eos_marks_real_ends_only():
    text = book(2000)
    assert stream_of(*read_corpora([[text]])).ids.tolist() == [EOS, *text.encode(), EOS]
    (truncated,) = read_corpora([[text]], ReadOptions(max_bytes=20_000))
    assert stream_of(truncated).ids.tolist() == [EOS, *text.encode()[:20_000]]


def test_ids_are_encoded_once_and_memory_mapped():
    (corpus,), events = read_corpora([["encoded", "once"]]), []
    for _ in range(2):
        stream = encode_corpus(corpus, load_hf_tokenizer("bytes"), events.append)
    assert len(events) == 1
    assert isinstance(stream.ids.base, np.memmap)


def test_no_window_bridges_a_held_out_gap_in_any_epoch():
    text = book(500)
    stream = stream_of(split_corpus(*read_corpora([[text]]), 0.3).train)
    assert len(stream.starts) > 5
    assert np.count_nonzero(stream.ids == EOS) <= 2
    windows = Windows(stream, 64, 64)
    for inputs, targets in zip(*BatchSampler(windows, 4 * len(windows), 0)(0), strict=True):
        assert (
            bytes(
                token_id
                for token_id in [inputs[0], *targets]
                if token_id not in (EOS, IGNORE_INDEX)
            ).decode()
            in text
        )


def test_targets_are_the_inputs_one_token_later():
    windows = windows_of(range(1, 11), 4, 4, starts=(0, 7))
    inputs, targets = windows.take(np.arange(len(windows)))
    assert inputs.tolist() == [[1, 2, 3, 4], [3, 4, 5, 6], [8, 9, 10, 10]]
    assert targets.tolist() == [[2, 3, 4, 5], [4, 5, 6, 7], [9, 10, IGNORE_INDEX, IGNORE_INDEX]]


@given(size=st.integers(3, 80), length=st.integers(1, 9), data=st.data())
def test_the_first_epoch_has_every_target(size, length, data):
    starts = sorted({0, *data.draw(st.lists(st.integers(2, size - 1), max_size=4))})
    windows = windows_of(range(size), length, data.draw(st.integers(1, length)), starts)
    _, targets = BatchSampler(windows, len(windows), 0)(0)
    assert {*targets.flat} - {IGNORE_INDEX} == {*range(size)} - {*starts}


def test_a_batch_depends_on_its_step_and_seed_alone_and_later_epochs_are_cut_anew():
    windows = windows_of(range(1000), 16, 16)
    batches = BatchSampler(windows, 8, 0)
    in_order = [batches(step).inputs for step in range(40)]
    assert np.array_equal(BatchSampler(windows, 8, 0)(31).inputs, in_order[31])
    assert not np.array_equal(BatchSampler(windows, 8, 1)(31).inputs, in_order[31])
    assert len({start for inputs in in_order for start in inputs[:, 0]}) > 3 * len(windows)


@pytest.fixture
def verdict(gpt2, corpora):
    return load_hf_tokenizer(gpt2).encode([(corpora / "english/the-verdict.txt").read_text()])[0]


def test_the_textbooks_windows(verdict):
    inputs, targets = windows_of(verdict, 4, 1).take(np.array([50]))
    assert inputs.tolist() == [[290, 4920, 2241, 287]]
    assert targets.tolist() == [[4920, 2241, 287, 257]]
    inputs, targets = windows_of(verdict, 4, 4).take(np.arange(8))
    assert inputs[:2].tolist() == [[40, 367, 2885, 1464], [1807, 3619, 402, 271]]
    assert (inputs[-1].tolist(), targets[-1].tolist()) == (
        [284, 3285, 326, 11],
        [3285, 326, 11, 287],
    )


@pytest.mark.parametrize("seed", range(20))
def test_aligned_windows_begin_documents_and_leave_out_no_target(seed):
    random, eos, length = np.random.default_rng(seed), 0, 8
    ids = np.arange(1, 201)  # Each id but EOS says where it stands.
    ids[random.random(200) < random.uniform(0.02, 0.4)] = eos
    starts = np.array([0, *sorted(random.choice(np.arange(1, 200), 2, replace=False))])
    windows = Windows(TokenStream(ids, starts), length, length, eos)
    inputs, targets = windows.take(np.arange(len(windows)))
    pairs = {pair for pair in zip(inputs.ravel(), targets.ravel(), strict=True) if pair[1] >= 0}
    assert pairs == {(ids[i - 1], ids[i]) for i in range(200) if i not in starts}
    for first in inputs[:, 0]:
        if first != eos and first - 1 not in starts:  # Only inside a document that is too long.
            edges = np.array([*np.flatnonzero(ids == eos), *starts, 199])
            assert edges[edges >= first - 1].min() - edges[edges < first - 1].max() >= length
