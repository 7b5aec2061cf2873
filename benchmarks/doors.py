"""Time every command and Python entry point on generated inputs, small and large. Prints a Markdown table.

A command's time is the whole process's. A Python call's leaves out the import, which has rows of its own.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from speed import pgreg, run

import itk_pgreg
from itk_pgreg.api.demo import write_phantoms

INPUTS = {
    "5 of 300 px": {"count": 5, "size": 300},
    "1,000 of 300 px": {"count": 1000, "size": 300},
    "5 of 4,000 px": {"count": 5, "size": 4000},
    "20 JPEG 2000 DICOM of 2,000 px": {"count": 20, "size": 2000},
    "5 volumes of 200 px": {"count": 5, "size": 200, "dimension": 3},
}


def as_dicom(path):
    """Twelve bits, compressed without loss, under the same stem."""
    image = sitk.Cast(sitk.ReadImage(path), sitk.sitkUInt16) * 16
    image.SetMetaData("0008|0060", "CR")
    sitk.WriteImage(image, path.with_suffix(".dcm"), useCompression=True, compressor="JPEG2000")
    path.unlink()


def commands(folder, files):
    atlas, images, marks = folder / "atlas", folder / "images", folder / "marks.csv"
    yield "register", images, "-o", atlas
    yield "mark", atlas, marks
    yield "label", atlas, images, "-o", folder / "labelled"
    yield "measure", atlas, "--length", "bone", 2, 3
    yield "evaluate", atlas, "--landmarks", folder / "landmarks.csv"
    yield "warp", atlas, files[0], "--to", files[1].name, "-o", folder / "warped.nrrd"
    yield "align", *files[:2], "-o", folder / "aligned"
    if files[0].suffix == ".dcm":
        yield "convert", images, "-o", folder / "converted"
    if files[0].suffix != ".nrrd":
        yield "match", images, files[0], "-o", folder / "ranks.csv"


def calls(folder, files):
    import itk

    images = [itk_pgreg.read_image(file) for file in files]
    atlas, points = itk_pgreg.load(folder / "atlas"), np.ones((1000, images[0].GetDimension()))
    as_itk = [itk.image_from_array(sitk.GetArrayFromImage(image)) for image in images]
    return {
        "read_image": lambda: itk_pgreg.read_image(files[0]),
        "load": lambda: itk_pgreg.load(folder / "atlas"),
        "GroupwiseRegistrationMethod": lambda: itk_pgreg.GroupwiseRegistrationMethod.New(Images=as_itk).Update(),
        "AtlasResampleImageFilter": lambda: itk_pgreg.AtlasResampleImageFilter.New(
            Atlas=atlas, Input=as_itk[0]
        ).Update(),
        "Atlas.label, one image": lambda: atlas.label(images[:1]),
        "Atlas.image_to_atlas": lambda: atlas.image_to_atlas(0),
        "Atlas.warp_points, 1,000": lambda: atlas.warp_points(points, 0, 1),
        "Atlas.warp_image": lambda: atlas.warp_image(images[0], 0, 1),
        "Atlas.save": lambda: atlas.save(folder / "copy"),
    }


def measure(folder, name):
    write_phantoms(folder, **INPUTS[name])
    if "DICOM" in name:
        for path in list((folder / "images").iterdir()):
            as_dicom(path)
        (folder / "landmarks.csv").write_text((folder / "landmarks.csv").read_text().replace(".png", ".dcm"))
    files = sorted((folder / "images").iterdir())
    header, *lines = (folder / "landmarks.csv").read_text().splitlines()
    (folder / "marks.csv").write_text("\n".join([header, *(line for line in lines if line.startswith(files[0].name))]))
    for command in commands(folder, files):
        yield f"`pgreg {command[0]}`", pgreg(*command)[0]
    for door, call in calls(folder, files).items():
        start = time.perf_counter()
        call()
        yield f"`{door}`", time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    names, table = parser.parse_args().inputs, {}
    for number, name in enumerate([next(iter(INPUTS)), *names]):  # the first pass compiles kernels and loads itk
        with tempfile.TemporaryDirectory() as scratch:
            for door, seconds in measure(Path(scratch), name):
                if number:
                    table.setdefault(door, {})[name] = f"{seconds:.{2 - (seconds > 1)}f}"
    print("| Seconds | " + " | ".join(names) + " |\n" + "|---" * (len(names) + 1) + "|")
    for door, row in table.items():
        print(f"| {door} | " + " | ".join(row.get(name, "") for name in names) + " |")
    for code in ("from itk_pgreg import register", "import itk; itk.Image[itk.F, 2]; itk.DisplacementFieldTransform"):
        print(f"\n`{code}`: {run(sys.executable, '-c', code)[0]:.1f} s")


if __name__ == "__main__":
    main()
