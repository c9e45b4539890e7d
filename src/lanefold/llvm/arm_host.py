"""The vector features of an Arm machine, as its operating system reports them.

LLVM reports none on macOS, and none after Armv8.0's on Linux. Nor does the CPU's name tell: a phone
has cores of several kinds, and LLVM takes a Mac that it does not know for the newest.
"""

import ctypes

_AT_HWCAP, _AT_HWCAP2 = 16, 26
# The word of Linux's auxiliary vector, and its bit, that says that every core has the feature.
_LINUX = {
    "fp-armv8": (_AT_HWCAP, 0),
    "neon": (_AT_HWCAP, 1),
    "fullfp16": (_AT_HWCAP, 10),
    "rdm": (_AT_HWCAP, 12),
    "dotprod": (_AT_HWCAP, 20),
    "i8mm": (_AT_HWCAP2, 13),
}


def on_linux() -> dict[str, bool]:
    read = ctypes.CDLL(None).getauxval
    read.argtypes, read.restype = [ctypes.c_ulong], ctypes.c_ulong
    return {name: bool(read(word) >> bit & 1) for name, (word, bit) in _LINUX.items()}


def on_macos() -> dict[str, bool]:
    """The first Mac with an Arm CPU had all but one."""
    answer = ctypes.c_int(0)  # It stays so where the system is too old to know the name.
    size = ctypes.c_size_t(ctypes.sizeof(answer))
    ctypes.CDLL(None).sysctlbyname(
        b"hw.optional.arm.FEAT_I8MM",
        ctypes.pointer(answer),
        ctypes.pointer(size),
        None,
        ctypes.c_size_t(0),
    )
    return dict.fromkeys(_LINUX, True) | {"i8mm": bool(answer.value)}
