"""LLVM's x86-64 CPUs, each with those of its features that kernels can use."""

from lanefold.targets.family import Family, by_name

_V1 = "cmov sse sse2"
_V2 = f"{_V1} sse3 ssse3 sse4.1 sse4.2 popcnt"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
_ALDER_LAKE = f"{_V3} avxvnni gfni"
_CANNON_LAKE = f"{_V4} avx512ifma avx512vbmi"
_ICE_LAKE = f"{_CANNON_LAKE} avx512bitalg avx512vbmi2 avx512vnni avx512vpopcntdq gfni"
_SAPPHIRE_RAPIDS = f"{_ICE_LAKE} avx512fp16 avxvnni"

_GROUPS = {
    "x86-64 k8 opteron athlon64 athlon-fx": _V1,
    "nocona k8-sse3 opteron-sse3 athlon64-sse3": f"{_V1} sse3",
    "amdfam10 barcelona": f"{_V1} sse3 lzcnt popcnt",
    "core2": f"{_V1} sse3 ssse3",
    "atom bonnell": f"{_V1} sse3 ssse3 movbe",
    "btver1": f"{_V1} sse3 ssse3 lzcnt popcnt",
    "penryn": f"{_V1} sse3 ssse3 sse4.1",
    "x86-64-v2 nehalem corei7 westmere": _V2,
    "silvermont slm goldmont goldmont-plus": f"{_V2} movbe",
    "tremont": f"{_V2} movbe gfni",
    "sandybridge corei7-avx": f"{_V2} avx",
    "ivybridge core-avx-i": f"{_V2} avx f16c",
    "bdver1": f"{_V2} avx lzcnt",
    "bdver2 bdver3": f"{_V2} avx lzcnt bmi f16c fma",
    "btver2": f"{_V2} avx lzcnt bmi f16c movbe",
    # The AVX-512 of Knights Landing and Mill has no bytes or words.
    "x86-64-v3 haswell core-avx2 broadwell skylake knl knm bdver4 znver1 znver2 znver3": _V3,
    "alderlake raptorlake meteorlake gracemont": _ALDER_LAKE,
    "arrowlake sierraforest grandridge": f"{_ALDER_LAKE} avxifma avxvnniint8",
    "arrowlake-s lunarlake pantherlake wildcatlake clearwaterforest": (
        f"{_ALDER_LAKE} avxifma avxvnniint8 avxvnniint16"
    ),
    "x86-64-v4 skylake-avx512 skx": _V4,
    "cascadelake cooperlake": f"{_V4} avx512vnni",
    "cannonlake": _CANNON_LAKE,
    "icelake-client icelake-server tigerlake rocketlake znver4": _ICE_LAKE,
    "znver5": f"{_ICE_LAKE} avxvnni",
    "sapphirerapids emeraldrapids graniterapids graniterapids-d": _SAPPHIRE_RAPIDS,
    "diamondrapids novalake": f"{_SAPPHIRE_RAPIDS} avxifma avxvnniint8 avxvnniint16",
}

FAMILY = Family(
    package=__package__,
    architecture="x86_64",
    triple="x86_64-unknown-linux-gnu",
    features=by_name(_GROUPS),
    baseline=frozenset(_V1.split()),
    implies=[
        "avx512f avx2 avx sse4.2 sse4.1 ssse3 sse3 sse2 sse",
        "avx512f fma avx",
        "avx512f f16c avx",
        "gfni sse2",
        *(
            f"avx512{each} avx512f"
            for each in ("bw", "cd", "dq", "vl", "ifma", "vnni", "vpopcntdq")
        ),
        *(f"avx512{each} avx512bw" for each in ("vbmi", "vbmi2", "bitalg", "fp16")),
        *(f"avx{each} avx2" for each in ("vnni", "ifma", "vnniint8", "vnniint16")),
    ],
    modes=r"-(sse|sse2|x87)|.(soft-float|retpoline|lvi-|seses|harden-|reserve-|tagged-).*",
)
