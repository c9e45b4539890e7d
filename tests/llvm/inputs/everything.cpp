// Makes clang emit as many forms of instruction as it can, with no headers.
typedef int Ints __attribute__((vector_size(16)));
typedef float Floats __attribute__((vector_size(32)));
struct Pair { int a; float b[3]; };
struct __attribute__((packed)) Packed { char c; long l; };
struct Base { virtual int größe() { return 1; } virtual ~Base(); };
struct Derived : virtual Base { int größe() override; };
extern "C" int printf(const char *, ...);
void may_throw(Pair, Packed *);
Derived global;
thread_local int counter;
int table[9];

int exceptions(Pair p, Base *b) {
  Derived local;
  try {
    may_throw(p, nullptr);
    if (!b) throw 3;
  } catch (int n) {
    return n;
  } catch (...) {
    printf("%s \"%%x\" ; @y %f\n", "é", 1e300);
    throw;
  }
  return b->größe() + counter + (int)((long)&table[3] - (long)&global);
}

int atomics(int *p, float *f, int old) {
  __atomic_store_n(p, __atomic_load_n(p + 1, __ATOMIC_ACQUIRE), __ATOMIC_RELEASE);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  __atomic_fetch_add(f, 1.5f, __ATOMIC_RELAXED);
  __atomic_compare_exchange_n((volatile int *)p, &old, 4, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
  return __scoped_atomic_fetch_max(table, old, __ATOMIC_SEQ_CST, __MEMORY_SCOPE_SINGLE);
}

int jumps(int n, int *p) {
  static void *labels[] = {&&first, &&second, &&third};
  asm volatile("/* %0 (\"a\", %%b) */" : "+r"(n) : "m"(*p) : "memory");
  asm goto("" : : "r"(n) : : second);
  switch (n) {
    case -1: return printf("a");
    case 70000: *p = 3;
    case 2: goto *labels[*p];
  }
first:
  n += printf("b");
second:
  n *= printf("c");
third:
  return n;
}

double numbers(double x, long double y, _Complex float z, _BitInt(77) wide, int n, ...) {
  __builtin_va_list list;
  __builtin_va_start(list, n);
  volatile char stack[n];
  stack[1] = __builtin_add_overflow(n, (int)wide / n, &n);
  __builtin_assume_aligned(table, 16);
  return x * -0.1 + (y < 2.5L) + __real(z * z) + __builtin_va_arg(list, int) + stack[0];
}

Ints vectors(Ints a, Floats *f, short *__restrict out, unsigned char *in, int n) {
  for (int i = 0; i < n; i++) out[i] = in[i] * 3 + (in[i] > 9 ? out[i] : 1);
  *f = -*f * 2.0f;
  a[n] = a[1];
  return __builtin_shufflevector(a, a + Ints{1, 2, 3, 4}, 0, -1, 5, 7);
}

#ifdef __ARM_FEATURE_SVE
__SVInt32_t scalable(__SVInt32_t a, __SVInt32_t *b) { return a + *b * 3; }
#endif
