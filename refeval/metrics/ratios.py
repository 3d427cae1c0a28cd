"""Division where a zero denominator is ordinary."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.column import Floats


def ratio(numerator: NDArray[Any], denominator: NDArray[Any], undefined: float = np.nan) -> Floats:
    result = np.full(np.broadcast(numerator, denominator).shape, undefined)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result


def mean_of_defined(values: Floats) -> Floats:
    """The mean along the first axis, without the NaNs. NaN where there is nothing else."""
    defined = ~np.isnan(values)
    return ratio(np.where(defined, values, 0).sum(axis=0), defined.sum(axis=0))
