"""Build a gallery of generated animals, save it, add to it, and look up three photographs. Then sort a pile."""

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
    print(
        f"{answer.query}: {'probably new' if answer.probably_new else best.image} (probability {best.probability:.2f})"
    )

caught = {"May": (0, 1, 2), "June": (1, 3), "July": (0, 1, 3)}
pile = {f"{month}/{n}": animal(k, rng)[0] for month, seen in caught.items() for n, k in enumerate(seen)}
found = itk_pgreg.group(pile, occasions="folders")
for individual, history in found.history().items():
    print(f"individual {individual}:", dict(zip(found.occasions, history)))
