"""Lengths and angles between landmarks, with their expected errors."""

import numpy as np


def length_or_angle(points: np.ndarray, errors: np.ndarray) -> tuple[float, float]:
    """The distance between two `points`, or the degrees at the middle one of three; and what their `errors` make of it.

    Of a point's error, only the part along one direction counts.
    """
    arms, share = np.delete(points, 1, 0) - points[1], 1 / np.sqrt(points.shape[1])
    lengths = np.linalg.norm(arms, axis=1)
    if len(points) == 2:
        return float(lengths[0]), float(share * np.linalg.norm(errors))
    lengths = np.where(lengths > 0, lengths, np.nan)
    angle = np.arccos(np.clip(arms[0] @ arms[1] / lengths.prod(), -1, 1))
    error = share * np.linalg.norm(np.hypot(errors[::2], errors[1]) / lengths)
    return float(np.degrees(angle)), float(np.degrees(error))
