"""How an HSA kernel is declared, and how it learns which work-item it is."""

from lanefold.loops.device import Device
from lanefold.targets.amdgpu.faults import spellers

_IDS = [f"llvm.amdgcn.{kind}.id.{axis}" for kind in ("workitem", "workgroup") for axis in "xyz"]
_CALLS = [f"call i32 @{name}()" for name in _IDS]
# Unless it is told, LLVM asks the dispatcher for each of these, and for hidden arguments.
_UNUSED = """
    dispatch-ptr dispatch-id queue-ptr implicitarg-ptr hostcall-ptr heap-ptr default-queue
    completion-action multigrid-sync-arg lds-kernel-id flat-scratch-init workitem-id-z
"""
_ATTRIBUTES = [
    '"amdgpu-flat-work-group-size"="1,{items}"',
    '"uniform-work-group-size"="true"',
    '"denormal-fp-math"="ieee,ieee"',
    '"amdgpu-agpr-alloc"="0"',
    *(f'"amdgpu-no-{name}"' for name in _UNUSED.split()),
]

_DEVICE = Device(
    definition="protected amdgpu_kernel",
    attributes=" ".join(_ATTRIBUTES),
    declarations=[
        *(f"declare i32 @{name}()" for name in _IDS),
        # Version 5 loads on more releases of ROCm than LLVM's default.
        '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}',
    ],
    space=1,
    item=_CALLS[:3],
    group=_CALLS[3:],
    shared="call ptr addrspace(1) @llvm.amdgcn.readfirstlane.p1(ptr addrspace(1) {pointer})",
    wave=64,
    # A dispatch counts the work-items along x in 32 bits.
    most_groups=((1 << 24) - 1, 65535, 65535),
    remedies={},
)


def device(features: frozenset[str]) -> Device:
    return _DEVICE._replace(remedies=spellers(features))
