"""Units of length in image headers, and spacings that are only a printer's dots per inch."""

import math
import re

import numpy as np

INCH = 25.4
_LENGTHS = {
    "m": 1e3,
    "c(enti)?m": 10.0,
    "m(illi)?m": 1.0,
    r"(u|μ|\\u00b5|\\u03bc|micro)m|microns?": 1e-3,  # ImageJ spells out the code of the micro sign
    "n(ano)?m": 1e-6,
    "in|inch|inches": INCH,
}
_COMMON_DPI = np.array(
    [1, 72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 360, 400, 480, 600, 720, 800, 1200, 2400, 4800]
    + [2.54 * 118, 2.54 * 236]  # 300 and 600, as whole dots per centimetre
)


def millimetres_in(unit: str) -> float:
    """NaN for a unit that is no known length."""
    short = re.sub("(metre|meter)s?$", "m", unit.strip().casefold())
    return next((length for pattern, length in _LENGTHS.items() if re.fullmatch(pattern, short)), math.nan)


def comes_from_dpi(spacing_mm: np.ndarray) -> bool:
    """Whether each step is a common dpi, to the five digits that a PNG keeps, or exactly any other whole dpi.

    A round step is no sign of the second kind: 0.1 mm is 254 dpi.
    """
    dpi = INCH / spacing_mm
    common = np.isclose(dpi[:, None], _COMMON_DPI, rtol=1e-4, atol=0).any(1)
    whole = np.isclose(dpi, dpi.round(), rtol=2e-7, atol=0) & (dpi < 10_000)
    return bool((common | (whole & ~np.isclose(spacing_mm, spacing_mm.round(6), rtol=2e-7, atol=0))).all())
