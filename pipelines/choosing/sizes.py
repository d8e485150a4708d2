"""Choose the vocabulary size of a model that is too large to train here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipelines.choosing.candidates import Candidate, RunSetup
from pipelines.choosing.planned_model import PlannedModel
from pipelines.choosing.result import SizeEstimate, SizePlan
from pipelines.choosing.search import NgramPredictor, other_sizes, train_candidates
from tokenizer_training.analysis import extrapolation
from tokenizer_training.analysis.extrapolation import SizePoint
from tokenizer_training.analysis.prediction import gap_range, predict_each
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.options import TokenizerOptions

USUAL_PARAMETERS = 10_000_000, 125_000_000, 1_000_000_000, 7_000_000_000
# Hoffmann et al. (2022) found this to be compute-optimal.
_TOKENS_PER_PARAMETER = 20
# A token is learned reliably from this many occurrences. By Heaps' law, the number of such tokens
# grows as this power of the text.
_MIN_COUNT, _HEAPS_EXPONENT = 20, 2 / 3
_MAX_SAMPLE_BYTES = 1_000_000_000
# A wider gap than this is likely to be overstated.
_MAX_CHECKED_GAP = 0.3


@dataclass(frozen=True)
class SizeCurves:
    """What a corpus's tokenizers of each size say of it, for any model to be planned by."""

    setup: RunSetup
    bpe: list[SizePoint]
    largest_measured: SizePoint
    baselines: dict[Candidate, SizePoint]
    """The domain's baselines, such as k-mers, which are never extrapolated."""
    filled_vocab_size: int
    """The size past which BPE adds tokens that are rare in the search's sample."""

    def plan(self, model: PlannedModel) -> SizePlan:
        """Estimate each size that the options allow, and return the plan with the best one."""
        options, measured = self.setup.options, self.largest_measured
        train_bytes = model.train_bytes or round(
            _TOKENS_PER_PARAMETER * model.parameters * measured.bytes_per_token
        )
        rows = [(c.algorithm, point) for c, point in self.baselines.items()]
        if not ALGORITHMS[algorithm := _main_algorithm(options)].domains:
            rows += [(algorithm, point) for point in self.bpe]
        if given := [size for size in options.vocab_size if isinstance(size, int)]:
            rows = [(algorithm, extrapolation.interpolate(self.bpe, size)) for size in given]
        scores = self._predict([point for _, point in rows], model, train_bytes)
        sizes = [
            SizeEstimate(
                algorithm=name,
                vocab_size=point.vocab_size,
                bytes_per_token=point.bytes_per_token,
                behind=(gap := score / min(scores) - 1),
                behind_range=gap_range(gap) if gap <= _MAX_CHECKED_GAP else None,
                is_extrapolated=point.vocab_size > measured.vocab_size
                and point not in self.baselines.values(),
            )
            for (name, point), score in zip(rows, scores, strict=True)
        ]
        best = min(sizes, key=lambda row: row.behind)
        needed_bytes = self._needed_bytes(best.vocab_size)
        if ALGORITHMS[best.algorithm].domains:  # Its tokens are not learned from the text.
            needed_bytes = min(needed_bytes, self.setup.splits.train.bytes)
        filled = (self.setup.splits.train.bytes / needed_bytes) ** _HEAPS_EXPONENT
        return SizePlan(
            **vars(replace(model, train_bytes=train_bytes)),
            algorithm=best.algorithm,
            vocab_size=best.vocab_size,
            bytes_per_token=best.bytes_per_token,
            embedding_parameters=(2 - model.is_tied) * best.vocab_size * model.width,
            sizes=sorted(sizes, key=lambda row: row.vocab_size),
            measured_vocab_size=max(
                measured.vocab_size, 0 if best.is_extrapolated else best.vocab_size
            ),
            needed_bytes=needed_bytes,
            filled_vocab_size=round(min(1, filled) * best.vocab_size),
            min_count=_MIN_COUNT,
            published_vocab_size=extrapolation.published_vocab_size(model.parameters, model.width),
            source=extrapolation.SOURCE,
        )

    def _predict(
        self, points: Sequence[SizePoint], model: PlannedModel, train_bytes: int
    ) -> list[float]:
        """Predict bits per byte at equal FLOPs, with which the cheapest size reads all the text."""
        scaled = extrapolation.scale_to_text([*points, *self.bpe], train_bytes)
        costs = [model.flops_per_byte(s.vocab_size, s.bytes_per_token) for s in scaled]
        scores = {str(index): row for index, row in enumerate(scaled[: len(points)])}
        epochs = {str(index): min(costs) / cost for index, cost in enumerate(costs)}
        return [estimate.value for estimate in predict_each(scores, epochs, train_bytes).values()]

    def _needed_bytes(self, vocab_size: int) -> int:
        """Estimate how much text a tokenizer of this size needs to be trained on."""
        sample_bytes = min(self.setup.search_sample_bytes, self.setup.splits.train.bytes)
        growth = (vocab_size / self.filled_vocab_size) ** (1 / _HEAPS_EXPONENT)
        return max(1, round(sample_bytes * growth))


def measure_sizes(setup: RunSetup) -> SizeCurves:
    """Train BPE and the domain's baselines at each size on a sample, and score them by n-grams."""
    options = replace(setup.options, vocab_size=["auto"], style=None, parity=None)
    (default,) = train_candidates(setup, [options.for_one("bpe", None)], [])
    others = train_candidates(setup, other_sizes([default], default, options), [default])
    predictor = NgramPredictor.of(setup)
    scores = predictor.score({c.name: c.tokenizer for c in (default, *others)})
    points = {c: SizePoint.of(scores[c.name][0]) for c in (default, *others)}
    # Even a short text needs one doubling to continue from, which is usually from 512 to 1,024.
    smallest = min(point.vocab_size for c, point in points.items() if not c.is_domain_baseline)
    doubled = 2 * 2 ** math.ceil(math.log2(smallest))
    supported = {
        c: point
        for c, point in points.items()
        if point.vocab_size <= doubled or point.is_supported(predictor.fit_text.bytes)
    }
    bpe = [point for c, point in supported.items() if not c.is_domain_baseline]
    baselines = {c: point for c, point in supported.items() if c.is_domain_baseline}
    largest = max((c for c in points if not c.is_domain_baseline), key=points.__getitem__).tokenizer
    sample = setup.splits.train.sample(setup.search_sample_bytes, setup.config.seed)
    key = fingerprint(largest.fingerprint, sample.selection_fingerprint, _MIN_COUNT)
    filled = cached_result(
        setup.search_folder / "filled.json", key, int, lambda: _count_filled(largest, sample)
    )
    return SizeCurves(setup, extrapolation.extend_curve(bpe), max(bpe), baselines, filled)


def plan_for_model(setup: RunSetup, model: PlannedModel) -> RunSetup:
    """Return the setup that trains the size for this model, on a large enough sample."""
    options = setup.options
    if not ALGORITHMS[_main_algorithm(options)].takes_vocab_size:
        raise UserError("--plan-for chooses a vocabulary size, which this --algorithm lacks.")
    plan = measure_sizes(setup).plan(model)
    if ALGORITHMS[plan.algorithm].domains:
        options = options.for_one(plan.algorithm, None)
    sample_bytes = int(options.sample_bytes)
    if sample_bytes == TokenizerOptions().sample_bytes:
        sample_bytes = max(sample_bytes, min(plan.needed_bytes, _MAX_SAMPLE_BYTES))
    options = replace(options, vocab_size=[plan.vocab_size], sample_bytes=sample_bytes)
    return replace(setup, options=options, plan_for=plan)


def _main_algorithm(options: TokenizerOptions) -> str:
    return max(options.algorithm, key=lambda n: (n == "bpe", ALGORITHMS[n].takes_vocab_size))


def _count_filled(bpe: HFTokenizer, sample: Corpus) -> int:
    """Return the size at which BPE runs out of pairs that the sample has often enough."""
    counts = np.zeros(bpe.vocab_size)
    for chunks in sample.batches():
        ids = np.concatenate(bpe.chunk_ids(chunks), dtype=np.int64)
        counts += np.bincount(ids, minlength=bpe.vocab_size)
    ids_by_token = bpe.backend.get_vocab()
    merges = {ids_by_token[left + right]: (left, right) for left, right in reversed(bpe.merges)}
    # In a smaller vocabulary, a token also stands wherever one that is made from it stands now.
    for token_id in sorted(merges, reverse=True):
        for part in merges[token_id]:
            counts[ids_by_token[part]] += counts[token_id]
    return bpe.vocab_size - int((counts[list(merges)] < _MIN_COUNT).sum())
