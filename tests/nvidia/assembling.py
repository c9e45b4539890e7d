"""NVIDIA's assembler, from the package that the extra `dev` installs."""

import importlib.metadata
import os
import subprocess


def assemble(ptx, target):
    """What ptxas reports of each kernel's registers and spills."""
    package = importlib.metadata.distribution("nvidia-cuda-nvcc-cu12")
    command = [package.locate_file("nvidia/cuda_nvcc/bin/ptxas"), "-v", "-arch", target]
    done = subprocess.run(
        [*command, "-o", os.devnull, "-"], input=ptx, text=True, capture_output=True
    )
    if done.returncode:
        raise ValueError(done.stderr)
    return done.stderr
