"""Reads a user's Python file, of kernels or of rules."""

from importlib.util import decode_source
from pathlib import Path

from lanefold.errors import Error


def read_script(path: Path) -> str:
    """Its text, as Python would read it."""
    try:
        return decode_source(path.read_bytes())
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from None
    except (SyntaxError, UnicodeError):
        raise Error(
            f"{path}: it is neither UTF-8 nor in an encoding that its `# coding:` line names\n"
            "Save it as UTF-8. Python does not read UTF-16, which PowerShell's > writes."
        ) from None
