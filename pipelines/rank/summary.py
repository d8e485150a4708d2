"""Turn each model's held-out loss into places, with confidence intervals."""

from dataclasses import replace

import numpy as np

from pipelines.rank.result import BudgetResult, Excluded, Ranked, RankResult, SeedResult
from pipelines.rank.trials import Ranking
from pipelines.rank.verdict import with_recommendation, with_verdict
from tokenizer_training.analysis import parts
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.ngram import MAX_FITTED_BYTES, bigram_bits_by_part
from tokenizer_training.analysis.standings import Standing, standings, standings_by_size
from tokenizer_training.held_out.mix import list_mix, with_scores
from tokenizer_training.held_out.split import split_sizes
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import load_result, save_result

# A model clearly beats its bigram if it is this share better, even at its interval's worse end.
_CLEAR_GAIN = 0.01
# A larger budget may buy a larger model, and still count as the same ranking.
_SHAPE_OPTIONS = "layers", "heads", "width", "context"


def build_rank_result(ranking: Ranking) -> RankResult:
    """Compare the models with one another and with bigrams, and add this budget to the log."""
    request, plans, train = ranking.request, ranking.planned.plans, ranking.splits.train
    text = ranking.eval_text.text
    fit_chunks = list(train.sample(MAX_FITTED_BYTES, request.seed).chunks())
    eval_chunks = list(text.chunks())
    chunk_bytes = np.array([len(chunk.text.encode()) for chunk in eval_chunks])
    models, unplaced = {}, {}
    for name, by_seed in ranking.outcomes.items():
        tokenizer, plan, trials = ranking.tokenizers[name], plans[name], list(by_seed.values())
        eos_id = tokenizer.role_id("eos")
        bits, sizes = bigram_bits_by_part(tokenizer, fit_chunks, eval_chunks, eos_id)
        bigram = Estimate.of(*parts.weight_by_share(text, bits, sizes))
        model_bits = np.array([trial.part_bits for trial in trials])
        bits_by_corpus = parts.rates_by_source(text, model_bits.mean(0), sizes)
        model_bits, sizes = parts.weight_by_share(text, model_bits, sizes)
        models[name] = Estimate.over_seeds(model_bits, sizes)
        runs = [
            SeedResult(seed=seed, bits_per_byte=Estimate.of(row, sizes).value, curve=trial.curve)
            for (seed, trial), row in zip(by_seed.items(), model_bits, strict=True)
        ]
        gain = bigram - models[name]
        tokens = round(np.mean([trial.tokens for trial in trials]))
        bytes_per_token = ranking.train_text.bytes / trials[0].text_tokens
        if mix := list_mix(train, trials[0].bytes_by_corpus):
            bytes_per_token = sum(trials[0].bytes_by_corpus) / tokens
        lengths = np.array([*map(len, tokenizer.chunk_ids(eval_chunks))])
        eval_tokens = parts.weight_by_share(text, lengths, chunk_bytes)[0].sum()
        least_gain = gain.interval.low if gain.interval else gain.value
        unplaced[name] = Ranked(
            tokenizer=name,
            vocab_size=tokenizer.vocab_size,
            bits_per_byte=models[name].value,
            interval=models[name].interval,
            **vars(Standing(place=1)),
            bigram_bits_per_byte=bigram.value,
            beats_bigram=least_gain > _CLEAR_GAIN * bigram.value,
            bytes_per_token=float(text.bytes / eval_tokens),
            steps=plan.steps,
            trained_bytes=round(tokens * bytes_per_token),
            trained_tokens=tokens,
            epochs=tokens * bytes_per_token / train.bytes,
            flops=plan.steps * plan.flops_per_step(tokenizer.vocab_size),
            parameters=plan.parameters(tokenizer.vocab_size),
            context_bytes=plan.context * bytes_per_token,
            runs=runs,
            mix=with_scores(
                mix, text, parts.bytes_per_token_by_source(text, tokenizer), bits_by_corpus
            ),
            note=tokenizer.note,
        )
    rows = [replace(unplaced[name], **vars(place)) for name, place in standings(models).items()]
    budget = BudgetResult(
        flops=round(np.mean([row.flops for row in rows])),
        leaders=[row.tokenizer for row in rows if row.place == 1],
        is_screen=not all(row.beats_bigram for row in rows),
    )
    key = _key_without_budget(ranking)
    path = ranking.work / f"budgets-{key}.json"
    history = load_result(path, key, list[BudgetResult]) or []
    other_budgets = [other for other in history if other.flops != budget.flops]
    if rows[0].interval is not None:  # Without intervals all share first place, which says nothing.
        save_result(path, key, sorted([*other_budgets, budget], key=lambda other: other.flops))
    excluded = ranking.excluded | ranking.planned.excluded
    vocab_sizes = {row.tokenizer: row.vocab_size for row in rows}
    result = RankResult(
        corpus=split_sizes(ranking.splits),
        split=ranking.eval_text.split,
        scored_bytes=text.bytes,
        left_out_passages=ranking.eval_text.left_out_passages,
        equal=request.options.budget,
        plan=ranking.planned.leading,
        device=ranking.machine.device,
        results=rows,
        excluded=[Excluded(tokenizer=name, reason=reason) for name, reason in excluded.items()],
        sizes=standings_by_size(models, vocab_sizes, jointly=True)[0],
        is_screen=budget.is_screen,
        other_budgets=other_budgets,
        best_compression=max(rows, key=lambda row: row.bytes_per_token).tokenizer,
    )
    result = with_recommendation(result, models, ranking.tokenizers)
    user_budget = request.run_budget or request.options.budget_for(len(plans))
    return with_verdict(result, budget, user_budget)


def _key_without_budget(ranking: Ranking) -> str:
    """Return a fingerprint that is equal for rankings that differ only in their budget."""
    request = ranking.request
    overrides = request.model.overrides
    return fingerprint(
        sorted((name, ranking.tokenizers[name].fingerprint) for name in ranking.outcomes),
        ranking.splits.train.sources,
        ranking.splits.settings,
        request.options.budget,
        request.split,
        {name: value for name, value in overrides.items() if name not in _SHAPE_OPTIONS},
    )
