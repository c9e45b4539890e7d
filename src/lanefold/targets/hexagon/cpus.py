"""The Hexagon CPUs whose vector unit, HVX, we use. Its 64-byte mode has no tables."""

from lanefold.targets.family import Family

_VERSIONS = 60, 62, 65, 66
_LATER = 67, 68, 69, 71, 73, 75, 79, 81

FAMILY = Family(
    package=__package__,
    architecture="hexagon",
    triple="hexagon-unknown-linux-musl",
    features={
        f"hexagonv{version}": frozenset(
            ["hvx", "hvx-length128b", *(f"hvxv{each}" for each in _VERSIONS if each <= version)]
        )
        for version in _VERSIONS
    },
    implies=[
        " ".join([*(f"hvxv{each}" for each in reversed(_VERSIONS + _LATER)), "hvx"]),
        "hvx-length128b hvxv60",  # LLVM then takes the CPU's version, which is at least this.
    ],
    optional=True,
)
