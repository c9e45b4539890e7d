; RUN: x86-64-v3 vector
; Work on one lane becomes scalar, and like work on many lanes becomes a vector.

; Only one lane holds anything.
define <4 x i32> @scalarized(i32 %a, i32 %b) {
; CHECK-LABEL: @scalarized(
; CHECK-NEXT: [[PRODUCT:%.*]] = mul i32 %a, %b
; CHECK-NEXT: %r = insertelement <4 x i32> poison, i32 [[PRODUCT]], i64 0
; CHECK-NEXT: ret
  %x = insertelement <4 x i32> poison, i32 %a, i64 0
  %y = insertelement <4 x i32> poison, i32 %b, i64 0
  %r = mul <4 x i32> %x, %y
  ret <4 x i32> %r
}

; One extraction serves for two.
define i32 @extracted_after(<4 x i32> %a, <4 x i32> %b) {
; CHECK-LABEL: @extracted_after(
; CHECK-NEXT: xor <4 x i32> %a, %b
; CHECK-NEXT: %r = extractelement
; CHECK-NEXT: ret
  %x = extractelement <4 x i32> %a, i64 2
  %y = extractelement <4 x i32> %b, i64 2
  %r = xor i32 %x, %y
  ret i32 %r
}

; A chain of extractions and insertions is a shuffle.
define <4 x i32> @chain(<4 x i32> %a, <4 x i32> %b) {
; CHECK-LABEL: @chain(
; CHECK-NEXT: %r = shufflevector <4 x i32> %a, <4 x i32> %b, <4 x i32> <i32 0, i32 5, i32 2, i32 7>
; CHECK-NEXT: ret
  %x = extractelement <4 x i32> %b, i64 1
  %y = extractelement <4 x i32> %b, i64 3
  %half = insertelement <4 x i32> %a, i32 %x, i64 1
  %r = insertelement <4 x i32> %half, i32 %y, i64 3
  ret <4 x i32> %r
}

; A lane that is taken out, negated and put back never leaves the vector.
define <4 x float> @negated_lane(<4 x float> %a, <4 x float> %b) {
; CHECK-LABEL: @negated_lane(
; CHECK-NEXT: fneg <4 x float> %a
; CHECK-NEXT: %r = shufflevector
; CHECK-NEXT: ret
  %x = extractelement <4 x float> %a, i64 2
  %n = fneg float %x
  %r = insertelement <4 x float> %b, float %n, i64 2
  ret <4 x float> %r
}

; A division by a poison lane is never reached.
define <4 x i32> @trapping(<4 x i32> %a, i32 %b) {
; CHECK-LABEL: @trapping(
; CHECK-NEXT: ret <4 x i32> poison
  %d = insertelement <4 x i32> poison, i32 %b, i64 0
  %r = udiv <4 x i32> %a, %d
  ret <4 x i32> %r
}

; The sums are seen together, whichever way round each is written.
define <4 x i32> @horizontal_add(<4 x i32> %a, <4 x i32> %b) {
; CHECK-LABEL: @horizontal_add(
; CHECK-DAG: <i32 0, i32 2, i32 poison, i32 6>
; CHECK-DAG: <i32 1, i32 3, i32 poison, i32 7>
; CHECK: %r = add <4 x i32>
; CHECK-NEXT: ret
  %a0 = extractelement <4 x i32> %a, i64 0
  %a1 = extractelement <4 x i32> %a, i64 1
  %a3 = extractelement <4 x i32> %a, i64 3
  %a2 = extractelement <4 x i32> %a, i64 2
  %b2 = extractelement <4 x i32> %b, i64 2
  %b3 = extractelement <4 x i32> %b, i64 3
  %x = add i32 %a0, %a1
  %y = add i32 %a3, %a2
  %z = add i32 %b2, %b3
  %one = insertelement <4 x i32> poison, i32 %x, i64 0
  %two = insertelement <4 x i32> %one, i32 %y, i64 1
  %r = insertelement <4 x i32> %two, i32 %z, i64 3
  ret <4 x i32> %r
}

define i1 @two_comparisons_at_once(<4 x i32> %a) {
; CHECK-LABEL: @two_comparisons_at_once(
; CHECK-NEXT: icmp {{.*}} <4 x i32>
; CHECK-NOT: icmp
; CHECK: %r = extractelement <4 x i1>
  %x = extractelement <4 x i32> %a, i64 3
  %y = extractelement <4 x i32> %a, i64 1
  %p = icmp sgt i32 %x, 5
  %q = icmp sgt i32 %y, -9
  %r = or i1 %p, %q
  ret i1 %r
}

; A branch wants its comparison in the flags.
define i32 @compared_for_a_branch(<4 x i32> %a, <4 x i32> %b) {
; CHECK-LABEL: @compared_for_a_branch(
; CHECK: %p = icmp sgt i32 %x, %y
  %x = extractelement <4 x i32> %a, i64 0
  %y = extractelement <4 x i32> %b, i64 1
  %p = icmp sgt i32 %x, %y
  br i1 %p, label %yes, label %no
yes:
  ret i32 1
no:
  ret i32 7
}

; An undefined amount may be too large, so the other lane needs no value.
define <2 x i64> @shifted_by_undef(i64 %x) {
; CHECK-LABEL: @shifted_by_undef(
; CHECK-NEXT: lshr i64 5, %x
; CHECK-NEXT: %r = insertelement <2 x i64> poison
  %amounts = insertelement <2 x i64> undef, i64 %x, i64 0
  %r = lshr <2 x i64> splat (i64 5), %amounts
  ret <2 x i64> %r
}
