// The power of floats, without the doubles that most cards are slow at. CUDA's own can be 4 ulp off.

// Pair is a number with twice a float's digits.
struct Pair { float hi, lo; };

DEVICE Pair exact_sum(float a, float b) {
  const float sum = a + b, taken = sum - a;
  return {sum, (a - (sum - taken)) + (b - taken)};
}

DEVICE Pair operator+(Pair a, float b) {
  const Pair sum = exact_sum(a.hi, b);
  return exact_sum(sum.hi, sum.lo + a.lo);
}

DEVICE Pair operator*(Pair a, Pair b) {
  const float product = a.hi * b.hi;
  return {product, fma(a.hi, b.lo, fma(a.lo, b.hi, fma(a.hi, b.hi, -product)))};
}

// For a finite x above 0. The logarithm of its significand m is twice atanh((m - 1) / (m + 1)).
DEVICE Pair precise_log2(float x) {
  int exponent;
  float m = frexp(x, &exponent);
  if (m < 0.70710678f) m *= 2, exponent--;
  const Pair above = exact_sum(m, 1);
  const float q = (m - 1) / above.hi;
  const Pair s = {q, fma(-q, above.lo, fma(-q, above.hi, m - 1)) / above.hi}, z = s * s;
  const float tail = z.hi * fma(z.hi, fma(z.hi, fma(z.hi, fma(z.hi, 1.0f / 13, 1.0f / 11), 1.0f / 9), 1.0f / 7), 1.0f / 5);
  const Pair third = {0x1.555556p-2f, -0x1.555556p-27f}, twice_log2e = {0x1.715476p1f, 0x1.4ae0cp-25f};
  return s * (z * (third + tail) + 1) * twice_log2e + float(exponent);
}

DEVICE float precise_exp2(Pair t) {
  if (fabs(t.hi) > 200) return t.hi > 0 ? from_bits(0x7f800000u) : 0;
  const float whole = rint(t.hi);
  const Pair ln2 = {0x1.62e43p-1f, -0x1.05c61p-29f}, u = exact_sum(t.hi - whole, t.lo) * ln2;
  float series = 1.0f / 40320;
  series = fma(fma(fma(series, u.hi, 1.0f / 5040), u.hi, 1.0f / 720), u.hi, 1.0f / 120);
  series = fma(fma(fma(series, u.hi, 1.0f / 24), u.hi, 1.0f / 6), u.hi, 0.5f);
  const Pair start = exact_sum(1, u.hi);
  return ldexp(start.hi + fma(u.hi * u.hi, series, fma(u.lo, start.hi, start.lo)), int(whole));
}

FALLBACK float Pow(float a, float b) {
  if (a == 0 || !isfinite(a) || !isfinite(b) || (a < 0 && b != rint(b))) return pow(a, b);  // each is 0, 1, infinite or NaN
  const float size = precise_exp2(precise_log2(fabs(a)) * Pair{b, 0});
  return a < 0 && b / 2 != rint(b / 2) ? -size : size;
}

DEVICE double Pow(double a, double b) { return pow(a, b); }
