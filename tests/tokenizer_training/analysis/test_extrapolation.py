import math

import pytest

from tokenizer_training.analysis.extrapolation import (
    SizePoint,
    extend_curve,
    interpolate,
    published_vocab_size,
    scale_to_text,
)


# These are from Table 1 of Tao et al. (2024), approach 2, which gives them in thousands.
@pytest.mark.parametrize(
    ("billions", "width", "size"),
    [(3, 3200, 43), (7, 4096, 67), (70, 8192, 231), (300, 16384, 389)],
)
def test_the_sizes_are_the_published_ones(billions, width, size):
    assert round(published_vocab_size(billions * 10**9, width), -3) == 1000 * size


def published_characters_per_token(size):
    """Return the fit of Tao et al. to tokenizers that were trained on web text."""
    return 1 / (0.00639222 * math.log(size) ** 2 - 0.15811069 * math.log(size) + 1.20470122)


def test_a_continued_curve_follows_that_of_web_text():
    measured = [SizePoint(v, published_characters_per_token(v), 3, 2) for v in (4096, 8192, 16384)]
    curve = extend_curve(measured)
    assert [point.vocab_size for point in curve] == [2**power for power in range(12, 19)]
    expected = [published_characters_per_token(point.vocab_size) for point in curve]
    assert [point.bytes_per_token for point in curve] == pytest.approx(expected, rel=0.02)


def test_a_rising_n_gram_loss_goes_on_rising_and_a_falling_one_stops():
    def largest(best_order):
        points = [SizePoint(65_536, 4, 3, 2), SizePoint(131_072, 4, 3, best_order)]
        return extend_curve(points)[-1].best_order

    assert (largest(2.2), largest(1.9)) == pytest.approx((2.42, 1.9))


def test_a_curve_without_a_doubling_is_left_as_it_is():
    points = [SizePoint(258, 1, 4, 2), SizePoint(300, 2, 3, 2)]
    assert extend_curve(points) == points


def test_sizes_between_two_points_are_interpolated_on_a_log_scale():
    curve = [SizePoint(1000, 2, 4, 2), SizePoint(4000, 4, 3, 2)]
    assert interpolate(curve, 2000) == pytest.approx((2000, 3, 3.5, 2))


def test_a_size_needs_enough_text_for_its_tokens():
    point = SizePoint(16_384, 4, 3, 2)
    assert (point.is_supported(2_000_000), point.is_supported(1_000_000)) == (True, False)


def test_more_text_lowers_the_loss_only_where_there_is_something_to_learn():
    def loss(unigram, text_bytes):
        return scale_to_text([SizePoint(258, 1, unigram, 2)], text_bytes)[0].best_order_bits[0]

    assert loss(4.5, 10**6) == loss(2, 10**11) == 2 > loss(4.5, 10**9) > loss(4.5, 10**11)
