; Forms that clang seldom emits.
%0 = type { i32, <{ i8, ptr addrspace(1) }> }

@"a, b" = global [2 x i32] zeroinitializer

declare void @"%callee"(ptr, ...)
declare i32 @personality(...)

define i32 @unnamed(ptr byval(%0) %0, i32 %1) personality ptr @personality {
  %"5 é" = va_arg ptr %0, i32
  invoke void (ptr, ...) @"%callee"(ptr getelementptr (i8, ptr @"a, b", i64 4), [1 x i8] c"]") [ "deopt"(i32 %1) ]
          to label %"to label" unwind label %pad
"to label":
  %p = phi [1 x i8] [ [i8 undef], %2 ], [ c"[", %"to label" ]
  switch i32 ptrtoint (ptr @"a, b" to i32), label %"to label" []
pad:
  %l = landingpad { ptr, i32 } cleanup catch ptr null filter [1 x ptr] [ptr @"a, b"] filter [0 x ptr] zeroinitializer
  %v = insertvalue %0 poison, ptr addrspace(1) null, 1, 1
  call void inttoptr (i64 8 to ptr)()
  resume { ptr, i32 } %l
}
