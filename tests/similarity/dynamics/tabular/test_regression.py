import numpy as np
import pytest
from scipy.stats import multivariate_normal

from tasklib_similarity.dynamics.tabular.regression import CoefficientPosterior, CoefficientPrior

RNG = np.random.default_rng(0)
DESIGN, TARGETS = RNG.normal(size=(6, 3)), RNG.normal(size=6)


def fit_posterior(priors, variances):
    log_likelihoods = [multivariate_normal(cov=variance * np.eye(6)).logpdf(TARGETS) for variance in variances]
    return CoefficientPosterior(DESIGN.T @ DESIGN, TARGETS @ DESIGN, priors, np.array(variances), log_likelihoods)


def test_component_probabilities_follow_the_marginal_likelihoods():
    priors = [CoefficientPrior(np.array([1.0, 0, 0]), 0.3), CoefficientPrior(np.array([0.5, 2, 1]), 0.7)]
    variances = [0.5, 2.0]
    expected = np.array(
        [
            [
                probability * multivariate_normal(cov=DESIGN * scales**2 @ DESIGN.T + variance * np.eye(6)).pdf(TARGETS)
                for variance in variances
            ]
            for scales, probability in priors
        ]
    )
    assert fit_posterior(priors, variances).probabilities == pytest.approx(expected / expected.sum())


def test_samples_have_the_mean_and_covariance_of_ridge_regression():
    posterior, rng = fit_posterior([CoefficientPrior(np.full(3, 2.0), 1.0)], [0.5]), np.random.default_rng(1)
    covariance = np.linalg.inv(DESIGN.T @ DESIGN / 0.5 + np.eye(3) / 4)
    samples = np.array([posterior.sample_coefficients(rng) for _ in range(3000)])
    assert posterior.mode == pytest.approx(covariance @ DESIGN.T @ TARGETS / 0.5)
    assert np.cov(samples.T) == pytest.approx(covariance, abs=0.1 * covariance.max())
