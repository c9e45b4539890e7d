"""How a CUDA kernel is declared, and how it learns which thread it is."""

from lanefold.loops.device import Device
from lanefold.targets.nvidia.faults import SPELLERS

_IDS = [f"llvm.nvvm.read.ptx.sreg.{kind}.{axis}" for kind in ("tid", "ctaid") for axis in "xyz"]
_CALLS = [f"call i32 @{name}()" for name in _IDS]
_SHUFFLE = "llvm.nvvm.shfl.sync.up.i32"

_DEVICE = Device(
    definition="ptx_kernel",
    attributes='"nvvm.maxntid"="{items}" "denormal-fp-math"="ieee,ieee"',
    declarations=[
        *(f"declare i32 @{name}()" for name in _IDS),
        f"declare i32 @{_SHUFFLE}(i32, i32, i32, i32)",
    ],
    space=1,
    item=_CALLS[:3],
    group=_CALLS[3:],
    shared="freeze ptr addrspace(1) {pointer}",
    wave=32,
    most_groups=((1 << 31) - 1, 65535, 65535),
    remedies=SPELLERS,
    waves=4,  # A multiprocessor holds few groups, and starts them slowly.
    most_nodes=3600,  # Many of them become part of another.
    most_carried=96,
    busy_items=1 << 18,
    from_left=f"call i32 @{_SHUFFLE}(i32 -1, i32 {{word}}, i32 1, i32 0)",
)


def device(features: frozenset[str]) -> Device:
    return _DEVICE
