"""Unpacking archives into one spool file. A member's name never becomes a path on disk."""

import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path
from typing import IO, Protocol

from resladder import limits
from resladder.errors import BadInput

Span = tuple[int, int]
"""The offset and length of a member in the spool."""

_MEMBER_OVERHEAD = 512
_ZIP_UTF8_FLAG = 0x800


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Spool:
    """Takes what a compressed file expands to, up to the limit for that file's size."""

    def __init__(self, file: IO[bytes], packed: Path, origin: str) -> None:
        self.file, self.origin = file, origin
        self.room = max(limits.ARCHIVE_ALLOWANCE, limits.ARCHIVE_EXPANSION * packed.stat().st_size)

    def claim(self, size: int) -> None:
        self.room -= size + _MEMBER_OVERHEAD
        if self.room < 0:
            raise BadInput(
                f"{self.origin} expands to over {limits.ARCHIVE_EXPANSION} times its size, which "
                "images do not. If it is sound, unpack it and give the folder"
            )

    def append(self, member: _Readable) -> Span:
        start = self.file.tell()
        while chunk := member.read(2**20):
            self.claim(len(chunk))
            self.file.write(chunk)
        return start, self.file.tell() - start


@contextmanager
def spooling(packed: Path, spool: Path, origin: str) -> Iterator[Spool]:
    faults = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, BadGzipFile)
    try:
        with spool.open("wb") as file:
            yield Spool(file, packed, origin)
    except (*faults, EOFError, RuntimeError) as error:  # RuntimeError: an encrypted zip.
        raise BadInput(f"{origin} is damaged or cut short: {error}") from error


def spool_archive(archive: Path, spool_path: Path, origin: str) -> list[tuple[str, Span]]:
    with spooling(archive, spool_path, origin) as spool:
        if tarfile.is_tarfile(archive):
            return _spool_tar(archive, spool)
        if zipfile.is_zipfile(archive):
            return _spool_zip(archive, spool)
    raise BadInput(f"data.source: {origin} is not a folder, nor a whole tar or zip archive")


def index_tar(archive: Path, origin: str) -> list[tuple[str, Span]] | None:
    """Where each file lies in a tar, which then needs no copy. None if it is compressed."""
    try:
        tar = tarfile.open(archive, "r:")  # noqa: SIM115
    except tarfile.ReadError:
        return None
    try:
        with tar:
            members = [member for member in tar if member.isfile()]
            _check_end(tar)
    except (tarfile.TarError, EOFError) as error:
        raise BadInput(f"{origin} is damaged or cut short: {error}") from error
    return [(member.name, (member.offset_data, member.size)) for member in members]


def _check_end(tar: tarfile.TarFile) -> None:
    """A whole archive ends in zeros, where one that was cut between members just stops."""
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise EOFError("its end marker is missing")


def _spool_zip(archive: Path, spool: Spool) -> list[tuple[str, Span]]:
    with zipfile.ZipFile(archive) as zipped:
        members = [member for member in zipped.infolist() if member.filename[-1] not in "/\\"]
        return [(_zip_name(member), spool.append(zipped.open(member))) for member in members]


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without the flag that says so."""
    if member.flag_bits & _ZIP_UTF8_FLAG or member.filename != member.orig_filename:
        return member.filename
    return member.filename.encode("cp437").decode(errors="surrogateescape")


def _spool_tar(archive: Path, spool: Spool) -> list[tuple[str, Span]]:
    spans: dict[str, Span] = {}
    links: dict[str, str] = {}
    with tarfile.open(archive) as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            spool.claim(0)
            name = posixpath.normpath(member.name)
            if member.isfile() and (content := tar.extractfile(member)):
                spans[name] = spool.append(content)
            elif member.islnk() or member.issym():
                folder = posixpath.dirname(name) if member.issym() else ""
                links[name] = posixpath.normpath(posixpath.join(folder, member.linkname))
        _check_end(tar)
    # A link that leads outside the archive reads as an empty, and so damaged, file.
    return [*spans.items(), *((name, spans.get(target, (0, 0))) for name, target in links.items())]
