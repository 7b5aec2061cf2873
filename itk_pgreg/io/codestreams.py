"""What a JPEG, JPEG-LS or JPEG 2000 stream inside another file claims. Its decoder believes it."""

import struct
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


def claim_of(data: bytes, start: int = 0) -> Claim | None:
    """Of the stream that begins at `start`, or None if none does."""
    if data.startswith(b"\xff\xd8\xff", start):
        return _jpeg(data, start + 2)
    if data.startswith((_CODESTREAM, _JP2), start):
        right, bottom, left, top, channels = struct.unpack_from(">4I16xH", data, data.index(_CODESTREAM, start) + 8)
        return Claim(right - left, bottom - top, channels)
    return None


def _jpeg(data: bytes, place: int) -> Claim:
    while (marker := data[(place := data.index(b"\xff", place) + 1)]) not in _START_OF_FRAME:
        if marker != 0xFF:  # which only fills
            place += 1 + int.from_bytes(data[place + 1 : place + 3], "big")
    bits, rows, columns, channels = struct.unpack_from(">B2HB", data, place + 3)
    return Claim(columns, rows, channels, marker == _EXTENDED_DCT and bits == 12)
