"""Labels stored as arrays: in memory, as `.npy`, or in SBD's MATLAB files."""

import io
from typing import Any

import numpy as np

from refeval.core.limits import LimitError, check_pixels
from refeval.formats.labels.label import Form, InstancesError, Label, NotLabelsError, UnreadableError
from refeval.formats.packed_sizes import check_mat
from refeval.metrics.pixels import Pixels


def as_indices(values: Any) -> Pixels:
    """A two-dimensional array of integers, from anything that holds one."""
    array = np.asarray(values)
    while array.ndim > 2 and 1 in (array.shape[0], array.shape[-1]):
        array = array[0] if array.shape[0] == 1 else array[..., 0]
    if array.dtype.kind == "f":
        if (fractional := ~(np.abs(array) < np.float64(2**31)) | (array != np.round(array))).any():
            cause = f"it holds scores, such as {array[fractional][0]:.4g}, where labels belong"
            raise NotLabelsError(cause, remedy="Take the argmax over the classes, or apply a threshold, first.")
        array = array.astype(np.int32)
    if array.ndim != 2 or array.dtype.kind not in "biu" or not array.size:
        cause = f"it is an array of {array.dtype} with the shape {array.shape}, not height x width integers"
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
    from scipy.io import loadmat

    check_mat(content)
    try:
        variables = {name: value for name, value in loadmat(io.BytesIO(content)).items() if name[:2] != "__"}
        if "GTcls" in variables:
            # By name: the order of the fields differs between SBD's files.
            return _from_struct(variables["GTcls"].flat[0])
    except (NotLabelsError, LimitError):
        raise
    except Exception as error:  # As above.
        raise UnreadableError(f"it is not a readable MATLAB 5 file ({error})") from error
    if "GTinst" in variables:
        raise InstancesError("it holds instances (GTinst), not classes", remedy="Use SBD's cls folder, not inst.")
    if len(variables) != 1:
        raise UnreadableError("it holds neither SBD's GTcls nor a single array")
    return Label(_within_limit(*variables.values()), Form.array)


def _from_struct(struct: Any) -> Label:
    indices = np.ascontiguousarray(_within_limit(struct["Segmentation"]))
    boundaries = np.zeros(indices.shape, dtype=bool)
    for matrix in struct["Boundaries"].flat if "Boundaries" in struct.dtype.names else ():
        if matrix.size:  # For a sparse matrix, the number of entries.
            if matrix.shape != indices.shape:
                raise ValueError("its Boundaries differ in size from its Segmentation")
            boundaries[matrix.nonzero()] = True
    return Label(indices, Form.array, boundaries)
