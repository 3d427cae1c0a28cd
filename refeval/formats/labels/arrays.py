"""Labels stored as arrays: in memory, as `.npy`, or in SBD's MATLAB files."""

import io
from typing import Any

import numpy as np

from refeval.core.limits import check_pixels
from refeval.formats.labels.label import Form, InstancesError, Label, NotLabelsError, UnreadableError
from refeval.formats.labels.matlab import Sparse, read_variables
from refeval.metrics.pixels import Pixels


def as_indices(values: Any) -> Pixels:
    """A two-dimensional array of integers, from anything that holds one."""
    array = np.asarray(values)
    while array.ndim > 2 and 1 in (array.shape[0], array.shape[-1]):
        array = array[0] if array.shape[0] == 1 else array[..., 0]
    kind = array.dtype
    if array.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            fractional = ~(np.abs(array) < np.float64(2**31)) | (array != np.round(array))
        if fractional.any():
            cause = f"it holds scores, such as {array[fractional][0]:.4g}, where labels belong"
            raise NotLabelsError(cause, remedy="Take the argmax over the classes, or apply a threshold, first.")
        array = array.astype(np.int32)
    if array.ndim != 2 or array.dtype.kind not in "biu" or not array.size:
        cause = f"it is an array of {kind} with the shape {array.shape}, not height x width integers"
        raise NotLabelsError(cause, remedy="Give one class index for each pixel; take the argmax of scores first.")
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def _within_limit(values: Any) -> Pixels:
    indices = as_indices(values)
    check_pixels(*indices.shape[::-1])
    return indices


def read_npy(content: bytes) -> Label:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # Its header parser raises many kinds.
        raise UnreadableError(f"it is not a readable NumPy array ({error})") from error
    return Label(_within_limit(array), Form.array)


def read_mat(content: bytes) -> Label:
    try:
        variables = read_variables(content)
        if isinstance(classes := variables.get("GTcls"), dict):
            return _from_sbd(classes)
    except (ValueError, LookupError, ArithmeticError) as error:
        raise UnreadableError(f"it is not a readable MATLAB 5 file ({error})") from error
    if "GTinst" in variables:
        raise InstancesError("it holds instances (GTinst), not classes", remedy="Use SBD's cls folder, not inst.")
    if [type(value) for value in variables.values()] != [np.ndarray]:
        raise UnreadableError("it holds neither SBD's GTcls nor a single array")
    return Label(_within_limit(*variables.values()), Form.array)


def _from_sbd(fields: dict[str, Any]) -> Label:
    if not isinstance(classes := fields.get("Segmentation"), np.ndarray):
        raise ValueError("its GTcls has no Segmentation")
    indices = np.ascontiguousarray(_within_limit(classes))
    boundaries, cell = np.zeros(indices.shape, dtype=bool), fields.get("Boundaries")
    for matrix in cell if isinstance(cell, list) else [cell]:
        if isinstance(matrix, np.ndarray) and matrix.ndim == 2:
            matrix = Sparse(matrix.shape, *matrix.nonzero())
        if isinstance(matrix, Sparse) and len(matrix.rows):
            if matrix.shape != indices.shape:
                raise ValueError("its Boundaries differ in size from its Segmentation")
            boundaries[matrix.rows, matrix.columns] = True
    return Label(indices, Form.array, boundaries)
