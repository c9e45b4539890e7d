"""LLVM's AMD GPUs, each with those of its features that our code can use."""

from lanefold.targets.family import Family, by_name

_GFX6 = "lerp-inst sad-insts"
_GFX7 = f"{_GFX6} ci-insts"
_GFX8 = f"{_GFX7} 16-bit-insts gfx8-insts inv-2pi-inline-imm"
_GFX9 = f"{_GFX8} gfx9-insts vop3p"
_GFX10 = f"{_GFX9} gfx10-insts vop3-literal dl-insts"
_GFX11 = f"{_GFX10} gfx11-insts dot7-insts dot8-insts dot9-insts dot10-insts"
_DOTS = "dot1-insts dot2-insts dot7-insts dot10-insts dl-insts"
_MAD = "mad-mac-f32-insts"  # A product and a sum that both round, and flush denormals.

_GROUPS = {
    "gfx600 gfx601 gfx602": f"{_GFX6} {_MAD}",
    "gfx700 gfx701 gfx702 gfx703 gfx704 gfx705": f"{_GFX7} {_MAD}",
    "gfx801 gfx802 gfx803 gfx805 gfx810": f"{_GFX8} {_MAD} sdwa",
    "gfx900 gfx902 gfx904 gfx909 gfx90c": f"{_GFX9} {_MAD} sdwa",
    "gfx906 gfx908 gfx90a": f"{_GFX9} {_DOTS} {_MAD} sdwa",
    "gfx942 gfx950": f"{_GFX9} {_DOTS} sdwa",
    "gfx1010 gfx1013": f"{_GFX10} {_MAD} sdwa",
    "gfx1011 gfx1012": f"{_GFX10} {_DOTS} {_MAD} sdwa",
    "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036": f"{_GFX10} {_DOTS} sdwa",
    "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153": _GFX11,
    "gfx1200 gfx1201": f"{_GFX11} gfx12-insts",
}

FAMILY = Family(
    package=__package__,
    is_gpu=True,
    selects_words=True,
    architecture="amdgcn",
    triple="amdgcn-amd-amdhsa",
    features=by_name(_GROUPS),
    modes=r"-.*|.(xnack|sramecc|cumode|tgsplit|wavefrontsize64|.*(access|scratch|alloca|flat).*)",
)
