; RUN: neoverse-n1 vector
; RUN: x86-64-v3 vector
; A shuffle of one source moves above a lane-wise operation where that leaves less to do.

; Half of a signed saturating sum.
define <4 x i32> @signed_sum(<8 x i32> %a, <8 x i32> %b) {
; CHECK-LABEL: @signed_sum(
; CHECK-NEXT: [[A:%.*]] = shufflevector <8 x i32> %a, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: [[B:%.*]] = shufflevector <8 x i32> %b, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: %low = call <4 x i32> @llvm.sadd.sat.{{.*}}(<4 x i32> [[A]], <4 x i32> [[B]])
; CHECK-NEXT: ret <4 x i32> %low
  %all = call <8 x i32> @llvm.sadd.sat(<8 x i32> %a, <8 x i32> %b)
  %low = shufflevector <8 x i32> %all, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  ret <4 x i32> %low
}

; Half of an unsigned one.
define <4 x i32> @unsigned_sum(<8 x i32> %a, <8 x i32> %b) {
; CHECK-LABEL: @unsigned_sum(
; CHECK-NEXT: [[A:%.*]] = shufflevector <8 x i32> %a, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: [[B:%.*]] = shufflevector <8 x i32> %b, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: %low = call <4 x i32> @llvm.uadd.sat.{{.*}}(<4 x i32> [[A]], <4 x i32> [[B]])
; CHECK-NEXT: ret <4 x i32> %low
  %all = call <8 x i32> @llvm.uadd.sat(<8 x i32> %a, <8 x i32> %b)
  %low = shufflevector <8 x i32> %all, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  ret <4 x i32> %low
}

; Three operands, and the flags stay.
define <4 x float> @fused(<8 x float> %a, <8 x float> %b, <8 x float> %c) {
; CHECK-LABEL: @fused(
; CHECK-NEXT: [[A:%.*]] = shufflevector <8 x float> %a, <8 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: [[B:%.*]] = shufflevector <8 x float> %b, <8 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: [[C:%.*]] = shufflevector <8 x float> %c, <8 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: %low = call nnan nsz <4 x float> @llvm.fma.{{.*}}(<4 x float> [[A]], <4 x float> [[B]], <4 x float> [[C]])
; CHECK-NEXT: ret <4 x float> %low
  %all = call nnan nsz <8 x float> @llvm.fma(<8 x float> %a, <8 x float> %b, <8 x float> %c)
  %low = shufflevector <8 x float> %all, <8 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  ret <4 x float> %low
}

; An operand that is no vector stays as it is.
define <4 x i32> @magnitude(<8 x i32> %a) {
; CHECK-LABEL: @magnitude(
; CHECK-NEXT: [[A:%.*]] = shufflevector <8 x i32> %a, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: %low = call <4 x i32> @llvm.abs.{{.*}}(<4 x i32> [[A]], i1 false)
; CHECK-NEXT: ret <4 x i32> %low
  %all = call <8 x i32> @llvm.abs(<8 x i32> %a, i1 false)
  %low = shufflevector <8 x i32> %all, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  ret <4 x i32> %low
}

; So does one of an intrinsic that we know only to be lane-wise.
define <4 x float> @power(<8 x float> %a) {
; CHECK-LABEL: @power(
; CHECK-NEXT: [[A:%.*]] = shufflevector <8 x float> %a, <8 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: %low = call <4 x float> @llvm.powi.{{.*}}(<4 x float> [[A]], i32 3)
; CHECK-NEXT: ret <4 x float> %low
  %all = call <8 x float> @llvm.powi(<8 x float> %a, i32 3)
  %low = shufflevector <8 x float> %all, <8 x float> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  ret <4 x float> %low
}

; The widest lanes.
define <2 x i64> @wide_lanes(<4 x i64> %a, <4 x i64> %b) {
; CHECK-LABEL: @wide_lanes(
; CHECK-NEXT: [[A:%.*]] = shufflevector <4 x i64> %a, <4 x i64> poison, <2 x i32> <i32 0, i32 1>
; CHECK-NEXT: [[B:%.*]] = shufflevector <4 x i64> %b, <4 x i64> poison, <2 x i32> <i32 0, i32 1>
; CHECK-NEXT: %low = call <2 x i64> @llvm.sadd.sat.{{.*}}(<2 x i64> [[A]], <2 x i64> [[B]])
; CHECK-NEXT: ret <2 x i64> %low
  %all = call <4 x i64> @llvm.sadd.sat(<4 x i64> %a, <4 x i64> %b)
  %low = shufflevector <4 x i64> %all, <4 x i64> poison, <2 x i32> <i32 0, i32 1>
  ret <2 x i64> %low
}

; Narrow lanes.
define <8 x i16> @narrow_lanes(<16 x i16> %a, <16 x i16> %b) {
; CHECK-LABEL: @narrow_lanes(
; CHECK-NEXT: [[A:%.*]] = shufflevector <16 x i16> %a, <16 x i16> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
; CHECK-NEXT: [[B:%.*]] = shufflevector <16 x i16> %b, <16 x i16> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
; CHECK-NEXT: %low = call <8 x i16> @llvm.sadd.sat.{{.*}}(<8 x i16> [[A]], <8 x i16> [[B]])
; CHECK-NEXT: ret <8 x i16> %low
  %all = call <16 x i16> @llvm.sadd.sat(<16 x i16> %a, <16 x i16> %b)
  %low = shufflevector <16 x i16> %all, <16 x i16> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  ret <8 x i16> %low
}

; The unused operand may be undef too.
define <4 x i32> @undef_operand(<8 x i32> %a, <8 x i32> %b) {
; CHECK-LABEL: @undef_operand(
; CHECK-NEXT: [[A:%.*]] = shufflevector <8 x i32> %a, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: [[B:%.*]] = shufflevector <8 x i32> %b, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: %low = call <4 x i32> @llvm.sadd.sat.{{.*}}(<4 x i32> [[A]], <4 x i32> [[B]])
; CHECK-NEXT: ret <4 x i32> %low
  %all = call <8 x i32> @llvm.sadd.sat(<8 x i32> %a, <8 x i32> %b)
  %low = shufflevector <8 x i32> %all, <8 x i32> undef, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  ret <4 x i32> %low
}

; Plain operators move too.
define <4 x i32> @plain_operator(<8 x i32> %a, <8 x i32> %b) {
; CHECK-LABEL: @plain_operator(
; CHECK-NEXT: shufflevector <8 x i32> %a
; CHECK-NEXT: shufflevector <8 x i32> %b
; CHECK-NEXT: %low = add nsw <4 x i32>
; CHECK-NEXT: ret
  %all = add nsw <8 x i32> %a, %b
  %low = shufflevector <8 x i32> %all, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  ret <4 x i32> %low
}

; One shuffle would become two.
define <4 x i32> @reordered(<4 x i32> %a, <4 x i32> %b) {
; CHECK-LABEL: @reordered(
; CHECK-NEXT: %all = call
; CHECK-NEXT: %r = shufflevector
; CHECK-NEXT: ret
  %all = call <4 x i32> @llvm.sadd.sat(<4 x i32> %a, <4 x i32> %b)
  %r = shufflevector <4 x i32> %all, <4 x i32> poison, <4 x i32> <i32 3, i32 0, i32 1, i32 2>
  ret <4 x i32> %r
}

; The shuffle has a second source.
define <4 x i32> @two_sources(<4 x i32> %a, <4 x i32> %b, <4 x i32> %c) {
; CHECK-LABEL: @two_sources(
; CHECK-NEXT: %all = call
; CHECK-NEXT: %r = shufflevector
; CHECK-NEXT: ret
  %all = call <4 x i32> @llvm.sadd.sat(<4 x i32> %a, <4 x i32> %b)
  %r = shufflevector <4 x i32> %all, <4 x i32> %c, <4 x i32> <i32 0, i32 4, i32 1, i32 5>
  ret <4 x i32> %r
}

; The whole result is needed anyway.
define <4 x i32> @shared(<8 x i32> %a, <8 x i32> %b, ptr %p) {
; CHECK-LABEL: @shared(
; CHECK-NEXT: %all = call
; CHECK-NEXT: store
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: ret
  %all = call <8 x i32> @llvm.sadd.sat(<8 x i32> %a, <8 x i32> %b)
  store <8 x i32> %all, ptr %p
  %low = shufflevector <8 x i32> %all, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  ret <4 x i32> %low
}
