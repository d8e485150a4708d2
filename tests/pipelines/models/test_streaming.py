"""These tests check that streamed text comes in whole characters and adds up to the full text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models

from pipelines.models.prompts import StreamingDecoder
from tests.support.texts import any_text
from tokenizer_training.loading.arguments import load_hf_tokenizer


@pytest.fixture(scope="module", params=["bpe", "wordpiece", "unigram"])
def tokenizer(request, small_run):
    return load_hf_tokenizer(small_run / f"tokenizers/{request.param}-600")


def stream_deltas(tokenizer, text, stops=(), prompt="Ka"):
    prompt_ids, ids = tokenizer.encode([prompt, text])
    decoder, deltas = StreamingDecoder(tokenizer.backend, prompt_ids, "", stops), []
    for number, token in enumerate(ids, 1):
        if not decoder.has_stopped:
            deltas.append(decoder.step(token, is_last=number == len(ids)))
    assert "".join(deltas) == decoder.text
    return deltas


def test_chinese_and_emoji_come_whole_and_at_once(tokenizer):
    assert [delta for delta in stream_deltas(tokenizer, "你好👩‍👧") if delta] == list("你好👩‍👧")


@given(text=any_text, stop=st.sampled_from(["never!", " ", "世界", "## T", "👩‍"]))
def test_the_deltas_join_into_the_text_up_to_a_stop(tokenizer, text, stop):
    assert "".join(stream_deltas(tokenizer, f"{text}.", [stop])) == f"{text}.".partition(stop)[0]


def test_a_stop_in_the_prompt_is_ignored_and_a_false_start_is_released(tokenizer):
    assert "".join(stream_deltas(tokenizer, "b ab a", ["ab!", "Kab"])) == "b ab a"


def test_half_a_character_at_the_end_is_left_out(tokenizer):
    (ids,) = tokenizer.encode(["a你"])
    assert decode_all(tokenizer.backend, [], ids[:-1]) == "a"


@pytest.mark.parametrize("prompt", ["", "a", "a😀😀", "a你好\n"])
def test_a_decoder_that_spoils_a_whole_run_of_bytes(prompt):
    assert decode_all(byte_fallback(), [*prompt.encode()], [*"你好世界".encode()][:-1]) == "你好世"


def test_invalid_bytes_do_not_end_the_stream():
    text = decode_all(byte_fallback(), [256], [*"你".encode(), 0xE4, 256])
    assert text == "你\ufffdword"


def test_a_prompt_that_ends_in_a_replacement_character_is_not_repeated(tokenizer):
    assert "".join(stream_deltas(tokenizer, "bc", prompt="a\ufffd")) == "bc"


def test_the_whole_characters_of_the_last_token_are_kept():
    tokenizer = Tokenizer(models.BPE({"a": 0, "bä": 1}, []))  # ä stands for the first byte of 你.
    tokenizer.decoder = decoders.ByteLevel()
    assert decode_all(tokenizer, [0], [0, 1]) == "ab"


def byte_fallback():
    vocab = {f"<0x{byte:02X}>": byte for byte in range(256)} | {"word": 256}
    tokenizer = Tokenizer(models.BPE(vocab, []))
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return tokenizer


def decode_all(tokenizer, prompt_ids, ids):
    decoder = StreamingDecoder(tokenizer, prompt_ids, "", ())
    return "".join(
        decoder.step(token_id, is_last=number == len(ids)) for number, token_id in enumerate(ids, 1)
    )
