"""LLVM's AArch64 CPUs, each with those of its features that our code can use."""

from lanefold.targets.family import Family, by_name

_V8 = "fp-armv8 neon"
_DOT = f"{_V8} rdm fullfp16 dotprod"

_GROUPS = {
    "cortex-a34 cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73 apple-a7 apple-a8 apple-a9"
    " exynos-m3 kryo thunderx thunderxt81 thunderxt83 thunderxt88": _V8,
    "apple-a10 falkor thunderx2t99 thunderx3t110": f"{_V8} rdm",
    "saphira": f"{_V8} rdm dotprod",
    "a64fx apple-a11 apple-a12 carmel": f"{_V8} rdm fullfp16",
    "cortex-a55 cortex-a65 cortex-a75 cortex-a76 cortex-a77 cortex-a78 cortex-a78c cortex-x1"
    " cortex-x1c neoverse-e1 neoverse-n1 apple-a13 apple-a14 apple-m1 exynos-m4 exynos-m5"
    " tsv110 cortex-a65ae cortex-a76ae cortex-a78ae cortex-r82 cortex-r82ae": _DOT,
    "cortex-a510 cortex-a520 cortex-a710 cortex-a715 cortex-a720 cortex-a725 cortex-x2 cortex-x3"
    " cortex-x4 cortex-x925 neoverse-n2 neoverse-n3 neoverse-v1 neoverse-v2 neoverse-v3 apple-a15"
    " apple-a16 apple-a17 apple-a18 apple-a19 apple-m2 apple-m3 apple-m4 apple-m5 ampere1 ampere1a"
    " ampere1b ampere1c cobalt-100 gb10 grace olympus oryon-1 fujitsu-monaka c1-nano c1-pro"
    " c1-premium c1-ultra cortex-a320 cortex-a520ae cortex-a720ae neoverse-512tvb"
    " neoverse-v3ae": f"{_DOT} i8mm",
}
# A linker takes an object for an older version of a system, but warns of one for a newer.
_SYSTEMS = {
    "linux": "aarch64-unknown-linux-gnu",
    "android": "aarch64-unknown-linux-android21",
    "macos": "arm64-apple-macosx11.0.0",
    "ios": "arm64-apple-ios12.0.0",
    "ios-simulator": "arm64-apple-ios14.0.0-simulator",
}

FAMILY = Family(
    package=__package__,
    architecture="aarch64",
    triple=_SYSTEMS["linux"],
    features=by_name(_GROUPS),
    baseline=frozenset(_V8.split()),
    implies=["dotprod neon fp-armv8", "rdm neon", "i8mm neon", "fullfp16 fp-armv8"],
    modes=r"-(neon|fp-armv8)|.(reserve|call-saved|harden|fix|tpidr|strict|outline|tagged)-.*",
    generic=["aarch64", "armv8-a"],
    systems=_SYSTEMS,
    usual={"apple-m": "macos", "apple-a": "ios"},
)
