"""These tests check that the result of `extend` claims only what was measured."""

import re
from dataclasses import replace

import pytest

from pipelines.extend.verdict import verdict
from pipelines.extend.view import before_and_after_tables
from pipelines.training.plan import CurvePoint
from tokenizer_training.analysis.intervals import Interval


def between(low, high):
    return Interval(low=low, high=high, level=0.95, method="")


@pytest.mark.parametrize(
    ("afters", "margin", "last", "epochs", "expected"),
    [
        ((1.1, 1), 0.01, 1.1, 0.01, "10.0% worse than its base on greek.csv.*than 3 steps may"),
        ((1.1, 1), 0.01, 1.2, 0.01, "10.0% worse .* Training for more than 3 steps may narrow"),
        ((1.1, 1), 0.01, 1.11, 4, "10.0% worse .* Training for more than 3 steps may narrow"),
        ((1.1, 1), 0.01, 1.2, 4, "10.0% worse .* rose after step 2 .* give more text"),
        ((0.9, 1.05), 0.01, 1, 1, "5.0% worse than its base on general.csv.*--kl-weight"),
        ((0.9, 1.002), 0.001, 1, 1, r"10.0% better .* greek.csv, and 0.2% worse on general.csv\.$"),
        ((1.1, 1.05), 0.2, 1, 1, r"10.0% worse .*\(within noise\), and .*\(within noise\)\.$"),
        ((1.1, 1.05), None, 1, 1, r"10.0% worse .*\(too little text for an interval\), and"),
    ],
)
def test_the_first_line_says_what_its_evidence_supports(
    trained, afters, margin, last, epochs, expected
):
    result = trained[1]
    results = [
        replace(
            text,
            bits_per_byte_before=1.0,
            bits_per_byte_after=after,
            change_interval=margin and between(after - 1 - margin, after - 1 + margin),
        )
        for text, after in zip(result.results, afters, strict=True)
    ]
    training = replace(
        result.training,
        plan=replace(result.training.plan, steps=3),
        curve=[CurvePoint(step=3, loss=1, validation_bits_per_byte=last)],
        validation_bits_per_byte=1.1,
        kept_step=2,
        epochs=epochs,
    )
    first_line = verdict(replace(result, results=results, training=training))[0]
    assert re.match(f"In bits per byte, the model is {expected}", first_line)


@pytest.mark.parametrize(
    ("tokens_after", "interval", "shown"),
    [
        (600, between(0.6, 1), [("+80.0%", "+60.0% to +100.0%")]),
        (600, between(-0.1, 2), [("within noise", "-10.0% to +200.0%")]),
        (998, between(0.6, 1), []),
        (600, None, []),  # A stored result may have a speed without its spread.
    ],
)
def test_a_speed_is_shown_only_with_its_spread(trained, tokens_after, interval, shown):
    text = replace(
        trained[1].results[0],
        tokens_before=1000,
        tokens_after=tokens_after,
        bytes_per_second_before=100,
        bytes_per_second_after=180,
        speed_change_interval=interval,
    )
    table, *_ = before_and_after_tables(replace(trained[1], results=[text, text]))
    speeds = [row[3] for row in table.rows if "generated" in row[0].text]
    assert [(cell.text, cell.interval) for cell in speeds] == shown
