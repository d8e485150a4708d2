import pytest

from pipelines.run.larger_model import parse_parameters, published_vocab_size
from subwordlab import UserError


# These are from Table 1 of Tao et al. (2024), approach 2, which gives them in thousands.
@pytest.mark.parametrize(
    ("parameters", "size"), [("3B", 43), ("7B", 67), ("70B", 231), ("300B", 389)]
)
def test_the_sizes_are_the_published_ones(parameters, size):
    assert (
        round(published_vocab_size(parse_parameters("--plan-for", parameters)), -3) == 1000 * size
    )


@pytest.mark.parametrize("text", ["125M", "125m", "0.125B", "125_000_000", 125_000_000, "125 M"])
def test_each_usual_spelling_is_read(text):
    assert parse_parameters("--plan-for", text) == 125_000_000


@pytest.mark.parametrize("text", ["", "large", "125", "-1B", "5T", "1e9x"])
def test_any_other_gets_an_example(text):
    with pytest.raises(UserError, match="such as 125M"):
        parse_parameters("--plan-for", text)
