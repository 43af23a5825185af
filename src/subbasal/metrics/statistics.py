"""Statistics of the agreement between readers' measurements."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Interval(NamedTuple):
    """An estimate with its 95% limits."""

    value: float
    low: float
    high: float


def compute_icc(ratings: ArrayLike) -> Interval | None:
    """Return the two-way, absolute-agreement, single-rater intraclass correlation, ICC(A,1).

    Parameters
    ----------
    ratings
        Shape (subject count, rater count).

    Returns
    -------
    Interval or None
        The ICC and its confidence interval. None for fewer than three subjects, or if all
        ratings are equal.

    References
    ----------
    McGraw and Wong (1996). The symbols n, k, a and b are theirs.
    """
    table = np.asarray(ratings, float)
    if len(table) < 3 or not np.ptp(table):
        return None
    n, k = table.shape
    subject_means = table.mean(axis=1, keepdims=True)
    rater_means = table.mean(axis=0, keepdims=True)
    residuals = table - subject_means - rater_means + table.mean()
    # Mean squares of the two-way analysis of variance.
    ms_subjects = k * subject_means.var(ddof=1)
    ms_raters = n * rater_means.var(ddof=1)
    ms_error = (residuals**2).sum() / ((n - 1) * (k - 1))
    icc = (ms_subjects - ms_error) / (
        ms_subjects + (k - 1) * ms_error + k * (ms_raters - ms_error) / n
    )
    if icc > 1 - 1e-12:
        return Interval(1.0, 1.0, 1.0)

    # Satterthwaite's approximation of the degrees of freedom.
    a = k * icc / (n * (1 - icc))
    b = 1 + a * (n - 1)
    denominator = (a * ms_raters) ** 2 / (k - 1) + (b * ms_error) ** 2 / ((n - 1) * (k - 1))
    numerator = (a * ms_raters + b * ms_error) ** 2
    degrees_of_freedom = max(numerator / denominator, 0.1) if denominator else 1
    f_low = stats.f.ppf(0.975, n - 1, degrees_of_freedom)
    f_high = stats.f.ppf(0.975, degrees_of_freedom, n - 1)
    ms_combined = k * ms_raters + (k * n - k - n) * ms_error
    low = n * (ms_subjects - f_low * ms_error) / (f_low * ms_combined + n * ms_subjects)
    high = n * (f_high * ms_subjects - ms_error) / (ms_combined + n * f_high * ms_subjects)
    return Interval(float(icc), float(low), float(high))


def compute_bland_altman(values: ArrayLike, reference_values: ArrayLike) -> Interval | None:
    """Return the bias and the 95% limits of agreement of paired measurements.

    Parameters
    ----------
    values, reference_values
        Shape (n,). The bias is the mean of ``values - reference_values``.

    Returns
    -------
    Interval or None
        None for fewer than two pairs.
    """
    differences = np.asarray(values) - np.asarray(reference_values)
    if len(differences) < 2:
        return None
    bias = float(differences.mean())
    half_width = 1.96 * float(differences.std(ddof=1))
    return Interval(bias, bias - half_width, bias + half_width)


def compute_wilcoxon_p_value(first: ArrayLike, second: ArrayLike) -> float | None:
    """Return the p-value of a one-sided Wilcoxon signed-rank test.

    Parameters
    ----------
    first, second
        Paired values (n,). The alternative hypothesis is that ``first`` is greater.

    Returns
    -------
    float or None
        None if no pair differs.
    """
    differences = np.round(np.asarray(first) - np.asarray(second), 12)
    differences = differences[differences != 0]
    if not len(differences):
        return None
    return float(stats.wilcoxon(differences, alternative="greater").pvalue)
