import numpy as np
import pytest

from benchmarks.analysis.uncertainty import chance_of_worsening, growth, t_quantile, with_interval


@pytest.mark.parametrize(
    ("probability", "freedom", "tabulated"),
    [(0.975, 1, 12.706), (0.975, 4, 2.776), (0.99, 2, 6.965), (0.99, 8, 2.896), (0.975, 120, 1.98)],
)
def test_t_quantiles_are_those_of_the_tables(probability, freedom, tabulated):
    assert t_quantile(probability, freedom) == pytest.approx(tabulated, abs=1e-3)


def test_an_interval_holds_the_truth_95_times_in_100():
    turns = np.random.default_rng(0).lognormal(np.log(20), 0.2, (1000, 5))
    intervals = [with_interval(np.exp(np.log(row).mean()), row) for row in turns]
    assert np.mean([each.low <= 20 <= each.high for each in intervals]) == pytest.approx(0.95, 0.02)
    assert with_interval(20, [20]).low is None


def test_noise_alone_shows_growth_once_in_100():
    random = np.random.default_rng(1)
    pairs = zip(
        random.lognormal(0, 0.1, (1500, 5)), random.lognormal(0, 0.3, (1500, 4)), strict=True
    )
    assert 0.003 < np.mean([growth(old, new, 0.99).low > 1 for old, new in pairs]) < 0.02


def test_growth_without_noise_is_exact():
    assert (growth([2, 2], [3, 3], 0.99).low, growth([2], [3], 0.99).low) == (
        pytest.approx(1.5),
        None,
    )


@pytest.mark.parametrize(
    ("before", "after", "chance"),
    [
        ([], [], 1),
        ([1, 2], [1, 2, 3, 4, 5], 1 / 8),
        ([1], [2, 3, 4], 5 / 16),
        ([], [7, 7, 7, 7, 7, 7], 1 / 2),  # Six photos of one lesion are one piece of evidence.
        ([1, 2, 3], [], 1),
    ],
)
def test_the_sign_test_counts_lesions(before, after, chance):
    assert chance_of_worsening(before, after) == chance
