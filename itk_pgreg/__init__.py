"""Groupwise image registration from parts and geometry.

The imports are lazy, so that ``import itk_pgreg`` and ``pgreg --help`` are instant.
"""

lazy from itk_pgreg.api.align import align
lazy from itk_pgreg.api.atlas import Atlas, load
lazy from itk_pgreg.api.convert import convert
lazy from itk_pgreg.api.evaluate import evaluate
lazy from itk_pgreg.api.group import group
lazy from itk_pgreg.api.itk_filter import AtlasResampleImageFilter
lazy from itk_pgreg.api.itk_method import GroupwiseRegistrationMethod
lazy from itk_pgreg.api.match import Gallery, match
lazy from itk_pgreg.api.read_image import read_image
lazy from itk_pgreg.api.register import register
lazy from itk_pgreg.errors import Aborted, InputError
lazy from itk_pgreg.settings import Settings

__version__ = "0.1.0"
__all__ = [
    "Aborted",
    "Atlas",
    "AtlasResampleImageFilter",
    "Gallery",
    "GroupwiseRegistrationMethod",
    "InputError",
    "Settings",
    "align",
    "convert",
    "evaluate",
    "group",
    "load",
    "match",
    "read_image",
    "register",
]
