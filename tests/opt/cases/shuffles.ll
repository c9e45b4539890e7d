; RUN: x86-64-v3 vector
; Shuffles compose, and move through what is lane-wise.

; Two reversals cancel, through a whole tree.
define <4 x i32> @identity_through_tree(<4 x i32> %a, <4 x i32> %b, <4 x i32> %c) {
; CHECK-LABEL: @identity_through_tree(
; CHECK-NEXT: icmp slt <4 x i32> %a, %b
; CHECK-NEXT: add <4 x i32> %c, <i32 4, i32 3, i32 2, i32 1>
; CHECK-NEXT: %r = select
; CHECK-NEXT: ret
  %ra = shufflevector <4 x i32> %a, <4 x i32> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  %rb = shufflevector <4 x i32> %b, <4 x i32> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  %rc = shufflevector <4 x i32> %c, <4 x i32> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  %less = icmp slt <4 x i32> %ra, %rb
  %sum = add <4 x i32> %rc, <i32 1, i32 2, i32 3, i32 4>
  %pick = select <4 x i1> %less, <4 x i32> %sum, <4 x i32> %rb
  %r = shufflevector <4 x i32> %pick, <4 x i32> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  ret <4 x i32> %r
}

; Halves that are split, worked on alike and joined are worked on whole.
define <8 x i32> @split_and_joined(<8 x i32> %a, <8 x i32> %b) {
; CHECK-LABEL: @split_and_joined(
; CHECK-NEXT: %r = sub nsw <8 x i32> %a, %b
; CHECK-NEXT: ret
  %a0 = shufflevector <8 x i32> %a, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %a1 = shufflevector <8 x i32> %a, <8 x i32> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %b0 = shufflevector <8 x i32> %b, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %b1 = shufflevector <8 x i32> %b, <8 x i32> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %r0 = sub nsw nuw <4 x i32> %a0, %b0
  %r1 = sub nsw <4 x i32> %a1, %b1
  %r = shufflevector <4 x i32> %r0, <4 x i32> %r1, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  ret <8 x i32> %r
}

; A shuffle of two casts is a cast of a shuffle.
define <8 x float> @of_casts(<4 x i32> %a, <4 x i32> %b) {
; CHECK-LABEL: @of_casts(
; CHECK-NEXT: shufflevector <4 x i32> %a, <4 x i32> %b
; CHECK-NEXT: %r = sitofp <8 x i32>
; CHECK-NEXT: ret
  %x = sitofp <4 x i32> %a to <4 x float>
  %y = sitofp <4 x i32> %b to <4 x float>
  %r = shufflevector <4 x float> %x, <4 x float> %y, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  ret <8 x float> %r
}

; Shuffles compose through a bitcast.
define <2 x i64> @through_bitcast(<4 x i32> %a) {
; CHECK-LABEL: @through_bitcast(
; CHECK-NEXT: %r = bitcast <4 x i32> %a to <2 x i64>
; CHECK-NEXT: ret
  %swapped = shufflevector <4 x i32> %a, <4 x i32> poison, <4 x i32> <i32 2, i32 3, i32 0, i32 1>
  %wide = bitcast <4 x i32> %swapped to <2 x i64>
  %r = shufflevector <2 x i64> %wide, <2 x i64> poison, <2 x i32> <i32 1, i32 0>
  ret <2 x i64> %r
}

; Like shuffles of the operands become one of the result.
define <4 x float> @after_operation(<4 x float> %a, <4 x float> %b) {
; CHECK-LABEL: @after_operation(
; CHECK-NEXT: fdiv arcp <4 x float> %a, %b
; CHECK-NEXT: %r = shufflevector
; CHECK-NEXT: ret
  %x = shufflevector <4 x float> %a, <4 x float> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  %y = shufflevector <4 x float> %b, <4 x float> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  %r = fdiv arcp <4 x float> %x, %y
  ret <4 x float> %r
}

; A butterfly uses half of each result, so each is computed at half the width.
define <16 x i32> @butterfly(<8 x i32> %a, <8 x i32> %b) {
; CHECK-LABEL: @butterfly(
; CHECK-NEXT: add <8 x i32> %a, %b
; CHECK-NEXT: sub <8 x i32> %a, %b
; CHECK-NEXT: %r = shufflevector <8 x i32>
; CHECK-NEXT: ret
  %x = shufflevector <8 x i32> %a, <8 x i32> poison, <16 x i32> <i32 0, i32 0, i32 1, i32 1, i32 2, i32 2, i32 3, i32 3, i32 4, i32 4, i32 5, i32 5, i32 6, i32 6, i32 7, i32 7>
  %y = shufflevector <8 x i32> %b, <8 x i32> poison, <16 x i32> <i32 0, i32 0, i32 1, i32 1, i32 2, i32 2, i32 3, i32 3, i32 4, i32 4, i32 5, i32 5, i32 6, i32 6, i32 7, i32 7>
  %sums = add <16 x i32> %x, %y
  %differences = sub <16 x i32> %x, %y
  %r = shufflevector <16 x i32> %sums, <16 x i32> %differences, <16 x i32> <i32 0, i32 17, i32 2, i32 19, i32 4, i32 21, i32 6, i32 23, i32 8, i32 25, i32 10, i32 27, i32 12, i32 29, i32 14, i32 31>
  ret <16 x i32> %r
}

; A poison lane must not reach a divisor.
define <4 x i32> @poison_lane_and_divisor(<4 x i32> %a, <4 x i32> %b, <4 x i32> %d) {
; CHECK-LABEL: @poison_lane_and_divisor(
; CHECK-NEXT: %x = srem
; CHECK-NEXT: %y = srem
; CHECK-NEXT: %r = shufflevector
; CHECK-NEXT: ret
  %x = srem <4 x i32> %a, %d
  %y = srem <4 x i32> %b, %d
  %r = shufflevector <4 x i32> %x, <4 x i32> %y, <4 x i32> <i32 4, i32 1, i32 poison, i32 7>
  ret <4 x i32> %r
}

; An undef lane must not become poison.
define <4 x i32> @undef_lane(<4 x i32> %a) {
; CHECK-LABEL: @undef_lane(
; CHECK-NEXT: %r = shufflevector <4 x i32> {{.*}}undef{{.*}}, <4 x i32> <i32 {{[0-9]}},
; CHECK-NEXT: ret
  %x = shufflevector <4 x i32> %a, <4 x i32> undef, <4 x i32> <i32 1, i32 0, i32 4, i32 2>
  %r = shufflevector <4 x i32> %x, <4 x i32> poison, <4 x i32> <i32 2, i32 1, i32 0, i32 3>
  ret <4 x i32> %r
}
