"""Streamed text is whole characters, and joins up to the text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models

from pipelines.gpt.decoding.streaming import StreamingDecoder
from tests.support.texts import any_text
from tokenizer_training.loading.arguments import load_hf_tokenizer


@pytest.fixture(scope="module", params=["bpe", "wordpiece", "unigram"])
def codec(request, small_run):
    return load_hf_tokenizer(small_run / f"tokenizers/{request.param}-600")


def streamed(codec, text, stops=(), prompt="Ka"):
    prompt_ids, ids = codec.encode([prompt, text])
    transcript, pieces = StreamingDecoder(codec.backend, prompt_ids, "", stops), []
    for number, token in enumerate(ids, 1):
        if not transcript.has_stopped:
            pieces.append(transcript.add(token, is_last=number == len(ids)))
    assert "".join(pieces) == transcript.text
    return pieces


def test_chinese_and_emoji_come_whole_and_at_once(codec):
    assert [piece for piece in streamed(codec, "你好👩‍👧") if piece] == list("你好👩‍👧")


@given(text=any_text, stop=st.sampled_from(["never!", " ", "世界", "## T", "👩‍"]))
def test_the_pieces_are_the_text_up_to_a_stop(codec, text, stop):
    assert "".join(streamed(codec, f"{text}.", [stop])) == f"{text}.".partition(stop)[0]


def test_a_stop_in_the_prompt_is_none_and_a_false_start_is_released(codec):
    assert "".join(streamed(codec, "b ab a", ["ab!", "Kab"])) == "b ab a"


def test_half_a_character_at_the_end_is_left_out(codec):
    (ids,) = codec.encode(["a你"])
    assert told(codec.backend, [], ids[:-1]) == "a"


@pytest.mark.parametrize("prompt", ["", "a", "a😀😀", "a你好\n"])
def test_a_decoder_that_spoils_a_whole_run_of_bytes(prompt):
    tokenizer = Tokenizer(models.BPE({f"<0x{byte:02X}>": byte for byte in range(256)}, []))
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    assert told(tokenizer, [*prompt.encode()], [*"你好世界".encode()][:-1]) == "你好世"


def told(tokenizer, prompt_ids, ids):
    transcript = StreamingDecoder(tokenizer, prompt_ids, "", ())
    return "".join(transcript.add(one, is_last=n == len(ids)) for n, one in enumerate(ids, 1))
