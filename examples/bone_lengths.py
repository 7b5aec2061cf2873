"""From a DICOM archive to a table of bone lengths in mm.

    python bone_lengths.py ARCHIVE MARKS BONES OUTPUT

MARKS holds landmarks on one or more of the radiographs, and BONES is a table ``name,from,to`` of the landmarks at
the ends of each bone. Without arguments, it runs on a generated archive.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pydicom

import itk_pgreg
from itk_pgreg.datasets.hands import phantom
from itk_pgreg.io.tables import write_table


def bone_lengths(archive: Path, marks: Path, bones: Path, output: Path) -> Path:
    """Write a result folder and, in it, a table with a row for each radiograph."""
    atlas = itk_pgreg.register(archive, output=output, landmarks=marks)
    for warning in atlas.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    table = {row.image: {"image": row.image, "status": row.status, "reason": row.reason} for row in atlas.rows}
    measured = atlas.measure(bones)
    for length in measured:
        line = table[length["image"]]
        line["calibration"] = length["calibration"]
        # A cell stays blank unless its length can be trusted and is in mm.
        if length["status"] == "ok" and length["unit"] == "mm":
            line[f"{length['measurement']}_mm"] = f"{length['value']:.2f}"
    columns = ["image", "status", "calibration", *dict.fromkeys(f"{m['measurement']}_mm" for m in measured), "reason"]
    write_table(output / "bone_lengths.csv", columns, table.values())
    return output / "bone_lengths.csv"


def generate(folder: Path) -> tuple[Path, Path, Path]:
    """An archive in which every file has one name, with a note among them; marks on one hand; and the bones."""
    rng, archive = np.random.default_rng(1), folder / "archive"
    hands = [phantom(rng, 200, spread=0.4) for _ in range(6)]
    for k, hand in enumerate(hands):
        film = pydicom.Dataset()
        film.file_meta = pydicom.dataset.FileMetaDataset()
        film.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        film.SOPClassUID, film.Modality = pydicom.uid.ComputedRadiographyImageStorage, "CR"
        film.set_pixel_data(255 - hand.pixels, "MONOCHROME1", 8)
        film.ImagerPixelSpacing = [1.2, 1.2]
        (archive / f"study{k}").mkdir(parents=True)
        film.save_as(archive / f"study{k}" / "IM0001", enforce_file_format=True)
    (archive / "README").write_text("Exported hands")
    marks = (f"study0/IM0001,joint{k},{x},{y}\n" for k, (y, x) in enumerate(hands[0].joints))
    (folder / "marks.csv").write_text("image,landmark,x,y\n" + "".join(marks))
    (folder / "bones.csv").write_text("name,from,to\nmetacarpal3,joint12,joint13\nproximal3,joint13,joint14\n")
    return archive, folder / "marks.csv", folder / "bones.csv"


if __name__ == "__main__":
    if len(sys.argv) == 5:
        print(bone_lengths(*map(Path, sys.argv[1:])))
    elif len(sys.argv) == 1:
        with tempfile.TemporaryDirectory() as scratch:
            print(bone_lengths(*generate(Path(scratch)), Path(scratch, "result")).read_text(encoding="utf-8"), end="")
    else:
        sys.exit(__doc__)
