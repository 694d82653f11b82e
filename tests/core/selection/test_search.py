"""The search, the sampler and the averages over supports, against the enumeration of them all."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

from driftfit.core.selection.search import likeliest
from driftfit.core.selection.stepwise import Landscape
from driftfit.core.selection.supports import Supports


def landscape_of(seed, size, effects, charge, bounded=False):
    rng = np.random.default_rng(seed)
    design = rng.standard_normal((40, size)) + 0.7 * rng.standard_normal((40, 1))
    design /= np.linalg.norm(design, axis=0)
    target = design.T @ (design[:, : len(effects)] @ effects + rng.standard_normal(40))
    return Landscape.plain(design.T @ design, target, np.full(size, charge))._replace(
        sets=(np.arange(size) % 4 == 1).astype(np.int64),
        set_charges=np.array([0, 2.0]),
        classes=np.arange(size) % 2,
        class_charges=np.outer([1, -0.5], np.linspace(1, -1, size + 1)),
        lower=np.where(bounded & (np.arange(size) < 3), 0, -np.inf),
    )


def enumerated(landscape):
    supports, scores = np.array([*product([False, True], repeat=len(landscape.target))]), []
    for own in supports:
        covariance = np.linalg.inv(landscape.correlation[np.ix_(own, own)])
        x = covariance @ landscape.target[own]
        score = landscape.charges[own].sum() + landscape.set_charges[np.unique(landscape.sets[own])].sum()
        score += sum(
            row[: np.sum(landscape.classes[own] == at)].sum() for at, row in enumerate(landscape.class_charges)
        )
        score -= 2 * special.log_ndtr((x - landscape.lower[own]) / np.sqrt(covariance.diagonal())).sum()
        scores.append(score - x @ landscape.target[own])
    return supports, np.array(scores)


def searched(landscape, most):
    return likeliest(landscape, np.zeros((1, len(landscape.target)), bool), most, np.inf)


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_likeliest_supports_are_found_with_their_scores(seed, bounded):
    landscape = landscape_of(seed, 9, [8, -7, 6], 7.0, bounded)
    (supports, scores), (found, own) = enumerated(landscape), searched(landscape, 16)
    best = scores.argsort()[:3]
    assert (found[:3] == supports[best]).all()
    np.testing.assert_allclose(own[:3], scores[best], atol=1e-6)


def test_two_terms_that_matter_only_together_are_found_among_many():
    correlation, effects = np.eye(60), np.zeros(60)
    correlation[20, 40] = correlation[40, 20] = 0.999
    effects[[20, 40]] = 200, -200
    found, _ = searched(
        Landscape.plain(correlation, correlation @ effects + 0.5 * (effects == 0), np.full(60, 12.0)), 2
    )
    assert np.flatnonzero(found[0]).tolist() == [20, 40]


@pytest.mark.parametrize("bounded", [False, True])
def test_the_sampler_stands_in_for_the_supports_that_the_search_lacks(bounded):
    errors = []
    for seed in range(4):
        landscape = landscape_of(seed, 11, [3, -2, 3, 2], 2.5, bounded)
        (supports, scores), (found, own) = enumerated(landscape), searched(landscape, 4)
        exact, few = special.softmax(-scores / 2) @ supports, Supports.of(landscape, found, np.exp((own[0] - own) / 2))
        errors.append([special.expit(each.marginals.log_odds) - exact for each in (few, few.completed(landscape))])
    without, sampled = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
    assert sampled < 0.025 < 0.05 < without


def test_a_lone_terms_odds_are_its_likelihood_ratio_less_its_charge():
    landscape = Landscape.plain(np.eye(1), np.array([3.0]), np.array([4.0]))
    found = Supports.of(landscape, np.ones((1, 1), bool), np.ones(1)).marginals
    assert found.log_odds[0] == pytest.approx(stats.norm.logpdf(0) - stats.norm.logpdf(3) - 2)
