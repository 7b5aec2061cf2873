"""An output folder that appears whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from itk_pgreg.errors import InputError
from itk_pgreg.io.scan import MARKER

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
CONTENTS = "contents.json"
"""The manifest's list of the files in subfolders. They are named after images, and a manifest is shared."""
UNFINISHED = ".unfinished"
EDITABLE = ("landmarks.csv", "labels")
"""People work in these, so only a job that takes up their work may replace them."""


class FolderHeld(InputError):
    """Another run is writing to the folder, so the same call may work later."""


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A scratch name beside `path`, with the same suffixes, that becomes `path` once it is written."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}{''.join(path.suffixes[-2:])[-16:]}")
    try:
        yield scratch
        os.replace(scratch, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):  # a failed write names no file
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, *, durable: bool = False) -> None:
    """If `durable`, the bytes are on the disk before the file has its name, so a power cut cannot empty it."""
    with whole_file(path) as scratch, open(scratch, "wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Guard a single output file, and make its folder."""
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(f"{path} already exists; choose another name" + ", or pass --overwrite" * path.is_file())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError, NotADirectoryError:
        raise InputError(f"{path.parent} is a file, or lies below one, and a folder is needed") from None


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of a finished folder that this release can read."""
    path = folder / MANIFEST
    if not path.is_file():
        if (folder / UNFINISHED).exists():
            raise InputError(f"{folder}: the result is unfinished; run the same command again to finish it")
        cause = f"not a result folder, or damaged: it has no {MANIFEST}" if folder.is_dir() else "no such folder"
        raise InputError(f"{folder}: {cause}")
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=dict)
        version = msgspec.convert(manifest["format_version"], int)
        if version <= FORMAT_VERSION and not all(map(_is_below, msgspec.convert(manifest["files"], list[str]))):
            raise ValueError
    except (ValueError, KeyError, RecursionError) as error:
        raise InputError(f"{path}: the result is damaged; this is not a manifest of ours") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{folder}: has format version {version}, newer than {FORMAT_VERSION}; upgrade itk-pgreg")
    return manifest


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    files, nested = ([name for name in manifest["files"] if ("/" in name) == deep] for deep in (False, True))
    if nested:
        write_bytes(folder / CONTENTS, json.dumps(nested, indent=0).encode())
        files = sorted({*files, CONTENTS})
    content = {**manifest, "files": files, "format_version": FORMAT_VERSION}
    write_bytes(folder / MANIFEST, json.dumps(content, indent=1).encode())


def listed_files(folder: Path) -> set[str]:
    """The files that a folder's manifest lists, itself or through `CONTENTS`; none if it has no manifest."""
    files = set(read_manifest(folder)["files"]) if (folder / MANIFEST).exists() else set()
    if CONTENTS in files and (folder / CONTENTS).exists():
        try:
            files.update(filter(_is_below, msgspec.json.decode((folder / CONTENTS).read_bytes(), type=list[str])))
        except ValueError as error:
            raise InputError(f"{folder / CONTENTS}: the result is damaged; this file cannot be read") from error
    return files


def _is_below(name: str) -> bool:
    return bool(Path(name).parts) and not Path(name).anchor and ".." not in Path(name).parts


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs from writing to `folder`. The system frees the lock if this process dies.

    Another run that has it is not waited for, unless it is only `in_background`.
    """
    lock = FileLock(folder / f"{MARKER}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        try:
            with in_background(folder):
                lock.acquire()
        except Timeout:
            raise FolderHeld(f"{folder}: another run is writing to this folder") from None
    try:
        yield
    finally:
        lock.release()


def in_background(folder: Path) -> FileLock:
    """To hold around work in `folder` that no one has asked for, so that a command waits for it and does not fail."""
    return FileLock(os.path.abspath(folder / f"{MARKER}.background.lock"), is_singleton=True)


@contextmanager
def listing(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """While the files `names` are written into a finished folder that is held, or removed, keep its manifest true."""
    manifest, listed, names = read_manifest(folder), listed_files(folder), set(names)
    if taken := next((name for name in sorted(names - listed) if (folder / name).exists()), None):
        raise InputError(f"{folder / taken} is not part of the result and would be replaced; move it elsewhere")
    # Beforehand, or what a killed run had written would pass for the user's.
    if names - listed or manifest["format_version"] < FORMAT_VERSION:
        write_manifest(folder, {**manifest, "files": sorted(listed | names)})
    try:
        yield
    finally:
        if unwritten := {name for name in names if not (folder / name).exists()}:
            write_manifest(folder, {**manifest, "files": sorted((listed | names) - unwritten)})


class OutputFolder:
    """Files are written under `staging`, and `finish` moves them into place. Use it as a context manager.

    Parameters
    ----------
    names : the files and folders that the job will write at the top level. Unless an old manifest lists
        them, they must not exist: they are the user's.
    fingerprint : says which job this is. What an interrupted run of the same job staged is kept.
    scanned : whether the folder holds images that later scans should find.
    """

    def __init__(
        self, path: Path, names: Iterable[str], overwrite: bool, fingerprint: str = "", *, scanned: bool = False
    ) -> None:
        self.path, self.staging, self._note = path, path / UNFINISHED, path / UNFINISHED / ".job"
        self._names, self._overwrite, self._fingerprint = list(names), overwrite, fingerprint or uuid.uuid4().hex
        self._scanned, self._held = scanned, ExitStack()

    def __enter__(self) -> OutputFolder:
        if file := next((path for path in (self.path, *self.path.parents) if path.is_file()), None):
            raise InputError(f"{file} is a file, and the result needs a folder")
        self._created = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            held.enter_context(locked(self.path))
            resumed = self._note.is_file() and self._note.read_text() == self._fingerprint
            interrupted_move = (self.staging / MANIFEST).exists() and not (self.path / MANIFEST).exists()
            if interrupted_move:
                self._move_in()
            self._check(self._overwrite or (resumed and interrupted_move))
            for name in (MANIFEST, CONTENTS):
                (self.staging / name).unlink(missing_ok=True)
            if not resumed:
                self._discard()
            self.staging.mkdir(exist_ok=True)
            write_bytes(self._note, self._fingerprint.encode())
            if not self._scanned:
                (self.path / MARKER).touch()
            self._held = held.pop_all()
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        refused = kind is not None and issubclass(kind, InputError)  # there is nothing to resume
        if refused:
            self._discard()
        self._held.close()
        if refused and not (self.path / MANIFEST).exists():
            for name in (MARKER, f"{MARKER}.lock"):
                (self.path / name).unlink(missing_ok=True)
            if self._created and not any(self.path.iterdir()):
                self.path.rmdir()

    def finish(self, manifest: dict[str, Any]) -> None:
        """List the staged files in `manifest`, and replace the old result with them."""
        staged = (path.relative_to(self.staging) for path in self.staging.rglob("*") if path.is_file())
        files = sorted({p.as_posix() for p in staged if not any(part.startswith(".") for part in p.parts)} - {CONTENTS})
        listed = listed_files(self.path)
        for name in [*files, CONTENTS]:
            if name not in listed and (self.path / name).exists():
                raise FileExistsError(f"{self.path / name} is not ours to replace; move it and run the command again")
        write_manifest(self.staging, {**manifest, "files": files})
        if self._scanned:
            (self.path / MARKER).unlink(missing_ok=True)
        self._move_in()

    def _check(self, overwrite: bool) -> None:
        if (self.path / MANIFEST).exists() and not overwrite:
            raise InputError(f"{self.path} already holds a result; choose another folder, or pass --overwrite")
        ours = {name.split("/")[0] for name in listed_files(self.path)}
        if editable := sorted(ours.intersection(EDITABLE).difference(self._names)):
            raise InputError(f"{self.path / editable[0]} may hold work done by hand; choose another folder")
        for name in self._names:
            taken = self.path / name
            if name not in ours and (any(taken.iterdir()) if taken.is_dir() else taken.exists()):
                raise InputError(
                    f"{taken} is not part of a result and would be replaced; move it or choose another folder"
                )

    def _move_in(self) -> None:
        """Safe to repeat, so a later run can complete it. Whatever takes room comes before the old manifest goes."""
        stale, files = self.staging / ".stale", listed_files(self.staging)
        for folder in {(self.path / name).parent for name in files}:
            folder.mkdir(parents=True, exist_ok=True)
        if (self.path / MANIFEST).exists():
            write_bytes(stale, json.dumps(sorted(listed_files(self.path) - files)).encode())
            (self.path / MANIFEST).unlink()
        if stale.exists():
            for name in json.loads(stale.read_bytes()):
                (self.path / name).unlink(missing_ok=True)
            stale.unlink()
        for name in (*sorted(files - {CONTENTS}), CONTENTS, MANIFEST):
            if (self.staging / name).exists():
                os.replace(self.staging / name, self.path / name)
        self._discard()

    def _discard(self) -> None:
        """The note goes first, so that no run resumes from what is half removed."""
        self._note.unlink(missing_ok=True)
        shutil.rmtree(self.staging, ignore_errors=True)
