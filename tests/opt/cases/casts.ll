; RUN: x86-64-v3 vector,fixed-point
; Operations move to the narrow side of their casts.

; A bit operation.
define <8 x i32> @bitwise(<8 x i16> %a, <8 x i16> %b) {
; CHECK-LABEL: @bitwise(
; CHECK-NEXT: xor <8 x i16> %a, %b
; CHECK-NEXT: %r = sext
; CHECK-NEXT: ret
  %x = sext <8 x i16> %a to <8 x i32>
  %y = sext <8 x i16> %b to <8 x i32>
  %r = xor <8 x i32> %x, %y
  ret <8 x i32> %r
}

; Masks side by side are one mask.
define i32 @masks(<16 x i8> %a, <16 x i8> %b) {
; CHECK-LABEL: @masks(
; CHECK-NEXT: shufflevector <16 x i8> %a, <16 x i8> %b
; CHECK-NEXT: icmp slt <32 x i8>
; CHECK-NEXT: %r = bitcast <32 x i1>
; CHECK-NEXT: ret
  %p = icmp slt <16 x i8> %a, zeroinitializer
  %q = icmp slt <16 x i8> %b, zeroinitializer
  %low = bitcast <16 x i1> %p to i16
  %high = bitcast <16 x i1> %q to i16
  %x = zext i16 %low to i32
  %y = zext i16 %high to i32
  %up = shl i32 %y, 16
  %r = or disjoint i32 %up, %x
  ret i32 %r
}

; Values that fit in bytes are worked on as bytes.
define <16 x i8> @shrunk(<16 x i8> %a, <16 x i8> %b) {
; CHECK-LABEL: @shrunk(
; CHECK-NEXT: %r = call <16 x i8> @llvm.uadd.sat.v16i8(
; CHECK-NEXT: ret
  %x = zext <16 x i8> %a to <16 x i32>
  %y = zext <16 x i8> %b to <16 x i32>
  %sum = add <16 x i32> %x, %y
  %top = call <16 x i32> @llvm.smin(<16 x i32> %sum, <16 x i32> splat (i32 255))
  %r = trunc <16 x i32> %top to <16 x i8>
  ret <16 x i8> %r
}

; The mask clears the copies of the sign.
define <8 x i64> @mask_before_extension(<8 x i16> %a) {
; CHECK-LABEL: @mask_before_extension(
; CHECK-NEXT: [[MASKED:%.*]] = and <8 x i16> %a, splat (i16 7)
; CHECK-NEXT: %r = zext <8 x i16> [[MASKED]]
  %wide = sext <8 x i16> %a to <8 x i64>
  %r = and <8 x i64> %wide, splat (i64 7)
  ret <8 x i64> %r
}

define <8 x i64> @constant_that_no_extension_makes(<8 x i16> %a) {
; CHECK-LABEL: @constant_that_no_extension_makes(
; CHECK: %r = or <8 x i64> %wide
  %wide = sext <8 x i16> %a to <8 x i64>
  %r = or <8 x i64> %wide, splat (i64 32768)
  ret <8 x i64> %r
}
