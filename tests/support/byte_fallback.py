"""This module makes a Unigram that works on characters, and spells unknown ones in bytes."""

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from tokenizer_training.loading.hugging_face import HFTokenizer


def byte_fallback_tokenizer(*pieces):
    """The id of each byte is its value. `<unk>` is 256, and `pieces` follow it."""
    tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), "<unk>", *pieces]
    backend = Tokenizer(models.Unigram([(token, -1) for token in tokens], 256, byte_fallback=True))
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(r" ?\S+"), "isolated")
    backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return HFTokenizer.wrap("fallback", backend, {}).with_eos_token()
