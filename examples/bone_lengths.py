"""From a DICOM archive to a table of bone lengths in mm.

    python bone_lengths.py ARCHIVE MARKS BONES OUTPUT

MARKS holds landmarks on one or more of the radiographs, and BONES is a table ``name,formula``, or the word
``fingers`` for the one that comes with the package. Without arguments, it runs on a generated archive.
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
    # Every input gets a row, with its status, the reason for any doubt, and the unit of its lengths.
    table = atlas.measure(bones, wide=True)
    write_table(output / "bone_lengths.csv", table.columns, table)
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
    (folder / "bones.csv").write_text(
        "name,formula\n"
        'metacarpal3,"distance(joint12, joint13)"\n'
        'proximal3,"distance(joint13, joint14)"\n'
        "ratio,proximal3 / metacarpal3\n"
    )
    return archive, folder / "marks.csv", folder / "bones.csv"


if __name__ == "__main__":
    if len(sys.argv) == 5:
        print(bone_lengths(*map(Path, sys.argv[1:])))
    elif len(sys.argv) == 1:
        with tempfile.TemporaryDirectory() as scratch:
            print(bone_lengths(*generate(Path(scratch)), Path(scratch, "result")).read_text(encoding="utf-8"), end="")
    else:
        sys.exit(__doc__)
