"""Looking into a deflated stream without holding it."""

import zlib
from collections.abc import Iterator
from pathlib import Path

PIECE = 2**22


def inflated(path: Path, start: int, wbits: int) -> Iterator[bytes]:
    """The stream that begins at byte `start`, piece by piece. Its checksum is compared at the end."""
    stream = zlib.decompressobj(wbits)
    with open(path, "rb") as file:
        file.seek(start)
        while not stream.eof:
            packed = stream.unconsumed_tail or file.read(PIECE)
            if not (piece := stream.decompress(packed, PIECE)) and not packed:
                raise EOFError
            yield piece
