import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipelines.gpt import bits_per_byte
from pipelines.models.scoring import sliding_windows
from tests.support.commands import LOOPBACK_ONLY, python


@given(length=st.integers(1, 60), context=st.integers(1, 12), data=st.data())
def test_every_token_is_scored_exactly_once(length, context, data):
    stride, first = data.draw(st.integers(1, context)), data.draw(st.integers(1, context))
    windows = list(sliding_windows(list(range(length)), first, context, stride))
    assert [token for ids, count in windows for token in ids[-count:]] == list(range(first, length))
    assert all(count < len(ids) <= context + 1 for ids, count in windows)


@pytest.mark.slow
def test_the_metric_loads_through_evaluate_without_the_network(tmp_path):
    code = """
import evaluate, json, math
metric = evaluate.load(sys.argv[1])
metrics = metric.compute(nats=[math.log(2), 5 * math.log(2)], tokens=[1, 2], bytes=[1, 11])
print(json.dumps([metrics, BLOCKED]))
"""
    metrics, blocked = python(
        LOOPBACK_ONLY + code, bits_per_byte.__file__, HF_HOME=str(tmp_path)
    ).json
    assert (metrics, blocked) == (pytest.approx({"bits_per_byte": 0.5, "perplexity": 4}), [])
