; RUN: neoverse-n1 vector
; Bytes that are loaded as one integer and extended twice are one vector load and one extension.

; The plain case.
define <4 x i32> @unsigned(ptr %p) {
; CHECK-LABEL: @unsigned(
; CHECK-NEXT: [[BYTES:%.*]] = load <4 x i8>, ptr %p, align 4
; CHECK-NEXT: %r = zext <4 x i8> [[BYTES]] to <4 x i32>
; CHECK-NEXT: ret <4 x i32> %r
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; With signs.
define <4 x i32> @signed(ptr %p) {
; CHECK-LABEL: @signed(
; CHECK-NEXT: [[BYTES:%.*]] = load <4 x i8>, ptr %p, align 4
; CHECK-NEXT: %r = sext <4 x i8> [[BYTES]] to <4 x i32>
; CHECK-NEXT: ret <4 x i32> %r
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = sext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = sext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; What was extended with zeros has no sign.
define <4 x i32> @unsigned_then_signed(ptr %p) {
; CHECK-LABEL: @unsigned_then_signed(
; CHECK-NEXT: [[BYTES:%.*]] = load <4 x i8>, ptr %p, align 4
; CHECK-NEXT: %r = zext <4 x i8> [[BYTES]] to <4 x i32>
; CHECK-NEXT: ret <4 x i32> %r
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = sext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; The alignment stays.
define <4 x i32> @unaligned(ptr %p) {
; CHECK-LABEL: @unaligned(
; CHECK-NEXT: [[BYTES:%.*]] = load <4 x i8>, ptr %p, align 1
; CHECK-NEXT: %r = zext <4 x i8> [[BYTES]] to <4 x i32>
; CHECK-NEXT: ret <4 x i32> %r
  %word = load i32, ptr %p, align 1
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; The outer nneg is true of the byte 0x80, so it must go.
define <4 x i32> @outer_nneg(ptr %p) {
; CHECK-LABEL: @outer_nneg(
; CHECK-NEXT: [[BYTES:%.*]] = load <4 x i8>, ptr %p, align 4
; CHECK-NEXT: %r = zext <4 x i8> [[BYTES]] to <4 x i32>
; CHECK-NEXT: ret <4 x i32> %r
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext nneg <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; The inner one speaks of the bytes.
define <4 x i32> @inner_nneg(ptr %p) {
; CHECK-LABEL: @inner_nneg(
; CHECK-NEXT: [[BYTES:%.*]] = load <4 x i8>, ptr %p, align 4
; CHECK-NEXT: %r = zext nneg <4 x i8> [[BYTES]] to <4 x i32>
; CHECK-NEXT: ret <4 x i32> %r
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext nneg <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; Both.
define <4 x i32> @both_nneg(ptr %p) {
; CHECK-LABEL: @both_nneg(
; CHECK-NEXT: [[BYTES:%.*]] = load <4 x i8>, ptr %p, align 4
; CHECK-NEXT: %r = zext nneg <4 x i8> [[BYTES]] to <4 x i32>
; CHECK-NEXT: ret <4 x i32> %r
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext nneg <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext nneg <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; The new load stands where the old one did.
define <4 x i32> @overwritten(ptr %p, ptr %q) {
; CHECK-LABEL: @overwritten(
; CHECK-NEXT: [[BYTES:%.*]] = load <4 x i8>, ptr %p, align 4
; CHECK-NEXT: store i32 0
; CHECK-NEXT: %r = zext <4 x i8> [[BYTES]] to <4 x i32>
; CHECK-NEXT: ret <4 x i32> %r
  %word = load i32, ptr %p, align 4
  store i32 0, ptr %q
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; Eight bytes.
define <8 x i32> @eight_unsigned(ptr %p) {
; CHECK-LABEL: @eight_unsigned(
; CHECK-NEXT: [[BYTES:%.*]] = load <8 x i8>, ptr %p, align 8
; CHECK-NEXT: %r = zext <8 x i8> [[BYTES]] to <8 x i32>
; CHECK-NEXT: ret <8 x i32> %r
  %word = load i64, ptr %p, align 8
  %pair = insertelement <2 x i64> zeroinitializer, i64 %word, i64 0
  %bytes = bitcast <2 x i64> %pair to <16 x i8>
  %halves = zext <16 x i8> %bytes to <16 x i16>
  %low = shufflevector <16 x i16> %halves, <16 x i16> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  %r = zext <8 x i16> %low to <8 x i32>
  ret <8 x i32> %r
}

; Eight signed bytes.
define <8 x i32> @eight_signed(ptr %p) {
; CHECK-LABEL: @eight_signed(
; CHECK-NEXT: [[BYTES:%.*]] = load <8 x i8>, ptr %p, align 4
; CHECK-NEXT: %r = sext <8 x i8> [[BYTES]] to <8 x i32>
; CHECK-NEXT: ret <8 x i32> %r
  %word = load i64, ptr %p, align 4
  %pair = insertelement <2 x i64> zeroinitializer, i64 %word, i64 0
  %bytes = bitcast <2 x i64> %pair to <16 x i8>
  %halves = sext <16 x i8> %bytes to <16 x i16>
  %low = shufflevector <16 x i16> %halves, <16 x i16> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  %r = sext <8 x i16> %low to <8 x i32>
  ret <8 x i32> %r
}

; Three bytes.
define <3 x i32> @three_unsigned(ptr %p) {
; CHECK-LABEL: @three_unsigned(
; CHECK-NEXT: [[BYTES:%.*]] = load <3 x i8>, ptr %p, align 4
; CHECK-NEXT: %r = zext <3 x i8> [[BYTES]] to <3 x i32>
; CHECK-NEXT: ret <3 x i32> %r
  %word = load i24, ptr %p, align 4
  %pair = insertelement <2 x i24> zeroinitializer, i24 %word, i64 0
  %bytes = bitcast <2 x i24> %pair to <6 x i8>
  %halves = zext <6 x i8> %bytes to <6 x i16>
  %low = shufflevector <6 x i16> %halves, <6 x i16> poison, <3 x i32> <i32 0, i32 1, i32 2>
  %r = zext <3 x i16> %low to <3 x i32>
  ret <3 x i32> %r
}

; Three signed bytes.
define <3 x i32> @three_signed(ptr %p) {
; CHECK-LABEL: @three_signed(
; CHECK-NEXT: [[BYTES:%.*]] = load <3 x i8>, ptr %p, align 4
; CHECK-NEXT: %r = sext <3 x i8> [[BYTES]] to <3 x i32>
; CHECK-NEXT: ret <3 x i32> %r
  %word = load i24, ptr %p, align 4
  %pair = insertelement <2 x i24> zeroinitializer, i24 %word, i64 0
  %bytes = bitcast <2 x i24> %pair to <6 x i8>
  %halves = sext <6 x i8> %bytes to <6 x i16>
  %low = shufflevector <6 x i16> %halves, <6 x i16> poison, <3 x i32> <i32 0, i32 1, i32 2>
  %r = sext <3 x i16> %low to <3 x i32>
  ret <3 x i32> %r
}

; These two extensions are not one.
define <4 x i32> @signed_then_unsigned(ptr %p) {
; CHECK-LABEL: @signed_then_unsigned(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = sext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = zext
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = sext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; %word has another user.
define <4 x i32> @shared_word(ptr %p, ptr %q) {
; CHECK-LABEL: @shared_word(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = zext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = zext
; CHECK-NEXT: store
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  store i32 %word, ptr %q
  ret <4 x i32> %r
}

; %pair has another user.
define <4 x i32> @shared_pair(ptr %p, ptr %q) {
; CHECK-LABEL: @shared_pair(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = zext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = zext
; CHECK-NEXT: store
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  store <2 x i32> %pair, ptr %q
  ret <4 x i32> %r
}

; %bytes has another user.
define <4 x i32> @shared_bytes(ptr %p, ptr %q) {
; CHECK-LABEL: @shared_bytes(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = zext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = zext
; CHECK-NEXT: store
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  store <8 x i8> %bytes, ptr %q
  ret <4 x i32> %r
}

; %halves has another user.
define <4 x i32> @shared_halves(ptr %p, ptr %q) {
; CHECK-LABEL: @shared_halves(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = zext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = zext
; CHECK-NEXT: store
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  store <8 x i16> %halves, ptr %q
  ret <4 x i32> %r
}

; %low has another user.
define <4 x i32> @shared_low(ptr %p, ptr %q) {
; CHECK-LABEL: @shared_low(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = zext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = zext
; CHECK-NEXT: store
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  store <4 x i16> %low, ptr %q
  ret <4 x i32> %r
}

; A volatile load stays as it is.
define <4 x i32> @volatile(ptr %p) {
; CHECK-LABEL: @volatile(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = zext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = zext
; CHECK-NEXT: ret
  %word = load volatile i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; So does an atomic one.
define <4 x i32> @atomic(ptr %p) {
; CHECK-LABEL: @atomic(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = zext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = zext
; CHECK-NEXT: ret
  %word = load atomic i32, ptr %p unordered, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; The loaded lane is not the one that is used.
define <4 x i32> @other_lane_zext(ptr %p) {
; CHECK-LABEL: @other_lane_zext(
; CHECK-NEXT: ret <4 x i32> zeroinitializer
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 1
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; A byte is repeated, and one is left out.
define <4 x i32> @repeated_byte_zext(ptr %p) {
; CHECK-LABEL: @repeated_byte_zext(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = zext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = zext
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 2>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; A byte from beyond the load is used.
define <4 x i32> @further_byte_zext(ptr %p) {
; CHECK-LABEL: @further_byte_zext(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = zext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = zext
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 4>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; The shuffle picks its second operand.
define <4 x i32> @second_operand_zext(ptr %p, <8 x i16> %other) {
; CHECK-LABEL: @second_operand_zext(
; CHECK-NEXT: %low = shufflevector <8 x i16> %other, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: %r = zext <4 x i16> %low
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = zext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> %other, <4 x i32> <i32 8, i32 9, i32 10, i32 11>
  %r = zext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; The loaded lane is not the one that is used.
define <4 x i32> @other_lane_sext(ptr %p) {
; CHECK-LABEL: @other_lane_sext(
; CHECK-NEXT: ret <4 x i32> zeroinitializer
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 1
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = sext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %r = sext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; A byte is repeated, and one is left out.
define <4 x i32> @repeated_byte_sext(ptr %p) {
; CHECK-LABEL: @repeated_byte_sext(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = sext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = sext
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = sext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 2>
  %r = sext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; A byte from beyond the load is used.
define <4 x i32> @further_byte_sext(ptr %p) {
; CHECK-LABEL: @further_byte_sext(
; CHECK-NEXT: %word = load
; CHECK-NEXT: %pair = insertelement
; CHECK-NEXT: %bytes = bitcast
; CHECK-NEXT: %halves = sext
; CHECK-NEXT: %low = shufflevector
; CHECK-NEXT: %r = sext
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = sext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 4>
  %r = sext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}

; The shuffle picks its second operand.
define <4 x i32> @second_operand_sext(ptr %p, <8 x i16> %other) {
; CHECK-LABEL: @second_operand_sext(
; CHECK-NEXT: %low = shufflevector <8 x i16> %other, <8 x i16> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
; CHECK-NEXT: %r = sext <4 x i16> %low
; CHECK-NEXT: ret
  %word = load i32, ptr %p, align 4
  %pair = insertelement <2 x i32> zeroinitializer, i32 %word, i64 0
  %bytes = bitcast <2 x i32> %pair to <8 x i8>
  %halves = sext <8 x i8> %bytes to <8 x i16>
  %low = shufflevector <8 x i16> %halves, <8 x i16> %other, <4 x i32> <i32 8, i32 9, i32 10, i32 11>
  %r = sext <4 x i16> %low to <4 x i32>
  ret <4 x i32> %r
}
