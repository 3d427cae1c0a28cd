"""Division where a zero denominator is ordinary."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.column import Floats


def ratio(numerator: NDArray[Any], denominator: NDArray[Any], undefined: float = np.nan) -> Floats:
    result = np.full(np.broadcast(numerator, denominator).shape, undefined)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result
