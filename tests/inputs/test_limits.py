"""A small file that claims to be huge is refused, in a process that has no memory to believe it."""

import gzip
import io
import json
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from dicom_files import write_dicom
from pydicom import uid

from itk_pgreg.errors import InputError
from itk_pgreg.io import scan, text
from itk_pgreg.io.dicom import header as dicom_header
from itk_pgreg.io.images import reading as images

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is set through /proc")
GREY, HUGE = np.random.default_rng(0).integers(0, 255, (30, 40)).astype(np.uint8), 30000
CAPPED = """
import json, resource, sys
from pathlib import Path
import itk_pgreg.api.atlas, itk_pgreg.io.dicom.pixels
in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 200 * 2**20, resource.RLIM_INFINITY))
for path in map(Path, sys.argv[1:]):
    try:
        itk_pgreg.load(path).fit(0) if path.is_dir() else itk_pgreg.read_image(path)
    except itk_pgreg.InputError as error:
        causes = [error]
        while cause := causes[-1].__context__:
            causes.append(cause)
        print(json.dumps([path.name, str(error), any(isinstance(cause, MemoryError) for cause in causes)]))
"""


def refusals(paths):
    """The message for each path. Running out of memory does not count."""
    printed = subprocess.run([sys.executable, "-c", CAPPED, *paths], check=True, capture_output=True, text=True)
    assert printed.stderr == ""
    return {name: message for name, message, full in map(json.loads, printed.stdout.splitlines()) if not full}


def change(path, *pairs):
    content = path.read_bytes()
    for old, new in pairs:
        assert old in content
        content = content.replace(old, new, 1)
    path.write_bytes(content)


def resized(layout, *sizes):
    return struct.pack(layout, *sizes), struct.pack(layout, *[HUGE] * len(sizes))


def png_header(width, height):
    chunk = b"IHDR" + struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0)
    return chunk + struct.pack(">I", zlib.crc32(chunk))


def test_images(tmp_path):
    claims = {
        "png": [(png_header(40, 30), png_header(HUGE, HUGE))],
        "jpg": [resized(">2H", 30, 40)],
        "bmp": [resized("<2i", 40, 30)],
        "tif": [[struct.pack("<2H2I", tag, 3, 1, n) for n in (side, HUGE)] for tag, side in ((256, 40), (257, 30))],
        "nii": [resized("<2h", 40, 30)],
        **{suffix: [(b"40 30", b"30000 30000")] for suffix in ("nrrd", "nhdr", "mha", "mhd")},
    }
    for suffix, pairs in claims.items():
        sitk.WriteImage(sitk.GetImageFromArray(GREY), tmp_path / f"a.{suffix}")
        change(tmp_path / f"a.{suffix}", *pairs)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress((tmp_path / "a.nii").read_bytes()))
    nibabel.Nifti2Image(GREY.T, np.eye(4)).to_filename(tmp_path / "two.nii")
    change(tmp_path / "two.nii", resized("<2q", 40, 30))
    tifffile.imwrite(tmp_path / "inner jpeg.tif", GREY, compression="jpeg")
    change(tmp_path / "inner jpeg.tif", [b"\x0b\x08" + sizes for sizes in resized(">2H", 30, 40)])
    tifffile.imwrite(tmp_path / "tiles.tif", GREY, tile=(48, 48))
    change(tmp_path / "tiles.tif", *[[struct.pack("<2H2I", tag, 4, 1, n) for n in (48, HUGE)] for tag in (322, 323)])
    ome = f'<?xml version="1.0"?><OME><Image><Pixels DimensionOrder="XYZCT" SizeX="40" SizeY="30" SizeZ="{HUGE**2}"'
    ome += ' SizeC="1" SizeT="1" Type="uint8"><TiffData/></Pixels></Image></OME>'
    tifffile.imwrite(tmp_path / "a.ome.tif", GREY, description=ome, ome=False, metadata=None)
    imagej = f"ImageJ=1.53t\nimages={HUGE**2}\nslices={HUGE**2}\n"
    tifffile.imwrite(tmp_path / "imagej.tif", GREY, description=imagej, metadata=None)
    for syntax in uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit, uid.DeflatedExplicitVRLittleEndian:
        write_dicom(tmp_path / f"{syntax.keyword}.dcm", GREY, syntax=syntax, Rows=HUGE, Columns=HUGE)
    write_dicom(tmp_path / "frames.dcm", GREY, "CT", NumberOfFrames=HUGE**2)
    inner = write_dicom(tmp_path / "inner jpeg.dcm", GREY, syntax=uid.JPEGBaseline8Bit)
    change(inner, [b"\x0b\x08" + sizes for sizes in resized(">2H", 30, 40)])
    change(write_dicom(tmp_path / "inner jpeg 2000.dcm", GREY, syntax=uid.JPEG2000Lossless), resized(">2I", 40, 30))
    deflated = write_dicom(
        tmp_path / "zeros.dcm", GREY, syntax=uid.DeflatedExplicitVRLittleEndian, Rows=HUGE, Columns=HUGE
    )
    deflated.write_bytes(with_zeros(deflated.read_bytes(), 300))
    found = refusals(files := [file for file in tmp_path.iterdir() if file.suffix != ".raw"])
    assert [file.name for file in files if "too large" not in found.get(file.name, "")] == []


def with_zeros(deflated_dicom, megabytes):
    """After a full flush a deflated block stands alone, so it can be repeated."""
    start, packer = 144 + int.from_bytes(deflated_dicom[140:144], "little"), zlib.compressobj(wbits=-15)
    parts = zlib.decompress(deflated_dicom[start:], -15), bytes(2**20)
    head, zeros = (packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in parts)
    return deflated_dicom[:start] + head + zeros * megabytes + packer.flush()


def rewrite(path, name, content, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w", compression) as new:
        assert name in old.namelist()
        for member in old.namelist():
            new.writestr(member, content if member == name else old.read(member), compresslevel=1)


def test_the_files_of_a_result(stored, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (HUGE, HUGE)})
    array = header.getvalue()
    damage = {
        "array": ("fits/hand_0.npz", lambda path: rewrite(path, "fit.local.npy", array)),
        "packed": (
            "fits/hand_0.npz",
            lambda p: rewrite(p, "fit.local.npy", array + bytes(2**26), zipfile.ZIP_DEFLATED),
        ),
        "model": ("model.npz", lambda path: rewrite(path, "means.after.npy", array)),
        "rows": ("fits/index.json", lambda path: change(path, (b"[112, 112]", b"[30000, 30000]"))),
        "labels": ("atlas_labels.nrrd", lambda path: change(path, (b"169 201", b"30000 30000"))),
    }
    for name, (file, spoil) in damage.items():
        spoil(shutil.copytree(stored / "result", tmp_path / name) / file)
    found = refusals(tmp_path / name for name in damage)
    assert [n for n, (file, _) in damage.items() if file not in found.get(n, "") or "damaged" not in found[n]] == []


def test_the_size_and_the_count_of_files(tmp_path, monkeypatch):
    for name, limit, read in (
        ("a.png", images.LARGEST_FILE, images.first_bytes),
        ("a.csv", text.LARGEST_TEXT, text.read_text),
    ):
        with open(tmp_path / name, "wb") as file:
            file.truncate(limit + 1)
        with pytest.raises(InputError, match="too large: the limit for a"):
            read(tmp_path / name)
        (tmp_path / name).write_bytes(b"")
    monkeypatch.setattr(scan, "MOST_FILES", 1)
    with pytest.raises(InputError, match="more than the limit of 1 files"):
        scan.find_inputs([tmp_path])
    monkeypatch.setattr(dicom_header, "LARGEST_FILE", 2**25)
    deflated = write_dicom(tmp_path / "a.dcm", GREY, syntax=uid.DeflatedExplicitVRLittleEndian)
    deflated.write_bytes(with_zeros(deflated.read_bytes(), 40))
    with pytest.raises(InputError, match="too large: the limit for a file"):
        images.read_raster([deflated])
