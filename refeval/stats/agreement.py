"""How well two lists of ratings agree."""

import numpy as np

from refeval.core.columns import Floats


def correlations(first: Floats, second: Floats) -> dict[str, float]:
    """NaN where either list is constant. Kendall's is tau-b."""
    from scipy import stats

    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return dict.fromkeys(("Pearson", "Spearman", "Kendall"), np.nan)
    return {
        "Pearson": float(np.corrcoef(first, second)[0, 1]),
        "Spearman": float(np.corrcoef(stats.rankdata(first), stats.rankdata(second))[0, 1]),
        "Kendall": float(
            stats.kendalltau(
                first, second, method="asymptotic" if len(first) > 2 else "exact"
            ).statistic
        ),
    }


def on_one_scale(first: Floats, second: Floats) -> dict[str, float]:
    """For whole numbers. Kappa has quadratic weights."""
    by_chance = first.var() + second.var() + (first.mean() - second.mean()) ** 2
    return {
        "exact": float((first == second).mean()),
        "within_one": float((np.abs(first - second) <= 1).mean()),
        "kappa": float(1 - ((first - second) ** 2).mean() / by_chance) if by_chance else np.nan,
    }
