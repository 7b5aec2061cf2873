"""Noticing that a source is no longer the picture that was registered."""

from collections.abc import Iterable

from itk_pgreg.errors import InputError
from itk_pgreg.study import batch
from itk_pgreg.study.sources import Source
from itk_pgreg.study.study import Study


def is_picture_of(study: Study, name: str, opened: batch.Opened) -> bool:
    return opened.is_picture(study.images.by_name[name].content, study.images.digest(name))


def refuse_replaced(study: Study, names: Iterable[str]) -> None:
    """A source that is gone, or was an object, passes: nothing new can have been drawn on it."""
    for name in names:
        location = study.locations.images.get(name)
        if location and location.exists and not location.is_untouched:
            opened = batch.open_source(Source(name, "", location.paths), None)
            if isinstance(opened, batch.Opened) and not is_picture_of(study, name, opened):
                raise InputError(
                    f"{location.files[0]}: is not the picture that was registered as {name}. "
                    "Put that one back, or run pgreg add --rebuild to take in the new one"
                )
