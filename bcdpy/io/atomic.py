"""Writing a file so that its name holds either the old contents or all of the new."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from bcdpy.errors import FileError

# Paths stay as the user typed them, so that messages can repeat them.
FilePath: TypeAlias = str | os.PathLike[str]


@contextmanager
def file_errors(verb: str, path: FilePath) -> Iterator[None]:
    """Turn the system's errors into ours, with the file's name."""
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot {verb} {path}: {error.strerror or error}") from None
    except UnicodeEncodeError as error:
        raise FileError(
            f"cannot {verb} {path}: this locale spells names in {error.encoding}; set PYTHONUTF8=1"
        ) from None


def identity(path: FilePath) -> object:
    """A key that is equal for two names of one file, whether it exists yet or not."""
    with file_errors("find", path), suppress(OSError):
        status = Path(path).stat()
        if status.st_ino:
            return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


def require_writable(path: FilePath) -> None:
    """Fail now, not after the work, if `path` cannot be written."""
    target = Path(os.path.realpath(path))
    with file_errors("write", path):
        if not target.parent.is_dir():
            raise FileError(f"cannot write {path}: its folder does not exist")
        if target.exists() and not target.is_file():
            raise FileError(f"cannot write {path}: it is {'a folder' if target.is_dir() else 'not a regular file'}")
        if not os.access(target.parent, os.W_OK):
            raise FileError(f"cannot write {path}: its folder is read-only")


def require_apart(inputs: Iterable[FilePath], outputs: Iterable[FilePath]) -> None:
    """Refuse outputs that would replace an input or each other."""
    read = {identity(path): path for path in inputs}
    written = set()
    for path in outputs:
        key = identity(path)
        if key in read:
            raise FileError(f"writing {path} would overwrite the input {read[key]}; choose another output")
        if key in written:
            raise FileError(f"{path} would be written twice; give each result a name of its own")
        written.add(key)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A stream whose contents become `path` when the block ends without an error. A link is written through."""
    require_writable(path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".bcd-{secrets.token_hex(8)}.tmp")
    with file_errors("write", path):
        try:
            nameless = _open_nameless(target.parent)
            with nameless or draft.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
                if nameless:
                    # Any directory descriptor makes Python call linkat, which alone can follow the /proc link.
                    os.link(f"/proc/self/fd/{stream.fileno()}", draft, src_dir_fd=stream.fileno())
            with suppress(OSError):
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> BinaryIO | None:
    """A file that vanishes with the process, so that not even a kill leaves a draft. Only Linux has them."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):  # Nor does every file system: NFS is one that does not.
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None
