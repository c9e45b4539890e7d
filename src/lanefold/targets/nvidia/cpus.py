"""NVIDIA's GPUs, each with the oldest version of PTX that has it and the instructions we use."""

from lanefold.targets.family import Family, by_name

_GROUPS = {
    "sm_75": "ptx65",  # For `cvt.pack`.
    "sm_80": "ptx70 sm_80",
    "sm_86": "ptx71 sm_80",
    "sm_87": "ptx74 sm_80",
    "sm_89": "ptx78 sm_80",
    "sm_90": "ptx80 sm_80 sm_90",  # For arithmetic on two halves.
}

FAMILY = Family(
    package=__package__,
    is_gpu=True,
    architecture="nvptx64",
    triple="nvptx64-nvidia-cuda",
    features=by_name(_GROUPS),
)
