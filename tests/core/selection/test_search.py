from itertools import combinations

import numpy as np
import pytest
from scipy.stats import norm

from driftfit.core import fit
from driftfit.core.selection.search import search_supports
from tests.core.support import is_share


@pytest.mark.parametrize("seed", range(8))
def test_finds_the_best_of_all_supports(seed):
    rng = np.random.default_rng(seed)
    design = rng.standard_normal((40, 9)) + rng.standard_normal((40, 1))
    design /= np.linalg.norm(design, axis=0)
    correlation = design.T @ design
    target = design.T @ (design[:, :3] @ [8, -7, 6] + rng.standard_normal(40))

    def score(support):
        own = list(support)
        return 7 * len(own) - target[own] @ np.linalg.solve(correlation[np.ix_(own, own)], target[own])

    best = min((support for size in range(10) for support in combinations(range(9), size)), key=score)
    found = search_supports(correlation, target, np.full(9, 7.0), [()])[0]
    assert tuple(found.positions) == best
    assert found.score == pytest.approx(score(best))


def independent(z, **estimator):
    names = [f"b{place}" for place in range(len(z))]
    model = {"kind": "quadratic", "names": names, "estimate": list(z), "covariance": np.eye(len(z)).tolist()}
    return [names.index(name) for name in fit(None, {"model": model, "estimator": estimator})["support"]]


def test_the_chance_of_any_false_term_is_alpha():
    rng = np.random.default_rng(0)
    assert is_share([bool(independent(rng.standard_normal(10), alpha=0.2)) for _ in range(300)], 1 - 0.98**10)


def test_the_false_discovery_rate_follows_benjamini_and_hochberg():
    z = np.r_[np.linspace(6, 2.2, 12), np.linspace(1, 0, 28)]
    passing = np.flatnonzero(2 * norm.sf(z) <= 0.05 * np.arange(1, 41) / 40)
    assert independent(z, tuning="fdr") == passing.tolist()
    assert len(independent(z)) < len(passing)
