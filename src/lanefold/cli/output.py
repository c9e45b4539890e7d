"""Writes a command's files, so that half of one never replaces a whole one."""

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from lanefold.errors import Error
from lanefold.processes import uninterrupted


def write_files(files: Mapping[Path, bytes]) -> None:
    """Replaces none of the files until all are written."""
    staged: dict[Path, Path] = {}
    try:
        with ExitStack() as folders:
            for path, data in files.items():
                if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
                    path.write_bytes(data)
                    continue
                beside = tempfile.TemporaryDirectory(prefix=".lanefold", dir=path.resolve().parent)
                staged[path] = Path(folders.enter_context(beside), path.name)
                staged[path].write_bytes(data)
            with uninterrupted():  # An object and its header belong together.
                for path, temporary in staged.items():
                    temporary.replace(path.resolve())
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
