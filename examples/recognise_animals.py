"""Build a gallery of generated animals, save it, add to it, and look up three photographs."""

import tempfile
from pathlib import Path

import numpy as np

import itk_pgreg
from itk_pgreg.datasets.animals import animal

rng = np.random.default_rng(0)
gallery = itk_pgreg.Gallery({f"animal {k}": animal(k, rng)[0] for k in range(10)})

with tempfile.TemporaryDirectory() as folder:
    gallery.save(Path(folder, "gallery.npz"))
    gallery = itk_pgreg.Gallery.load(Path(folder, "gallery.npz"))
gallery.add({"animal 10": animal(10, rng)[0]})

for answer in gallery.match({f"a photograph of animal {k}": animal(k, rng)[0] for k in (3, 10, 99)}).answers:
    best = answer.candidates[0]
    print(f"{answer.query}: {'probably new' if answer.probably_new else best.image} (score {best.score:.1f})")
