"""What the JPEG, JPEG-LS and JPEG 2000 streams inside a DICOM file claim. Their decoders believe it."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

_START_OF_FRAME = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_EXTENDED_DCT = 0xC1
_CODESTREAM, _JP2 = b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  "


@dataclass(frozen=True)
class Claim:
    """The size of one frame, and whether it is lossy JPEG of 12 bits."""

    columns: int
    rows: int
    channels: int
    twelve_bit_jpeg: bool = False


def claims_in(pixel_data: bytes) -> Iterator[Claim]:
    """Of each fragment that begins a frame (PS3.5 A.4). The first item is the offset table."""
    item = 8 + int.from_bytes(pixel_data[4:8], "little")
    while pixel_data.startswith(b"\xfe\xff\0\xe0", item):
        start = item + 8
        item = start + int.from_bytes(pixel_data[start - 4 : start], "little")
        if pixel_data.startswith(b"\xff\xd8\xff", start):
            yield _jpeg(pixel_data, start + 2)
        elif pixel_data.startswith((_CODESTREAM, _JP2), start):
            siz = pixel_data.index(_CODESTREAM, start) + 8
            right, bottom, left, top, channels = struct.unpack_from(">4I16xH", pixel_data, siz)
            yield Claim(right - left, bottom - top, channels)


def _jpeg(data: bytes, place: int) -> Claim:
    while (marker := data[(place := data.index(b"\xff", place) + 1)]) not in _START_OF_FRAME:
        if marker != 0xFF:  # which only fills
            place += 1 + int.from_bytes(data[place + 1 : place + 3], "big")
    bits, rows, columns, channels = struct.unpack_from(">B2HB", data, place + 3)
    return Claim(columns, rows, channels, marker == _EXTENDED_DCT and bits == 12)
