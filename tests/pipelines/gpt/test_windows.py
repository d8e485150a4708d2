import numpy as np

from pipelines.gpt.windows import IGNORED, TokenStream, Windows, encode_stream
from tests.support.texts import book
from tokenizer_training.corpus.corpus import read_domains
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.split import split_at
from tokenizer_training.loading.arguments import load_for_model

EOS = 256


def stream_of(corpus, tmp_path):
    return encode_stream(corpus, load_for_model("bytes"), tmp_path / "ids")


def test_documents_are_joined_by_eos(tmp_path):
    stream = stream_of(*read_domains([["ab", "c"]]), tmp_path)
    assert (stream.ids.tolist(), stream.segments) == ([EOS, 97, 98, EOS, 99, EOS], [(0, 6)])


def test_eos_marks_real_ends_only(tmp_path):
    text = book(2000)
    assert stream_of(*read_domains([[text]]), tmp_path).ids.tolist() == [EOS, *text.encode(), EOS]
    (cut_short,) = read_domains([[text]], ReadOptions(max_bytes=20_000))
    assert stream_of(cut_short, tmp_path).ids.tolist() == [EOS, *text.encode()[:20_000]]


def test_no_window_bridges_a_held_out_gap(tmp_path):
    text = book(500)
    train = split_at(*read_domains([[text]]), 0.3).train
    stream = stream_of(train, tmp_path)
    assert len(stream.segments) > 5
    assert np.count_nonzero(stream.ids == EOS) <= 2
    windows = Windows(stream, 64, 64)
    for number in range(len(windows)):
        window = windows[number]
        ids = [window["input_ids"][0], *window["shift_labels"]]
        assert bytes(i for i in ids if i not in (EOS, IGNORED)).decode() in text
    assert windows.targets == len(stream.ids) - len(stream.segments)


def test_targets_are_the_inputs_one_token_later():
    windows = Windows(TokenStream(np.arange(1, 11), [(0, 7), (7, 10)]), 4, 4)
    assert [
        (windows[i]["input_ids"].tolist(), windows[i]["shift_labels"].tolist())
        for i in range(len(windows))
    ] == [
        ([1, 2, 3, 4], [2, 3, 4, 5]),
        ([5, 6, 0, 0], [6, 7, IGNORED, IGNORED]),
        ([8, 9, 0, 0], [9, 10, IGNORED, IGNORED]),
    ]
