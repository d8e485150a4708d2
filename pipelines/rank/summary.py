"""From each model's bits on each part of the held-out text to places, with their intervals."""

import numpy as np

from pipelines.gpt.training.plan import count_parameters, flops_per_step
from pipelines.rank.result import BudgetResult, Excluded, Ranked, RankResult, SeedResult
from pipelines.rank.training import RankingOutcomes, RankingRun
from pipelines.rank.verdict import with_verdict
from tokenizer_training.analysis.bigram import MAX_FITTED_BYTES, bigram_by_part
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.standings import standings, standings_by_size
from tokenizer_training.corpus.split import split_sizes
from tokenizer_training.progress import Step
from tokenizer_training.store.cache import load_result, save_result
from tokenizer_training.store.fingerprints import fingerprint

# A model clearly beats its bigram if it is this share better, even at its interval's worse end.
_CLEAR_GAIN = 0.01
# A larger budget may go into a larger model, and still be a second opinion on the same question.
_SHAPE = "layers", "heads", "width", "context"


def summarize_ranking(contest: RankingRun, held: RankingOutcomes) -> RankResult:
    contest.progress(Step("Fitting the bigrams"))
    field, plans, train = contest.entered, held.fair.plans, contest.entered.splits.train
    fitted_on = list(train.sample(MAX_FITTED_BYTES, contest.asked.seed).chunks())
    scored, scored_bytes = list(field.held_out.text.chunks()), field.held_out.text.bytes
    models, bigrams = {}, {}
    for name, outcomes in held.outcomes.items():
        tokenizer = field.tokenizers[name]
        bits, sizes = bigram_by_part(tokenizer, fitted_on, scored, tokenizer.role_id("eos"))
        bigrams[name] = Estimate.of(bits, sizes)
        models[name] = Estimate.over_seeds(
            np.array([o.part_bits for o in outcomes.values()]), sizes
        )

    results = []
    for name, standing in standings(models).items():
        tokenizer, plan, outcomes = field.tokenizers[name], plans[name], held.outcomes[name]
        gain = bigrams[name] - models[name]
        least_gain = gain.interval.low if gain.interval else gain.value
        tokens = round(np.mean([one.tokens for one in outcomes.values()]))
        bytes_per_token = held.text.bytes / next(iter(outcomes.values())).text_tokens
        encoded = tokenizer.encode_chunks(scored, with_spans=False)
        results.append(
            Ranked(
                tokenizer=name,
                vocab_size=tokenizer.vocab_size,
                bits_per_byte=models[name].value,
                interval=models[name].interval,
                **vars(standing),
                bigram_bits_per_byte=bigrams[name].value,
                beats_bigram=least_gain > _CLEAR_GAIN * bigrams[name].value,
                bytes_per_token=scored_bytes / sum(len(one.ids) for one in encoded),
                steps=plan.steps,
                trained_bytes=round(tokens * bytes_per_token),
                trained_tokens=tokens,
                epochs=tokens * bytes_per_token / train.bytes,
                flops=plan.steps * flops_per_step(plan, tokenizer.vocab_size),
                parameters=count_parameters(plan, tokenizer.vocab_size),
                context_bytes=plan.context * bytes_per_token,
                runs=[
                    SeedResult(
                        seed=seed, bits_per_byte=sum(one.part_bits) / scored_bytes, curve=one.curve
                    )
                    for seed, one in outcomes.items()
                ],
            )
        )
    budget = BudgetResult(
        flops=round(np.mean([one.flops for one in results])),
        leaders=[one.tokenizer for one in results if one.place == 1],
        is_screen=not all(one.beats_bigram for one in results),
    )
    # Without an interval all share first place, which is no opinion.
    others = _other_budgets(contest, list(plans), budget, is_kept=results[0].interval is not None)
    excluded = field.excluded | held.fair.excluded
    result = RankResult(
        corpus=split_sizes(field.splits),
        split=field.held_out.split,
        scored_bytes=scored_bytes,
        left_out_passages=field.held_out.left_out_passages,
        equal=contest.asked.options.budget,
        plan=held.fair.leading,
        device=contest.machine.device,
        results=results,
        excluded=[Excluded(tokenizer=name, reason=why) for name, why in excluded.items()],
        sizes=standings_by_size(
            models, {one.tokenizer: one.vocab_size for one in results}, jointly=True
        )[0],
        is_screen=budget.is_screen,
        other_budgets=others,
        best_compression=max(results, key=lambda one: one.bytes_per_token).tokenizer,
    )
    given = contest.asked.given or contest.asked.options.budget_for(len(plans))
    return with_verdict(result, budget, given)


def _other_budgets(
    contest: RankingRun, names: list[str], own: BudgetResult, *, is_kept: bool
) -> list[BudgetResult]:
    """Those on record for the same question, which `own` then joins."""
    field, asked = contest.entered, contest.asked
    series = fingerprint(
        sorted((name, field.tokenizers[name].fingerprint) for name in names),
        field.splits.train.sources,
        field.splits.settings,
        asked.options.budget,
        asked.split,
        {name: value for name, value in asked.model.overrides.items() if name not in _SHAPE},
    )
    path = contest.work / f"budgets-{series}.json"
    recorded = load_result(path, series, list[BudgetResult]) or []
    others = [one for one in recorded if one.flops != own.flops]
    if is_kept:
        save_result(path, series, sorted([*others, own], key=lambda one: one.flops))
    return others
