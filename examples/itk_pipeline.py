"""An ITK pipeline that reads an image, brings it into the frame of an atlas, filters it and writes it."""

import tempfile
from pathlib import Path

import itk

import itk_pgreg
from itk_pgreg.api.demo import write_phantoms

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    write_phantoms(folder, 7, size=200, spread=0.4)
    files = sorted((folder / "images").iterdir())
    atlas = itk_pgreg.register(files[:5])  # or itk_pgreg.load("atlas")

    reader = itk.ImageFileReader[itk.Image[itk.F, 2]].New()
    resampler = itk_pgreg.AtlasResampleImageFilter.New(Atlas=atlas, Input=reader.GetOutput())
    median = itk.MedianImageFilter.New(resampler.GetOutput(), Radius=1)
    writer = itk.ImageFileWriter.New(median.GetOutput())

    for file in files[5:]:
        reader.SetFileName(str(file))
        writer.SetFileName(str(folder / f"{file.stem}_on_atlas.nrrd"))
        writer.Update()  # pulls the whole pipeline
        print(f"{file.name}: {resampler.GetStatus()}, written on a grid of {tuple(itk.size(median.GetOutput()))}")
