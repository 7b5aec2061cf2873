"""Run in the package's Python: saves five generated hands, and their joints, to a file."""

import sys

import numpy as np

from itk_pgreg.datasets.hands import phantom

file, size, dimension = sys.argv[1:]
rng = np.random.default_rng(1)
hands = [phantom(rng, int(size), int(dimension), spread=0.4) for _ in range(5)]
np.savez(file, pixels=[hand.pixels for hand in hands], joints=[hand.joints for hand in hands])
