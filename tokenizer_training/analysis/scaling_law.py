"""This module suggests a vocabulary size for a model that is too large to train here.

The law and its constants are those of Tao et al. (2024), "Scaling Laws with Vocabulary: Larger
Models Deserve Larger Vocabularies", approach 2. It was fitted on mostly English web text.
"""

import re
from bisect import bisect_left

from tokenizer_training.errors import UserError

SOURCE = "Tao et al. 2024"
FITTED_PARAMETERS = 33_000_000, 1_130_000_000
"""The smallest and the largest model that the law was fitted on, without their embeddings."""
_BEST_EMBEDDING_PARAMETERS, _EXPONENT = 3_145_728, 0.8354
# The paper gives a model each width up to this many parameters.
_WIDTHS = {
    50e6: 512,
    200e6: 768,
    500e6: 1024,
    1e9: 1536,
    2e9: 2048,
    5e9: 3200,
    10e9: 4096,
    20e9: 5120,
    50e9: 6048,
    100e9: 8192,
    200e9: 12_288,
    500e9: 16_384,
    1e12: 20_480,
}
_UNITS = {"": 1, "m": 10**6, "b": 10**9, "t": 10**12}


def published_vocab_size(parameters: int) -> int:
    """Return the compute-optimal size for a model of so many parameters, without its embeddings."""
    scale = (parameters / FITTED_PARAMETERS[0]) ** _EXPONENT
    width = [*_WIDTHS.values()][bisect_left([*_WIDTHS], parameters)]
    return round(float(_BEST_EMBEDDING_PARAMETERS * scale) / width)


def parse_parameters(option: str, value: int | str) -> int:
    """Return a count of parameters: `parse_parameters("--plan-for", "1.5B")` is 1,500,000,000."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([mbt]?)", str(value).replace("_", "").lower())
    if not match or not 1e6 <= (count := float(match[1]) * _UNITS[match[2]]) <= max(_WIDTHS):
        raise UserError(
            f"{option} must be a number of parameters from 1M to 1T, such as 125M or 7B, not "
            f"{value!r}."
        )
    return round(count)
