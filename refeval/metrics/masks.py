"""Binary masks as runs, which can be compared without making their pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.column import Flags
from refeval.metrics.runs import runs


@dataclass(frozen=True)
class Mask:
    shape: tuple[int, int]
    """Height and width."""
    edges: NDArray[np.int64]
    """Where the object starts, ends, starts and so on, counted down the columns as COCO does."""

    @classmethod
    def of_pixels(cls, pixels: Flags) -> "Mask":
        flat = pixels.ravel(order="F")
        starts, _ = runs(flat)
        edges = np.append(starts[0 if flat[0] else 1 :], [len(flat)] * int(flat[-1]))
        return cls((pixels.shape[0], pixels.shape[1]), edges.astype(np.int64))

    @classmethod
    def of_lengths(cls, shape: tuple[int, int], lengths: NDArray[Any]) -> "Mask":
        """From the lengths of background, object, background and so on."""
        return cls(shape, np.cumsum(lengths, dtype=np.int64)[: len(lengths) // 2 * 2])

    @classmethod
    def union(cls, parts: Sequence["Mask"]) -> "Mask":
        if len(parts) == 1:
            return parts[0]
        starts, ends = (np.sort(np.concatenate([part.edges[side::2] for part in parts])) for side in (0, 1))
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        inner = np.column_stack([ends[gaps], starts[gaps + 1]]).ravel()
        return cls(parts[0].shape, np.concatenate([starts[:1], inner, ends[-1:]]))

    @property
    def area(self) -> int:
        return int((self.edges[1::2] - self.edges[::2]).sum())

    def pixels(self) -> Flags:
        height, width = self.shape
        lengths = np.diff(self.edges, prepend=0, append=height * width)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T

    def overlap(self, other: "Mask") -> int:
        if not len(other.edges):
            return 0
        lengths = np.diff(other.edges, prepend=other.edges[0])
        lengths[::2] = 0
        covered_before = np.interp(self.edges, other.edges, np.cumsum(lengths))
        return round(float((covered_before[1::2] - covered_before[::2]).sum()))
