"""The nearest spot codes in a large gallery, from an inverted file (Sivic and Zisserman, 2003)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import int32
from scipy.cluster.vq import kmeans

from itk_pgreg.compute.jit import kernel

VISITS = 4096
"""About this many codes are compared with each code of a query, however large the gallery."""
SETTLED = 0.004
"""The k-means ends when a step brings the codes nearer to their centres by less than this share of their length."""


@kernel
def _scan(
    queries: np.ndarray, askers: np.ndarray, cells: np.ndarray, codes: np.ndarray, starts: np.ndarray,
    owners: np.ndarray, allowed: np.ndarray, products: np.ndarray, found: np.ndarray, columns: tuple,
) -> None:  # fmt: skip
    """Keep each query's largest products, in falling order, over the cells that it asks for and the `allowed` owners.

    `columns` is as long as a code. A tuple's length is known when compiling, so the product's loop is unrolled.
    """
    last = products.shape[1] - 1
    for visit in range(len(askers)):
        asker = askers[visit]
        query, best, members = queries[asker], products[asker], found[asker]
        for member in range(starts[cells[visit]], starts[cells[visit] + 1]):
            code, product = codes[member], int32(0)
            for i in range(len(columns)):
                product = int32(product + int32(query[i]) * int32(code[i]))
            if product > best[last] and allowed[owners[member]]:
                place = last
                while place > 0 and best[place - 1] < product:
                    best[place], members[place] = best[place - 1], members[place - 1]
                    place -= 1
                best[place], members[place] = product, member


def _nearest_centre(codes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    blocks = np.array_split(codes, 1 + len(codes) // 1024)
    return np.concatenate([(block.astype(np.float32) @ centres.T).argmax(1) for block in blocks]).astype(np.int32)


def _cell_count(codes: int) -> int:
    return max(1, round(np.sqrt(codes)))


@dataclass(frozen=True)
class Cells:
    """Unit `centres` ``(cells, code length)``, and the cell of each code."""

    centres: np.ndarray
    of_code: np.ndarray

    @classmethod
    def learn(cls, codes: np.ndarray) -> Cells:
        """K-means on a sample. The centres are brought to unit length, so that a product ranks them."""
        count = _cell_count(len(codes))
        examples = codes[np.random.default_rng(0).permutation(len(codes))[: 40 * count]].astype(np.float32)
        centres = kmeans(examples, examples[:count], thresh=SETTLED * np.linalg.norm(examples[0]))[0]
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        return cls(centres, _nearest_centre(codes, centres))

    def extended(self, codes: np.ndarray) -> Cells:
        """For `codes` that begin with the present ones. The centres stay until they are far too few."""
        if _cell_count(len(codes)) > 1.5 * len(self.centres):
            return Cells.learn(codes)
        return Cells(self.centres, np.r_[self.of_code, _nearest_centre(codes[len(self.of_code) :], self.centres)])


@dataclass(frozen=True)
class InvertedFile:
    """Codes of the length `scale`, and the image that owns each, searched cell by cell."""

    codes: np.ndarray
    owners: np.ndarray
    cells: Cells
    scale: float

    @cached_property
    def _by_cell(self) -> tuple[np.ndarray, ...]:
        order = np.argsort(self.cells.of_code, kind="stable")
        starts = np.searchsorted(self.cells.of_code[order], range(len(self.cells.centres) + 1))
        return order, self.codes[order], self.owners[order], starts

    def search(self, queries: np.ndarray, count: int, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `count` nearest codes of `allowed` owners and their cosines, best first. A cosine of 0 is no code."""
        order, codes, owners, starts = self._by_cell
        centres = self.cells.centres
        probes = min(len(centres), max(4, round(VISITS * len(centres) / len(codes))))
        cells = np.argpartition(queries.astype(np.float32) @ -centres.T, probes - 1, 1)[:, :probes].ravel()
        visits = np.argsort(cells, kind="stable")  # a cell is then read from memory once
        products, found = np.zeros((len(queries), count), np.int32), np.zeros((len(queries), count), np.int64)
        columns = (0,) * codes.shape[1]
        _scan(queries, visits // probes, cells[visits], codes, starts, owners, allowed, products, found, columns)
        return order[found], products / self.scale**2
