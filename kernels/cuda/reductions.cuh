// How a Reduce combines elements. Integers wrap. Floats are summed in their own type, since most cards are slow at doubles.

template <class T, bool FLOAT = (T(1) / 2 != 0)> struct sum_reduction {
  typedef T Total;
  static DEVICE Total start(T) { return 0; }
  static DEVICE Total join(Total a, Total b) { return a + b; }
};

template <class T> struct sum_reduction<T, false> {
  typedef u64 Total;
  static DEVICE Total start(T) { return 0; }
  static DEVICE Total join(Total a, Total b) { return a + b; }
};

// A NaN beats everything, and 0 beats -0.
template <class T> struct max_reduction {
  typedef T Total;
  static DEVICE Total start(T any) { return any; }
  static DEVICE Total join(T a, T b) { return a < b || b != b ? b : a == 0 && b == 0 ? T(a + b) : a; }
};

template <class T> struct min_reduction {
  typedef T Total;
  static DEVICE Total start(T any) { return T(1) / 2 != 0 ? T(infinity<float>()) : any; }
  static DEVICE Total join(T a, T b) { return b < a || b != b ? b : a == 0 && b == 0 ? T(-(-a - b)) : a; }
};

#if __CUDA_ARCH__ >= 800
template <> DEVICE float min_reduction<float>::join(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

template <> DEVICE float max_reduction<float>::join(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// Running is one thread's reduction of many values in turn.
template <class Reduction> struct Running {
  typename Reduction::Total total;
  DEVICE void add(typename Reduction::Total x) { total = Reduction::join(total, x); }
  DEVICE typename Reduction::Total result() const { return total; }
};

// A sum of floats also collects its rounding errors, so that they do not grow with its length.
template <class T> struct Running<sum_reduction<T, true>> {
  T total, lost = 0;
  DEVICE void add(T x) {
    const T sum = total + x, taken = sum - total;
    lost += (total - (sum - taken)) + (x - taken);
    total = sum;
  }
  DEVICE T result() const { return isfinite(lost) ? total + lost : total; }
};
