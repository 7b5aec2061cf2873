"""Groupwise image registration from parts and geometry.

Names are imported on first use, so that ``import itk_pgreg`` and ``pgreg --help`` are instant.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Aborted": "core.errors",
    "Atlas": "api.atlas",
    "AtlasResampleImageFilter": "api.itk_filter",
    "Gallery": "api.match",
    "GroupwiseRegistrationMethod": "api.itk_method",
    "InputError": "core.errors",
    "Settings": "core.settings",
    "align": "api.align",
    "convert": "api.convert",
    "evaluate": "api.evaluate",
    "load": "api.atlas",
    "match": "api.match",
    "read_image": "api.sources",
    "register": "api.register",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
