; RUN: x86-64-v3 vector
; A reduction does not mind the order of its lanes.

; A tree of shuffles.
define i32 @tree(<4 x i32> %a) {
; CHECK-LABEL: @tree(
; CHECK-NEXT: %r = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %a)
; CHECK-NEXT: ret
  %upper = shufflevector <4 x i32> %a, <4 x i32> poison, <4 x i32> <i32 2, i32 3, i32 poison, i32 poison>
  %two = add <4 x i32> %a, %upper
  %odd = shufflevector <4 x i32> %two, <4 x i32> poison, <4 x i32> <i32 1, i32 poison, i32 poison, i32 poison>
  %one = add <4 x i32> %two, %odd
  %r = extractelement <4 x i32> %one, i64 0
  ret i32 %r
}

; A shuffle under lane-wise work.
define i32 @of_shuffle(<4 x i32> %a) {
; CHECK-LABEL: @of_shuffle(
; CHECK-NEXT: mul <4 x i32> %a, <i32 9, i32 7, i32 5, i32 3>
; CHECK-NEXT: %r = call i32 @llvm.vector.reduce.smax
; CHECK-NEXT: ret
  %x = shufflevector <4 x i32> %a, <4 x i32> poison, <4 x i32> <i32 3, i32 2, i32 1, i32 0>
  %y = mul <4 x i32> %x, <i32 3, i32 5, i32 7, i32 9>
  %r = call i32 @llvm.vector.reduce.smax(<4 x i32> %y)
  ret i32 %r
}

; A shuffle that repeats a lane matters to a sum.
define i32 @of_repeats(<4 x i32> %a) {
; CHECK-LABEL: @of_repeats(
; CHECK-NEXT: %x = shufflevector
; CHECK-NEXT: %r = call
; CHECK-NEXT: ret
  %x = shufflevector <4 x i32> %a, <4 x i32> poison, <4 x i32> <i32 0, i32 1, i32 1, i32 3>
  %r = call i32 @llvm.vector.reduce.add(<4 x i32> %x)
  ret i32 %r
}

; Two reductions are one.
define i32 @pair(<8 x i32> %a, <8 x i32> %b) {
; CHECK-LABEL: @pair(
; CHECK-NEXT: sub <8 x i32> %a, %b
; CHECK-NEXT: %r = call i32 @llvm.vector.reduce.add
; CHECK-NEXT: ret
  %x = call i32 @llvm.vector.reduce.add(<8 x i32> %a)
  %y = call i32 @llvm.vector.reduce.add(<8 x i32> %b)
  %r = sub i32 %x, %y
  ret i32 %r
}

; One lane is extended, and not all.
define i64 @of_cast(<8 x i16> %a) {
; CHECK-LABEL: @of_cast(
; CHECK-NEXT: call i16 @llvm.vector.reduce.or.v8i16(<8 x i16> %a)
; CHECK-NEXT: %r = zext i16
; CHECK-NEXT: ret
  %x = zext <8 x i16> %a to <8 x i64>
  %r = call i64 @llvm.vector.reduce.or(<8 x i64> %x)
  ret i64 %r
}

; A sum would overflow.
define i32 @sum_of_cast(<8 x i16> %a) {
; CHECK-LABEL: @sum_of_cast(
; CHECK-NEXT: %x = zext
; CHECK-NEXT: %r = call
; CHECK-NEXT: ret
  %x = zext <8 x i16> %a to <8 x i32>
  %r = call i32 @llvm.vector.reduce.add(<8 x i32> %x)
  ret i32 %r
}
