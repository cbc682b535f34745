// The functions of the op table that CUDA lacks. The power of floats is here too, without the doubles that most cards are
// slow at: CUDA's own can be 4 ulp off.

// Pair is a number with twice a float's digits.
struct Pair { float hi, lo; };

// For a first term that is a multiple of the second one's ulp.
DEVICE Pair ordered_sum(float a, float b) {
  const float sum = a + b;
  return {sum, b - (sum - a)};
}

DEVICE Pair operator+(float larger, Pair b) {
  const Pair sum = ordered_sum(larger, b.hi);
  return {sum.hi, sum.lo + b.lo};
}

DEVICE Pair operator*(Pair a, Pair b) {
  const float product = a.hi * b.hi;
  return {product, fma(a.hi, b.lo, fma(a.lo, b.hi, fma(a.hi, b.hi, -product)))};
}

// A whole number of up to 22 bits, once this is added, is in the low bits of the sum. That spares slow conversions.
constexpr float WHOLE = 0x1.8p23f;

// For a normal x above 0, times a power of two. The logarithm of its significand m is twice atanh((m - 1) / (m + 1)).
DEVICE Pair precise_log2(float x, int doublings) {
  const int exponent = int(bits(x) - bits(0.70710678f)) >> 23;
  const float m = from_bits(bits(x) - (u32(exponent) << 23));
  const Pair above = ordered_sum(1, m);
  const float inverse = fast_inverse(above.hi), q = (m - 1) * inverse;
  const Pair s = ordered_sum(q, fma(-q, above.lo, fma(-q, above.hi, m - 1)) * inverse), z = s * s;
  const float tail = z.hi * fma(z.hi, fma(z.hi, fma(z.hi, fma(z.hi, 1.0f / 13, 1.0f / 11), 1.0f / 9), 1.0f / 7), 1.0f / 5);
  const Pair series = 0x1.555556p-2f + Pair{tail, -0x1.555556p-27f}, twice_log2e = {0x1.715476p1f, 0x1.4ae0cp-25f};
  return (from_bits(bits(WHOLE) + u32(exponent + doublings)) - WHOLE) + s * (1 + z * series) * twice_log2e;
}

// For a t of up to 200 either way. It scales in two halves, so that only the last one rounds.
DEVICE float precise_exp2(Pair t) {
  const float shifted = t.hi + WHOLE;
  const Pair ln2 = {0x1.62e43p-1f, -0x1.05c61p-29f}, u = ordered_sum(t.hi - (shifted - WHOLE), t.lo) * ln2;
  float series = 1.0f / 40320;
  series = fma(fma(fma(series, u.hi, 1.0f / 5040), u.hi, 1.0f / 720), u.hi, 1.0f / 120);
  series = fma(fma(fma(series, u.hi, 1.0f / 24), u.hi, 1.0f / 6), u.hi, 0.5f);
  const Pair start = ordered_sum(1, u.hi);
  const float unscaled = start.hi + fma(u.hi * u.hi, series, fma(u.lo, start.hi, start.lo));
  const u32 whole = bits(shifted), half = whole >> 1;
  return from_bits(bits(unscaled) + (half << 23)) * from_bits(bits(1.0f) + ((whole - half) << 23));
}

// Takes what Pow leaves out. Where it calls CUDA's own, the result is 0, 1, infinite or NaN.
FALLBACK float special_power(float a, float b) {
  if (a == 0 || !isfinite(a) || !isfinite(b) || (a < 0 && b != rint(b))) return pow(a, b);
  const bool tiny = fabs(a) < 1;
  const Pair t = precise_log2(fabs(a) * (tiny ? 0x1p30f : 1), tiny ? -30 : 0) * Pair{b, 0};
  const float size = fabs(t.hi) <= 200 ? precise_exp2(t) : t.hi > 0 ? infinity<float>() : 0;
  return a < 0 && b / 2 != rint(b / 2) ? -size : size;
}

DEVICE float Pow(float a, float b) {
  const Pair t = precise_log2(fabs(a), 0) * Pair{b, 0};
  const float size = precise_exp2(t);
  const bool ordinary = fabs(a) >= 0x1p-126f && fabs(a) < infinity<float>() && fabs(t.hi) <= 200;
  if (ordinary && a > 0) return size;
  if (ordinary && b == rint(b)) return b / 2 != rint(b / 2) ? -size : size;
  return special_power(a, b);
}

DEVICE double Pow(double a, double b) { return pow(a, b); }

// Both sides are computed, since neighbouring threads differ in sign.
template <class T> DEVICE T Elu(T x, T alpha) {
  const T below = expm1(x) * alpha;
  return x > 0 ? x : below;
}

// The exponential of an x that is not above 0, in half the steps of Exp, since it need not have the CPU's bits.
DEVICE float decay(float x) {
  x = x < -110 ? -110 : x;
  const float shifted = fma(x, LOG2E, WHOLE), n = shifted - WHOLE, r = fma(n, 0x1.05c61p-29f, fma(n, -0x1.62e43p-1f, x));
  const float series = fma(fma(fma(fma(fma(1.0f / 5040, r, 1.0f / 720), r, 1.0f / 120), r, 1.0f / 24), r, 1.0f / 6), r, 0.5f);
  return (1 + fma(r * r, series, r)) * from_bits(bits(0x1p60f) + (bits(shifted) << 23)) * 0x1p-60f;
}

template <class Math> DEVICE float Softplus(Math &, float x) { return (x > 0 ? x : 0) + log1p(decay(-fabs(x))); }
template <class Math> DEVICE double Softplus(Math &m, double x) { return (x > 0 ? x : 0) + log1p(Exp(m, -fabs(x))); }

template <class T> DEVICE T IntPow(T a, T b) {
  if (int64_t(b) < 0 && a != 1 && int64_t(a) != -1) return 0;
  T power = 1;
  for (u64 bits = b; bits > 0; bits >>= 1, a = times(a, a)) {
    if (bits & 1) power = times(power, a);
  }
  return power;
}

// The logarithm of 1 + u, for the u that is not negative, so that nothing cancels near 1/2. It overflows for a subnormal x.
template <class T> DEVICE T Logit(T x) {
  const T lesser = min(x, 1 - x), u = (1 - 2 * lesser) / fabs(lesser);
  return copysign(lesser < T(0x1p-100) ? -log(lesser) : log1p(u), x - T(0.5));
}

// The polygamma functions step up to where their series has converged. That has the Bernoulli numbers B₂ to B₁₄.
template <class T, bool DIVIDED> DEVICE T bernoulli_series(T inverse_square) {
  constexpr double NUMBERS[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};
  T sum = 0;
#pragma unroll
  for (int i = sizeof(T) == 4 ? 4 : 7; i > 0; i--) sum = (sum + T(NUMBERS[i - 1] / (DIVIDED ? 2 * i : 1))) * inverse_square;
  return sum;
}

template <class T> constexpr int POLYGAMMA_STEPS = sizeof(T) == 4 ? 4 : 12;
constexpr double PI = 3.14159265358979323846;

// Its steps go in pairs, which share a division.
template <class T> DEVICE T Digamma(T x) {
  const T near = x < 0 ? 1 - x : x, far = near + POLYGAMMA_STEPS<T>, inverse = 1 / far;
  T sum = bernoulli_series<T, true>(inverse * inverse) + inverse / 2;
#pragma unroll
  for (int i = POLYGAMMA_STEPS<T> - 2; i >= 0; i -= 2) {
    const T at = min(near, T(0x1p60)), lower = i ? at + i : at, upper = at + (i + 1);
    sum += (lower + upper) / (lower * upper);
  }
  if (!(x < 0)) return log(far) - sum;
  const T part = x - rint(x);
  return part == 0 ? infinity<T>() * part : log(far) - sum - T(PI) * cospi(part) / sinpi(part);
}

template <class T> DEVICE T Trigamma(T x) {
  const T near = x < 0 ? 1 - x : x, inverse = 1 / (near + POLYGAMMA_STEPS<T>);
  T sum = (1 + inverse / 2 + bernoulli_series<T, false>(inverse * inverse)) * inverse;
  for (int i = POLYGAMMA_STEPS<T> - 1; i >= 0; i--) sum += 1 / ((near + i) * (near + i));
  if (!(x < 0)) return sum;
  const T pole = T(PI) / sinpi(x - rint(x));
  return pole * pole - sum;
}
