"""Calls with arrays on an NVIDIA GPU. It is loaded only when one is seen."""

from lanefold.errors import Error

try:
    import cuda.core  # noqa: F401
except ImportError as error:
    raise Error(
        f"arrays on a CUDA device need the package cuda-core: {error}\n"
        "Install it with: pip install 'lanefold[cuda]'"
    ) from error
