import numpy as np
import pytest
from scipy import integrate, stats

import bayesclf as bc


@pytest.mark.parametrize(
    ("a", "b", "heads", "flips", "ml", "mode", "mean"),
    [
        (2, 3, 7, 10, 0.7, 8 / 13, 9 / 15),
        (1, 1, 0, 5, 0, 0, 1 / 7),
        (2, 2, 5, 5, 1, 6 / 7, 7 / 9),
        (0.5, 0.5, 0, 4, 0, 0, 0.1),
        (0.5, 0.5, 1, 1, 1, 1, 0.75),
        (0.5, 0.2, 1, 3, 1 / 3, 0.5 / 1.7, 1.5 / 3.7),
        (3, 2, 0, 0, None, 2 / 3, 0.6),
        (1, 0.5, 0, 0, None, 1, 2 / 3),
        (0.5, 1, 0, 0, None, 0, 1 / 3),
        (1, 1, 0, 0, None, None, 0.5),
        (0.5, 0.5, 0, 0, None, None, 0.5),
    ],
)
def test_the_three_estimates(a, b, heads, flips, ml, mode, mean):
    for inference, expected in (("ml", ml), ("map", mode), ("auto", mean)):
        coin = bc.BetaBinomial(a, b, inference=inference)
        if expected is None:
            with pytest.raises(ValueError, match="With no"):
                coin.fit(heads, flips)
        else:
            assert coin.fit(heads, flips).predict_proba() == pytest.approx([1 - expected, expected])


def test_sequences_counts_and_partial_fits_agree():
    whole = bc.BetaBinomial(2, 3).fit([1, 0, 1, 1, True, 0]).summary()
    for keep_data in (True, False):
        coin = bc.BetaBinomial(2, 3, keep_data=keep_data)
        coin.partial_fit([]).partial_fit([1, 0]).partial_fit([2, 1], [2, 2])
        assert (coin.successes_, coin.trials_) == (4, 6)
        np.testing.assert_array_equal(coin.summary(), whole)
    law = stats.beta(6, 5)
    np.testing.assert_allclose(whole.loc["p"], [law.mean(), law.std(), *law.interval(0.95)])


def test_future_counts():
    def joint(p, k):
        return stats.binom.pmf(k, 4, p) * stats.beta.pdf(p, 9, 6)

    expected = [integrate.quad(joint, 0, 1, (k,))[0] for k in range(5)]
    np.testing.assert_allclose(bc.BetaBinomial(2, 3).fit(7, 10).predict_counts(4), expected)
    plug_in = bc.BetaBinomial(inference="ml").fit(7, 10).predict_counts(4)
    np.testing.assert_allclose(plug_in, stats.binom.pmf(range(5), 4, 0.7))


@pytest.mark.medium
def test_vi_near_the_boundary():
    row = bc.BetaBinomial(inference="vi", random_state=0).fit(990, 1000).summary().loc["p"]
    assert row.estimate == pytest.approx(0.9890, abs=1e-4)
    assert row.sd == pytest.approx(0.0033, abs=2e-4)


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        ({}, ([0, 2],), "0s and 1s"),
        ({}, ([0, np.nan],), "NaN"),
        ({}, (5, 3), "5 successes in only 3"),
        ({}, (-1, 3), "negative"),
        ({}, ([1, 2], [3, 3, 3]), "length"),
        ({"a": 0}, (1, 2), "a must be a finite number above 0"),
    ],
)
def test_bad_input(options, data, cause):
    with pytest.raises(ValueError, match=cause):
        bc.BetaBinomial(**options).fit(*data)
