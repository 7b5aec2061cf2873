"""The inputs of a result as they were fitted, by name and by content."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from itk_pgreg.errors import InputError
from itk_pgreg.io.scan import NameIndex
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.study.store import Store


class FittedImages:
    """A model, a row for each input, and the fits of those that have one."""

    def __init__(self, model: Model, rows: Sequence[ImageRow], store: Store) -> None:
        self.model, self.rows, self.store = model, list(rows), store
        self.by_name = {row.image: row for row in rows}
        self._digests: dict[str, str] = {}

    @cached_property
    def _index(self) -> tuple[dict[str, str], NameIndex]:
        return {row.id: row.image for row in self.rows}, NameIndex(list(self.by_name))

    def find(self, wanted: str) -> str | None:
        """The name that `wanted` is the id or a unique ending of, or that ends the path `wanted`."""
        ids, index = self._index
        return wanted if wanted in self.by_name else ids.get(wanted) or index.find(wanted)

    def fit(self, name: str) -> Fit:
        row = self.by_name[name]
        if not row.geometry:
            raise InputError(f"{row.image} was not fitted: {row.reason}")
        return self.store.get(row.id).fit

    def digest(self, name: str) -> str:
        """The hash of an image's working copy. It stands for the content where a result is too old to have that."""
        if name not in self._digests:
            self._digests[name] = self.by_name[name].digest or self.fit(name).digest
        return self._digests[name]

    def content(self, name: str) -> str:
        """What hand work on an image, or on the atlas, belongs to."""
        return self._atlas_content if name == ATLAS else self.by_name[name].content or self.digest(name)

    @cached_property
    def _atlas_content(self) -> str:
        return hashlib.sha256(self.model.pose.drawing.tobytes() + self.model.modes.tobytes()).hexdigest()[:32]

    @cached_property
    def by_content(self) -> dict[str, list[str]]:
        """The names of the images that have each content or working copy."""
        found = defaultdict(list)
        for name in (row.image for row in self.rows if row.geometry):
            for key in {self.content(name), self.digest(name)}:
                found[key].append(name)
        return dict(found)

    def name_of(self, content: str, former: str) -> str | None:
        """The present name of a picture. Of several copies, it is the one that still has its `former` name."""
        if former == ATLAS:
            return ATLAS if content == self._atlas_content else None
        row = self.by_name.get(former)
        if row and row.geometry and (content in (row.content, "") or content == self.digest(former)):
            return former
        return next(iter(self.by_content.get(content, ())), None)
