"""A result as some list of changes leaves it: its rows, its landmarks and its label maps."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import SimpleITK as sitk

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.grids import resample
from itk_pgreg.io.raster import Geometry
from itk_pgreg.landmarks.agreement import Votes, combine, disagreeing, left_out
from itk_pgreg.landmarks.editions import Edition
from itk_pgreg.landmarks.hand_work import Change, HandWork
from itk_pgreg.landmarks.label_maps import LabelMap
from itk_pgreg.landmarks.label_votes import vote
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.landmarks.transfer import USUAL, AtlasPoints, Finding, Transferred, fit_errors, transfer
from itk_pgreg.model.fit import Fit
from itk_pgreg.study.images import FittedImages
from itk_pgreg.study.rows import USABLE, ImageRow
from itk_pgreg.study.schema import Published
from itk_pgreg.study.store import atlas_geometry
from itk_pgreg.study.taught import Taught
from itk_pgreg.teaching.learning import Example
from itk_pgreg.teaching.outlines import settled
from itk_pgreg.transforms.mapping import Mapping
from itk_pgreg.transforms.warp import Warp

MANY_GOOD = 8
"""Until so many `ok` images are wholly marked, the marks of a doubtful one count as corrections."""
ON_ATLAS = 0.002
"""The expected error of a mark on the atlas, as a share of its side. It has no fit to be wrong about."""


@dataclass(frozen=True)
class MarkReport:
    """What a call that takes hand work found.

    Attributes
    ----------
    marked : the images whose marks were used.
    leave_one_out : with several, the mean error of each when only the others are used, in `unit`.
    disagreeing : the landmarks of each marked image that its fit carries far from where the others agree.
    unknown : image names in the file that are not in this result.
    unused : marked images that failed. Their marks are kept, but not passed on.
    change : the number of the change that the call made, if it made one.
    conflicts : a sentence for each piece of hand work that a new one replaced unawares.
    notes : a sentence for whatever else the person should know.
    """

    marked: list[str] = field(default_factory=list)
    leave_one_out: dict[str, float] = field(default_factory=dict)
    unit: str = "pixels"
    disagreeing: dict[str, list[str]] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    change: int | None = None
    conflicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def common_unit(geometries: Sequence[Geometry]) -> str:
    return "mm" if all(geometry.calibration != "none" for geometry in geometries) else "pixels"


class Marked:
    """Everything here follows from the arguments, and is worked out when it is first asked for."""

    def __init__(
        self, images: FittedImages, changes: Sequence[Change], published: Published, painted: Callable[[str], LabelMap]
    ) -> None:
        """`painted` gives a label map by its digest."""
        self.images, self.changes, self.published, self._painted = images, tuple(changes), published, painted
        self.model = images.model

    def with_change(self, change: Change | None) -> Marked:
        return Marked(self.images, (*self.changes, change), self.published, self._painted) if change else self

    def as_published(self) -> Marked:
        """Without the changes and the images that have come since its files were written."""
        images = FittedImages(self.model, self.images.rows[: self.published.images], self.images.store)
        return Marked(images, self.changes[: self.published.after], self.published, self._painted)

    def with_taught(self, taught: Taught) -> Marked:
        other = Marked(self.images, self.changes, replace(self.published, taught=taught), self._painted)
        known = ("work", "points", "_voters", "_curves", "_votes")  # these do not depend on it
        vars(other).update({name: value for name, value in vars(self).items() if name in known})
        return other

    @property
    def taught(self) -> Taught:
        """As it was last worked out, which may be before the last changes."""
        return self.published.taught

    def fit(self, name: str) -> Fit:
        """An image's fit through its marks if it has one, or else its first."""
        return refit.fit if (refit := self.taught.refitted.get(name)) else self.images.fit(name)

    @cached_property
    def work(self) -> HandWork:
        return HandWork.after(self.changes, self.images.name_of)

    # Rows

    @cached_property
    def rows(self) -> list[ImageRow]:
        """With the refits, calibrations and exclusions that follow from hand work, and in a new marking order."""
        rows, last = [self._amended(row) for row in self.images.rows], set(self.taught.marked)
        if not last and not self.taught.refits:
            return rows
        first = {name: k for k, name in enumerate(self.taught.order)}
        usable = [row for row in rows if row.status in USABLE]
        usable.sort(
            key=lambda row: (row.image in last, first.get(row.image, len(first)), row.marking_order or len(rows))
        )
        order = {row.image: k for k, row in enumerate(usable, 1)}
        return [replace(row, marking_order=order.get(row.image)) for row in rows]

    def _amended(self, row: ImageRow) -> ImageRow:
        row = refit.row if (refit := self.taught.refitted.get(row.image)) else row
        if row.geometry and row.image in self.work.scales:
            geometry = row.geometry.scaled(self.work.scales[row.image])
            old, new = (affine.side_of(np.nan_to_num(each.spacing_mm, nan=1)) for each in (row.geometry, geometry))
            row = replace(row, geometry=geometry, centroid_size=row.centroid_size * new / old)
        if row.image in self.work.excluded:
            row = replace(row, status="skipped", reason="excluded by hand", marking_order=None)
        return row

    @cached_property
    def by_name(self) -> dict[str, ImageRow]:
        return {row.image: row for row in self.rows}

    @cached_property
    def fitted(self) -> list[ImageRow]:
        """The rows of the images that have transforms and are not excluded."""
        return [row for row in self.rows if row.geometry and row.image not in self.work.excluded]

    @cached_property
    def geometries(self) -> dict[str, Geometry]:
        """The grid of each image that has transforms, and of the atlas."""
        return {**{row.image: row.geometry for row in self.rows if row.geometry}, ATLAS: atlas_geometry(self.model)}

    def warnings(self, info: dict[str, Any]) -> list[str]:
        """What is wrong with the set as a whole. The manifest's `info` names an atlas if it was only labelled."""
        failed, notes = sum(row.status == "failed" for row in self.fitted), []
        if self.model.statistics.weak:
            notes.append("The set as a whole has not registered well: the images share little structure.")
        if kinds := Counter(row.kind_found for row in self.fitted if row.kind_found):
            counts = ", ".join(f"{count} of kind {kind}" for kind, count in sorted(kinds.items()))
            notes.append(f"The set holds several kinds of object or view: {counts}. The atlas is of kind 1.")
        elif failed > max(2, 0.15 * len(self.fitted)) and "atlas" not in info:
            notes.append(
                f"{failed} of {len(self.fitted)} images do not match the rest: the set may hold two kinds of object."
            )
        if "lacked" in info:
            notes.append(f"A network would probably register this set better, but {info['lacked']}.")
        return notes

    def has_failed(self, name: str) -> bool:
        """Whether its first fit did. Such an image has no say in the atlas, even if its marks have brought it back."""
        return name != ATLAS and self.images.by_name[name].status == "failed"

    def is_lost(self, name: str) -> bool:
        return self.has_failed(name) and name not in self.taught.refitted

    def to_frame(self, name: str, points: np.ndarray) -> np.ndarray:
        return points if name == ATLAS else Mapping(self.images.fit(name).warp).to_frame(points)

    # Landmarks

    @cached_property
    def points(self) -> AtlasPoints | None:
        """The landmarks in the frame."""
        if (self.published.after, self.published.images) == (len(self.changes), len(self.rows)):
            return self.published.points
        if not self._curves:
            return None
        centre, errors = combine(self._votes.counted(), self._votes.errors)
        return AtlasPoints(tuple(self._curves), tuple(self._curves.values()), centre, errors)

    @property
    def landmark_names(self) -> list[str]:
        """Those of `points`, and those that are only called absent or lie on images that failed."""
        return list(
            dict.fromkeys([*(self.points.names if self.points else ()), *(name for _, name in self.work.points)])
        )

    @cached_property
    def _voters(self) -> dict[str, list[str]]:
        """The landmarks that each marked image has a say in. An excluded one only stands in where no other does."""
        held = [key for key, entry in self.work.points.items() if entry.place and not self.has_failed(key[0])]
        covered = {landmark for image, landmark in held if image not in self.work.excluded}
        voters: dict[str, list[str]] = {}
        for image, landmark in sorted(held, key=self.work.since.__getitem__):
            if image not in self.work.excluded or landmark not in covered:
                voters.setdefault(image, []).append(landmark)
        return voters

    @cached_property
    def _curves(self) -> dict[str, str]:
        """Each landmark's curve, in their order."""
        inherited, held = self.published.inherited, {name for names in self._voters.values() for name in names}
        curves = dict(zip(inherited.names, inherited.curves)) if inherited else {}
        return curves | {
            name: curve or curves.get(name, "")
            for name, curve in self.work.landmarks.items()
            if name in {*held, *curves}
        }

    @cached_property
    def _votes(self) -> Votes:
        """The inherited landmarks, which may be none, and then the `_voters`."""
        names, frame = list(self._curves), self.model.frame
        shape = 1 + len(self._voters), len(names)
        places, errors, since = np.full((*shape, len(frame)), np.nan), np.ones(shape), np.zeros(shape)
        accepted, sound, whole = np.zeros(shape, bool), np.ones(shape, bool), np.ones(shape[0], bool)
        if inherited := self.published.inherited:
            places[0, : len(inherited.names)], errors[0, : len(inherited.names)] = inherited.points, inherited.errors
        for k, (image, held) in enumerate(self._voters.items(), 1):
            own, states = self.own(image, names)
            own[~np.isin(names, held)] = np.nan
            places[k], errors[k], accepted[k] = (
                self.to_frame(image, own),
                ON_ATLAS * affine.side_of(frame),
                states == "accepted",
            )
            since[k] = [self.work.since.get((image, name), 0) for name in names]
            if image != ATLAS:
                errors[k], relative = fit_errors(self.model, self.images.fit(image), places[k])
                sound[k], whole[k] = relative >= USUAL, (states == "placed").sum() >= max(3, len(names) / 2)
        good = np.array([False, *(name != ATLAS and self.images.by_name[name].status == "ok" for name in self._voters)])
        if 0 < (whole & good).sum() < MANY_GOOD:
            whole &= good | np.array([True, *(name == ATLAS for name in self._voters)])
        return Votes(places, errors, since, accepted, sound, whole)

    def own(self, image: str, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """An image's points by hand ``(n, D)``, and the state of each."""
        entries, dimension = [self.work.points.get((image, name)) for name in names], len(self.model.frame)
        points = [entry.indices(dimension) if entry else np.full(dimension, np.nan) for entry in entries]
        return np.array(points), np.array([entry.state if entry else "automatic" for entry in entries])

    def examples(self) -> list[Example]:
        """The marked images that teach, those that are wholly marked first."""
        names, votes = list(self._curves), self._votes
        others, examples = left_out(votes.counted(), votes.errors), []
        for k, image in enumerate(self._voters, 1):
            placed = np.isfinite(votes.places[k, :, :1]) & ~votes.accepted[k, :, None]
            if image != ATLAS and placed.any():
                marks = np.where(placed, self.own(image, names)[0], np.nan)
                examples.append(Example(image, self.images.fit(image), marks, others[k], bool(votes.whole[k])))
        return sorted(examples, key=lambda example: not example.whole)

    def report(self) -> MarkReport:
        """How well the marked images agree. Corrections are left out: they were chosen for being far off."""
        unused = sorted({image for (image, _), e in self.work.points.items() if e.place and self.is_lost(image)})
        images = [image for image in self._voters if image != ATLAS]
        unit = common_unit([self.geometries[image] for image in images]) if images else "pixels"
        report = MarkReport(list(self._voters), unit=unit, unused=unused, notes=self.taught.notes)
        if not images:
            return report
        names, votes, places = list(self._curves), self._votes, self._votes.counted()
        others = left_out(places, votes.errors)
        far = disagreeing(places, votes.errors, others, affine.side_of(self.model.frame)) & votes.sound
        for k, image in enumerate(self._voters, 1):
            if image != ATLAS:
                gaps = Mapping(self.images.fit(image).warp).to_image(others[k]) - self.own(image, names)[0]
                misses = np.linalg.norm(gaps * (self.geometries[image].spacing_mm if unit == "mm" else 1), axis=1)
                if (counted := np.isfinite(misses) & np.isfinite(places[k, :, 0])).any():
                    report.leave_one_out[image] = float(misses[counted].mean())
                if far[k].any():
                    report.disagreeing[image] = [name for name, flag in zip(names, far[k]) if flag]
        return report

    def transferred(self, rows: Sequence[ImageRow]) -> Iterator[tuple[ImageRow, Transferred]]:
        """The landmarks of each of these images, in NumPy's axis order. There must be some."""
        assert self.points
        for row in rows:
            own, fit = self.own(row.image, self.points.names), self.fit(row.image)
            shape, finding = self.geometries[row.image].shape, self._finding(row.image, self.points.names)
            yield row, transfer(self.model, fit, shape, self.points, *own, finding)

    def _finding(self, image: str, names: tuple[str, ...]) -> Finding | None:
        """For these landmarks, of which the last lesson may lack some."""
        findings = self.taught.landmarks
        if not findings or not (found := findings.by_image.get(image)):
            return None
        if findings.lesson.atlas.names == names:
            return found
        columns = {name: k for k, name in enumerate(findings.lesson.atlas.names)}
        kept = [columns.get(name, -1) for name in names]
        offsets = np.r_[found.offsets, 0 * found.offsets[:1]]
        return Finding(offsets[kept], np.r_[found.errors, np.nan][kept], np.r_[found.causes, 0][kept])

    def edition(self, found: Sequence[tuple[ImageRow, Transferred]]) -> Edition:
        """The record of handing out what was `found`."""
        assert self.points
        names, shape = tuple(row.image for row, _ in found), (len(found), len(self.points.names))
        return Edition(
            len(self.changes),
            names,
            tuple(map(self.images.content, names)),
            self.points.names,
            np.array([each.points for _, each in found], np.float32).reshape(*shape, len(self.model.frame)),
            np.array([each.sources for _, each in found]).reshape(shape) != "transferred",
            np.array([self.geometries[name].spacing_mm for name in names]),
        )

    # Label maps

    def painted(self, name: str) -> LabelMap | None:
        """The map that a person drew on an image, or on the atlas."""
        return self._painted(self.work.maps[name]) if name in self.work.maps else None

    @property
    def map_voters(self) -> list[str]:
        usable = [name for name in self.work.maps if not self.has_failed(name)]
        return [name for name in usable if name not in self.work.excluded] or usable

    @cached_property
    def atlas_map(self) -> LabelMap | None:
        """The vote of the painted maps, or else the inherited one."""
        frame, names = self.model.frame, self.map_voters
        if not names:
            return self._painted(self.published.inherited_map) if self.published.inherited_map else None

        def voter(name: str) -> tuple[LabelMap, Warp, float]:
            if name == ATLAS:
                return self._painted(self.work.maps[name]), Warp.from_affine(np.eye(len(frame) + 1), frame, 64), 1.0
            fit = self.fit(name)
            return self._painted(self.work.maps[name]), fit.warp, fit.agreement

        return vote(map(voter, names), frame)

    @property
    def with_maps(self) -> list[str]:
        """The images that have a label map."""
        return [row.image for row in self.rows if row.status in USABLE] if self.atlas_map else []

    def label_map(self, name: str) -> LabelMap:
        """An image's own map, or else the atlas's on its grid."""
        if self.atlas_map is None:
            raise InputError("there are no label maps yet")
        if self.is_lost(name):
            raise InputError(f"{name} did not register, so it has no label map")
        if name == ATLAS:
            return self.atlas_map
        return self.painted(name) or self.from_atlas(self.atlas_map, name, self._to_outlines(name))

    def _to_outlines(self, name: str) -> Warp:
        warp, outlines = self.fit(name).warp, self.taught.outlines
        found = outlines and outlines.by_image.get(name)
        return settled(warp, outlines.lesson.atlas.points, found.offsets) if outlines and found else warp

    def from_atlas(self, label_map: LabelMap, name: str, warp: Warp | None = None) -> LabelMap:
        geometry, here = self.geometries[name], self.geometries[ATLAS].to_file
        transform = Mapping(warp or self.images.fit(name).warp).inverse_transform(
            self.model.pixel_size, geometry.to_file
        )
        layers = (
            resample(each[None], here, transform, geometry.shape, geometry.to_file, True) for each in label_map.layers
        )
        return replace(label_map, layers=np.array([sitk.GetArrayFromImage(layer) for layer in layers]))
