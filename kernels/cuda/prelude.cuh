// Types and scalar helpers for the expressions of the op table. Each mirrors a function of internal/scalar.

#define DEVICE __device__ __forceinline__
#define FALLBACK __device__ __noinline__  // rarely taken, so kept out of line

// Keeps a kernel from copying an argument that it takes the address of.
#if __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// Element types, under the names of their dtypes.
typedef unsigned char bool_t;
typedef unsigned char uint8_t;
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef long long int_t;
struct float16_t { u16 bits; };
struct bfloat16_t { u16 bits; };
typedef float float32_t;
typedef double float64_t;

DEVICE u32 bits(float x) { return __float_as_uint(x); }
DEVICE u64 bits(double x) { return __double_as_longlong(x); }
DEVICE float from_bits(u32 b) { return __uint_as_float(b); }
DEVICE double from_bits(u64 b) { return __longlong_as_double(b); }

template <class T> DEVICE T constant(u64 b) { return T(b); }
template <> DEVICE float16_t constant(u64 b) { return {u16(b)}; }
template <> DEVICE bfloat16_t constant(u64 b) { return {u16(b)}; }
template <> DEVICE float constant(u64 b) { return from_bits(u32(b)); }
template <> DEVICE double constant(u64 b) { return from_bits(b); }

template <class To, class From> DEVICE To cast(From x) { return To(x); }

template <> DEVICE float cast(float16_t h) {
  float f;
  asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(h.bits));
  return f;
}

template <> DEVICE float16_t cast(float f) {
  float16_t h;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h.bits) : "f"(f));
  return h;
}

template <> DEVICE float cast(bfloat16_t h) { return from_bits(u32(h.bits) << 16); }

template <> DEVICE bfloat16_t cast(float f) {
  u32 b = bits(f);
#if __CUDA_ARCH__ >= 800  // the form for a pair is the faster one
  asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(b) : "f"(f));
  return {u16(b)};
#else
  return {f != f ? u16(0x7fc0) : u16((b + 0x7fff + (b >> 16 & 1)) >> 16)};
#endif
}

// Pack is neighbouring elements that move at once, in pieces of up to 16 bytes.
template <class T, int W> struct alignas(sizeof(T) * W < 16 ? sizeof(T) * W : 16) Pack { T at[W]; };

template <class T> DEVICE T infinity() { return from_bits(0x7f800000u); }

// These are within 2 ulp of a float, and flush subnormals.
DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float fast_inverse(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
constexpr float LOG2E = 1.44269504f;
DEVICE float fast_exp(float x) { return fast_exp2(x * LOG2E); }

template <class Math> DEVICE double Erf(Math &, double x) { return erf(x); }

// A kernel reports bad operands by setting a flag, which the host reads when it next waits for the device.
enum { ZERO_DIVISOR = 1, OUT_OF_RANGE = 2 };

// A call whose indices are trusted has no flags.
DEVICE void refuse(u32 *flags) {
  if (flags) flags[OUT_OF_RANGE - 1] = 1;
}

template <class To, class From> DEVICE To narrow(From x, u32 &fault) {
  if (int64_t(To(x)) != int64_t(x)) fault = OUT_OF_RANGE;
  if constexpr (From(1) / 2 != 0) {
    if (!(fabs(x) < From(0x1p63))) fault = OUT_OF_RANGE;
  }
  return To(x);
}

// Whether x is zero or |x| is above a bound, in one comparison: doubling drops the sign, and a zero then wraps round.
template <class T> DEVICE bool zero_or_above(T x, T bound) { return 2 * bits(x) - 1 > 2 * bits(bound); }

// Plain is IEEE arithmetic as the compiler gives it: each division, root and fallback branches on its operands.
struct Plain {
  template <class T> DEVICE T divide(T a, T b) { return a / b; }
  template <class T> DEVICE T root(T x) { return sqrt(x); }
  template <class T> DEVICE T ordinary_root(T x) { return sqrt(x); }
  DEVICE bool refuses(bool covered) { return !covered; }
};

// Straight gives the same bits without those branches, which are what keep a long program from the memory limit.
// It runs the steps of div.rn.f32 and sqrt.rn.f32 for ordinary operands, which round correctly, and only notes when
// an operand is not ordinary. The caller then computes again with Plain.
struct Straight : Plain {
  bool valid = true;

  using Plain::divide;
  using Plain::ordinary_root;
  using Plain::root;

  DEVICE bool refuses(bool covered) { return valid &= covered, false; }

  DEVICE float divide(float a, float b) {
    valid &= zero_or_above(a, 0x1p-60f) & (fabs(a) < 0x1p60f) & (fabs(b) > 0x1p-60f) & (fabs(b) < 0x1p60f);
    float r;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(b));
    r = fma(r, fma(-b, r, 1.0f), r);
    const float q = a * r;
    return copysign(fma(r, fma(-b, q, a), q), q);  // the sum would lose the sign of a zero
  }

  DEVICE float root(float x) {
    valid &= zero_or_above(x, 0x1p-100f) & (x >= 0) & (x < 0x1p127f);
    return ordinary_root(x);
  }

  // For a caller that has made sure of x's range.
  DEVICE float ordinary_root(float x) {
    float r;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x));
    const float s = x * r;
    return x == 0 ? x : fma(fma(-s, s, x), r * 0.5f, s);
  }
};

FALLBACK float exact_quotient(float a, float b) { return a / b; }

// RowMath divides as Straight does wherever it can. A row then shares its divisor's reciprocal, and the zeros of a mask
// stay off the compiler's slow path.
struct RowMath : Plain {
  using Plain::divide;

  DEVICE float divide(float a, float b) {
    Straight m;
    const float q = m.divide(a, b);
    return m.valid ? q : exact_quotient(a, b);
  }
};

// How many loads a thread issues before it uses one. The compiler does not move a load past a loop's exit.
constexpr int IN_FLIGHT = 8;

// Kernels are launched so that each may start while the one before it ends. Every kernel calls this first: it waits
// until that one's results are complete, and lets the next one start.
DEVICE void await_predecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Integers wrap, as in Go. Signed overflow would be undefined.
template <class T> DEVICE T plus(T a, T b) { return T(u64(a) + u64(b)); }
template <class T> DEVICE T minus(T a, T b) { return T(u64(a) - u64(b)); }
template <class T> DEVICE T times(T a, T b) { return T(u64(a) * u64(b)); }

template <class T> DEVICE T quotient(T a, T b, u32 &fault) {
  if (b == 0) {
    if (!fault) fault = ZERO_DIVISOR;
    return 0;
  }
  return int64_t(b) == -1 ? minus(T(0), a) : T(a / b);
}

// Whether a remainder r is not zero and has the sign that b lacks.
template <class T> DEVICE bool opposed(T r, T b) { return r != 0 && (int64_t(r) < 0) != (int64_t(b) < 0); }

template <class T> FALLBACK T ExactFloorDiv(T a, T b) {
  if (b == 0) return a / b;
  const T mod = fmod(a, b);
  T q = (a - mod) / b;
  if (mod != 0 && (mod < 0) != (b < 0)) q -= 1;
  if (q == 0) return copysign(T(0), a / b);
  const T whole = floor(q);
  return q - whole > T(0.5) ? whole + 1 : whole;
}

template <class T> FALLBACK T ExactRemainder(T a, T b) {
  const T mod = fmod(a, b);
  if (mod == 0) return copysign(T(0), b);
  return (mod < 0) != (b < 0) ? mod + b : mod;
}

// It mirrors philox in kernels/cpu/random.go. The seed is a key, and the high half of the counter.
DEVICE Pack<u32, 4> philox(const u64 *seed, u64 low) {
  u32 a = low, b = low >> 32, c = seed[1], d = seed[1] >> 32, k0 = seed[0], k1 = seed[0] >> 32;
#pragma unroll
  for (int round = 0; round < 10; round++, k0 += 0x9e3779b9, k1 += 0xbb67ae85) {
    const u64 p = a * 0xd2511f53ull, q = c * 0xcd9e8d57ull;
    a = u32(q >> 32) ^ b ^ k0, b = q, c = u32(p >> 32) ^ d ^ k1, d = p;
  }
  return {{a, b, c, d}};
}
