"""The PTX in fat binaries, whether they stand alone or lie in an object file, a library or an executable."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from mgsim.errors import PtxError

MAGIC = struct.pack("<I", 0xBA55ED50)
_SIGNATURE = MAGIC + struct.pack("<HH", 1, 16)  # format version, and bytes in this header
CONTAINER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<H2xIQI4xHHIIIQ8xQ")
_PTX_KIND = 1
_LZ4, _ZSTD, _ARCHITECTURE_SPECIFIC, _FAMILY_SPECIFIC = 1 << 13, 1 << 15, 1 << 20, 1 << 21
_LONGEST_NAME = 4096

Image = bytes | mmap.mmap


@dataclass(frozen=True)
class Entry:
    """One translation unit's PTX for one target."""

    number: int
    suffix: str
    version: tuple[int, int]
    source_name: str
    """Compilers record it only with line or debug information."""
    start: int
    stored_bytes: int
    plain_bytes: int
    compression: int

    @property
    def target(self) -> str:
        return f"sm_{self.number}{self.suffix}"

    def runs_on(self, capability: int) -> bool:
        if self.suffix == "a":
            return self.number == capability
        return self.number <= capability and (self.suffix != "f" or self.number // 10 == capability // 10)


def _damaged(name: str, offset: int, problem: str) -> PtxError:
    return PtxError(f"{name}: the fat binary is damaged at byte {offset}: {problem}")


def _entries(image: Image, name: str, position: int, end: int) -> Iterator[Entry]:
    while position < end:
        if position + _ENTRY.size > end:
            raise _damaged(name, position, "an entry's header is cut short")
        kind, header_bytes, padded, packed, minor, major, number, name_at, name_bytes, flags, plain = _ENTRY.unpack(
            image[position : position + _ENTRY.size]
        )
        start = position + header_bytes
        if header_bytes < _ENTRY.size or start + padded > end or packed > padded:
            raise _damaged(name, position, "an entry's sizes do not fit its container")
        if kind == _PTX_KIND:
            source = image[position + name_at : min(start, position + name_at + min(name_bytes, _LONGEST_NAME))]
            compression = flags & (_LZ4 | _ZSTD)
            yield Entry(
                number=number,
                suffix="a" if flags & _ARCHITECTURE_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else "",
                version=(major, minor),
                source_name=source.decode(errors="replace"),
                start=start,
                stored_bytes=packed if compression else padded,
                plain_bytes=plain if compression else padded,
                compression=compression,
            )
        position = start + padded


def containers(image: Image, name: str) -> Iterator[list[Entry]]:
    """For each translation unit, the PTX that there is to choose from."""
    end = 0
    while (position := image.find(_SIGNATURE, end)) >= 0:
        end = start = position + CONTAINER.size
        if start <= len(image):
            end += CONTAINER.unpack(image[position:start])[0]
        if end > len(image):
            raise _damaged(name, position, "the file is cut short")
        yield list(_entries(image, name, start, end))


def extract(image: Image, name: str, entry: Entry) -> bytes:
    """Never makes more than `entry.plain_bytes`, which the caller has checked."""
    import lz4.block
    import zstandard

    data = image[entry.start : entry.start + entry.stored_bytes]
    try:
        if entry.compression == _LZ4:
            data = lz4.block.decompress(data, entry.plain_bytes)
        elif entry.compression:
            data = zstandard.ZstdDecompressor().stream_reader(data).read(entry.plain_bytes + 1)
    except (lz4.block.LZ4BlockError, zstandard.ZstdError, ValueError):
        raise _damaged(name, entry.start, "its PTX cannot be decompressed") from None
    if len(data) != entry.plain_bytes:
        raise _damaged(name, entry.start, "its PTX does not have the size that its header states")
    return data
