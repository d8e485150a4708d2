"""Train SuperBPE: a BPE on words, which is then extended with phrases as any other can be."""

from dataclasses import replace

from tokenizers import Tokenizer, models

from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.editing.extension import Extender, find_phrase_obstacle
from tokenizer_training.editing.patterns import keeping_phrases, spaces_between_words
from tokenizer_training.editing.vocabulary import NewToken
from tokenizer_training.held_out.mix import sample_with_repeats
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.training.algorithms.base import TrainingData
from tokenizer_training.training.algorithms.superbpe import SuperBPE
from tokenizer_training.training.profiles import DETECTION_BYTES

_PHRASE_SHARE = 0.2
# Few clauses repeat, so the second stage's time and memory grow with all of its text.
_BYTES_PER_MERGE, _MAX_SAMPLE_BYTES = 1500, 16_000_000
_MAX_BYTES_PER_SPACE = 200  # English has one in 6, Thai in 100, and Chinese in 300 or more.
_SPARE_MERGES = 100  # A merge is dropped if it spells a token that exists, or a rare phrase.


def has_spaced_words(corpus: Corpus) -> bool:
    """Return whether spaces often stand between letters, as they do not in DNA or Chinese."""
    text = "\n".join(corpus.sample(DETECTION_BYTES, 0).passage_texts())
    spaces = len(spaces_between_words(text))
    return _MAX_BYTES_PER_SPACE * spaces > len(text.encode())


def train_superbpe(algorithm: SuperBPE, data: TrainingData, corpus: Corpus) -> Tokenizer:
    """Train the one size of `data`. It is plain BPE if the text or the pattern has no phrases."""
    ((size, required),) = data.required_tokens.items()
    fixed = len(data.alphabet) + len(required) + len(algorithm.special_tokens)
    wanted = int(_PHRASE_SHARE * (size - fixed)) if has_spaced_words(corpus) else 0
    max_bytes = min(_BYTES_PER_MERGE * wanted, _MAX_SAMPLE_BYTES)
    while True:
        first_stage = replace(data, required_tokens={size - wanted: required})
        (model,) = algorithm.train(first_stage).values()
        base = HFTokenizer.wrap(algorithm.name, algorithm.build_tokenizer(model), algorithm.roles)
        if not wanted:
            return base.backend
        room, tokens = size - base.vocab_size, []
        if not find_phrase_obstacle(base):
            # ", and" is among the commonest phrases. A full stop stays apart, as prompts end there.
            base.backend.pre_tokenizer = keeping_phrases(base, base.backend.pre_tokenizer, ",")
            sample = sample_with_repeats(replace(corpus, copies=None), max_bytes, 0)
            extender = Extender.learn(base, sample, 2 * room + _SPARE_MERGES, False, phrases=True)
            tokens = [t for t in extender.candidates if not _splits_atom(algorithm, t)][:room]
        if tokens and (len(tokens) == room or room > wanted):
            break
        wanted = len(tokens)  # A short text repeats few phrases, so its words get the rest.
    # `extend` would number them after the special tokens, which come last in all of ours.
    vocabulary = base.backend.get_vocab(with_added_tokens=False)
    vocabulary |= {token.text: i for i, token in enumerate(tokens, len(vocabulary))}
    merges = [*base.merges, *(token.merge for token in tokens if token.merge)]
    model = models.BPE(vocabulary, merges, ignore_merges=bool(required))
    trained = algorithm.build_tokenizer(model)
    trained.pre_tokenizer = base.backend.pre_tokenizer
    return trained


def _splits_atom(algorithm: SuperBPE, token: NewToken) -> bool:
    """Return whether it has a piece of a rare atom, which the first stage leaves in bytes."""
    is_unbalanced = (part.count("[") != part.count("]") for part in token.parts)
    return bool(algorithm.profile_rules.atoms) and any(is_unbalanced)
