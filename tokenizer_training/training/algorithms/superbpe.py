"""SuperBPE (Liu et al., 2025), a BPE whose last merges may span words."""

from tokenizers import Tokenizer

from tokenizer_training.training.algorithms.bpe import BPE


class SuperBPE(BPE):
    """The first stage, within words. The second needs the text, and is in `training/phrases.py`."""

    name, title, token_source = "superbpe", "SuperBPE", "pieces or whole phrases"
    styles, trains_each_size = ("lossless",), True

    def describe_vocabulary(self, tokenizer: Tokenizer) -> str | None:
        """Say so if there was no second stage."""
        if tokenizer.pre_tokenizer.__getstate__() != self.pre_tokenizer().__getstate__():
            return None
        return "it found no words to join across a space, so it is plain BPE."
