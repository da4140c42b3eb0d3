"""What a cached result depends on. A stale hit is a wrong model, so keys hold contents."""

import zlib
from _blake2 import blake2b  # What hashlib gives, without the 4 MB of OpenSSL that it loads.
from collections.abc import Iterator
from pathlib import Path


def key_of(*parts: object) -> str:
    return content_in(ascii(parts).encode())


def content_of(path: Path) -> str:
    digest = blake2b(digest_size=32)
    for block in _blocks(path):
        digest.update(block)
    return digest.hexdigest()


def checksum_of(path: Path) -> str:
    """Shows damage to a file of our own, four times as fast. It is too short to be a key."""
    checksum = 0
    for block in _blocks(path):
        checksum = zlib.crc32(block, checksum)
    return f"{path.stat().st_size} {checksum}"


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            yield block


def content_in(data: bytes) -> str:
    return blake2b(data, digest_size=32).hexdigest()


def stamp_of(path: Path) -> list[int]:
    """Changes with every write. A program can set a file's mtime back, but not its ctime."""
    status = path.stat()
    return [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
