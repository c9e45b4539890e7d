"""Keeps build products on disk, keyed by their sources and the tool chain."""

import functools
import hashlib
import importlib.metadata
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lanefold-benchmarks"
CLANG = os.environ.get("CLANG", "clang-22")


@functools.cache
def cpu_info(field: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((s.partition(":")[2].strip() for s in lines if s.startswith(field)), "")


@functools.cache
def toolchain() -> str:
    version = subprocess.check_output([CLANG, "--version"], text=True)
    return (
        version + importlib.metadata.version("halide") + cpu_info("model name") + cpu_info("flags")
    )


def cached(key: str, target: str, build: Callable[[Path], None]) -> Path:
    """The folder that ``build`` filled for this key, target, toolchain and CPU."""
    digest = hashlib.sha256((key + toolchain()).encode()).hexdigest()[:24]
    folder = CACHE / f"{target}-{digest}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            staging = Path(scratch) / "build"
            staging.mkdir()
            build(staging)
            try:
                staging.rename(folder)  # Atomic, so that no run sees half an entry.
            except OSError:
                if not folder.exists():
                    raise
    return folder
