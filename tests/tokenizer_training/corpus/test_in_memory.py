from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import subwordlab
from subwordlab import ReadOptions, UserError

A, B = "The card was declined twice", "Where is my refund now?"
COLUMNS = {"id": [1, 2, 3], "message": [A, None, B]}


@pytest.mark.parametrize(
    "corpus",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS, index=[2.5, 0.5, 1.5]).astype({"message": "category"}),
        pd.DataFrame([[1, A], [2, B]]),
        pd.DataFrame({"turns": [np.array([A, B])]}),
        pd.DataFrame(COLUMNS)["message"],
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
        pa.table(COLUMNS)["message"],
        {"label": pd.DataFrame(COLUMNS)},
        np.array([A, B]),
        [np.nan, A, B],
    ],
    ids=lambda corpus: type(corpus).__name__,
)
def test_tables_and_columns(corpus):
    assert list(subwordlab.read(corpus)["text"]) == [A, B]


def test_a_column_of_mixed_types_and_many_rows():
    frame = pd.DataFrame({"a": ["007", 5, np.nan] * 700, "text": "x"})
    (domain,) = subwordlab.stats(frame, reading=ReadOptions(column="a")).domains
    assert (domain.documents, domain.bytes, domain.empty_records) == (1400, 2800, 700)


@pytest.mark.parametrize(
    "corpus",
    [
        *(5, None, b"text", [{"text": A}], [Path("a.txt")], {"a": {"text": [A]}}),
        *(np.zeros((2, 2)), np.array("a"), pd.DataFrame),
    ],
    ids=str,
)
def test_any_other_type_lists_the_right_ones(corpus):
    with pytest.raises(UserError, match="a list of strings, a Dataset, a DataFrame or an Arrow"):
        subwordlab.stats(corpus)
