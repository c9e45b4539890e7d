"""Conversions of float16, for x86 CPUs without F16C.

LLVM compiles all float16 arithmetic there to calls of these two names, and expects the compiler's
runtime library to have them. A module that defines them needs no such library.
"""

CONVERSIONS = """\
define internal float @__extendhfsf2(half %value) #0 {
  %narrow = bitcast half %value to i16
  %bits = sext i16 %narrow to i32
  %sign = and i32 %bits, u0x80000000
  %magnitude = and i32 %bits, u0x7FFF
  %moved = shl i32 %magnitude, 13
  %tiny = bitcast i32 %moved to float
  ; Multiplying by 2^112 rebiases the exponent, and normalizes a subnormal.
  %scaled = fmul float %tiny, 0x46F0000000000000
  %finite = bitcast float %scaled to i32
  %special = or i32 %moved, u0x7F800000
  %is_finite = icmp ult i32 %magnitude, u0x7C00
  %unsigned = select i1 %is_finite, i32 %finite, i32 %special
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define internal half @__truncsfhf2(float %value) #0 {
  %bits = bitcast float %value to i32
  %magnitude = and i32 %bits, u0x7FFFFFFF
  ; Floats near 0.5 lie 2^-24 apart, as subnormal results do, so this sum rounds them.
  %absolute = bitcast i32 %magnitude to float
  %sum = fadd float %absolute, 0.5
  %subnormal = bitcast float %sum to i32
  ; Rebias, and round the 13 bits that go to nearest, with ties to even.
  %kept = lshr i32 %magnitude, 13
  %odd = and i32 %kept, 1
  %rebiased = sub i32 %magnitude, u0x37FFF001
  %rounded = add i32 %rebiased, %odd
  %normal = lshr i32 %rounded, 13
  %is_subnormal = icmp ult i32 %magnitude, u0x38800000
  %finite = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %is_nan = icmp ugt i32 %magnitude, u0x7F800000
  %special = select i1 %is_nan, i32 u0x7E00, i32 u0x7C00
  %is_finite = icmp ult i32 %magnitude, u0x47800000
  %unsigned = select i1 %is_finite, i32 %finite, i32 %special
  %high = lshr i32 %bits, 16
  %sign = and i32 %high, u0x8000
  %signed = or i32 %unsigned, %sign
  %narrow = trunc i32 %signed to i16
  %result = bitcast i16 %narrow to half
  ret half %result
}"""
