; RUN: x86-64-v3 vector
; Loads grow and shrink, and stores shrink.

; Only the upper half is used.
define <4 x i32> @shortened(ptr %p) {
; CHECK-LABEL: @shortened(
; CHECK-NEXT: [[UPPER:%.*]] = getelementptr i8, ptr %p, i64 16
; CHECK-NEXT: [[R:%.*]] = load <4 x i32>, ptr [[UPPER]], align 16
; CHECK-NEXT: ret <4 x i32> [[R]]
  %all = load <8 x i32>, ptr %p, align 32
  %r = shufflevector <8 x i32> %all, <8 x i32> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  ret <4 x i32> %r
}

; The whole vector may be read.
define <8 x i16> @widened(ptr dereferenceable(16) %p) {
; CHECK-LABEL: @widened(
; CHECK-NEXT: %q = getelementptr
; CHECK-NEXT: getelementptr i8, ptr %q, i64 -2
; CHECK-NEXT: load <8 x i16>, ptr {{.*}}, align 2
; CHECK-NEXT: ret
  %q = getelementptr inbounds i16, ptr %p, i64 1
  %x = load i16, ptr %q, align 2
  %r = insertelement <8 x i16> poison, i16 %x, i64 1
  ret <8 x i16> %r
}

; Its last byte may not.
define <8 x i16> @not_dereferenceable(ptr dereferenceable(15) %p) {
; CHECK-LABEL: @not_dereferenceable(
; CHECK-NEXT: %q = getelementptr
; CHECK-NEXT: %x = load
; CHECK-NEXT: %r = insertelement
; CHECK-NEXT: ret
  %q = getelementptr inbounds i16, ptr %p, i64 1
  %x = load i16, ptr %q, align 2
  %r = insertelement <8 x i16> poison, i16 %x, i64 1
  ret <8 x i16> %r
}

; A lane chosen at run time is loaded alone, and never from outside the vector.
define i32 @one_lane(ptr %p, i64 %i) {
; CHECK-LABEL: @one_lane(
; CHECK-NEXT: freeze i64 %i
; CHECK-NEXT: and i64 {{.*}}, 7
; CHECK-NEXT: getelementptr i32, ptr %p
; CHECK-NEXT: load i32, ptr {{.*}}, align 4
; CHECK-NEXT: ret
  %all = load <8 x i32>, ptr %p, align 32
  %r = extractelement <8 x i32> %all, i64 %i
  ret i32 %r
}

; The lane is known only after the memory has changed.
define i32 @one_lane_too_late(ptr %p, ptr %q) {
; CHECK-LABEL: @one_lane_too_late(
; CHECK-NEXT: %all = load
; CHECK-NEXT: store
; CHECK-NEXT: %i = load
; CHECK-NEXT: %r = extractelement
; CHECK-NEXT: ret
  %all = load <8 x i32>, ptr %p, align 32
  store i32 0, ptr %p
  %i = load i64, ptr %q
  %r = extractelement <8 x i32> %all, i64 %i
  ret i32 %r
}

; One lane changes.
define void @single_store(ptr %p, i32 %x) {
; CHECK-LABEL: @single_store(
; CHECK-NEXT: [[LANE:%.*]] = getelementptr inbounds i32, ptr %p, i64 2
; CHECK-NEXT: store i32 %x, ptr [[LANE]], align 8
; CHECK-NEXT: ret
  %old = load <4 x i32>, ptr %p, align 16
  %new = insertelement <4 x i32> %old, i32 %x, i64 2
  store <4 x i32> %new, ptr %p, align 16
  ret void
}

; The other lanes may have changed, and are put back.
define void @restoring_store(ptr %p, ptr %q, i32 %x) {
; CHECK-LABEL: @restoring_store(
; CHECK-NEXT: %old = load
; CHECK-NEXT: store
; CHECK-NEXT: %new = insertelement
; CHECK-NEXT: store
; CHECK-NEXT: ret
  %old = load <4 x i32>, ptr %p, align 16
  store i32 0, ptr %q
  %new = insertelement <4 x i32> %old, i32 %x, i64 2
  store <4 x i32> %new, ptr %p, align 16
  ret void
}
