// How a Reduce combines elements. Floats are summed as doubles, and integers wrap.

template <class T, bool FLOAT = (T(1) / 2 != 0)> struct sum_fold {
  typedef double Total;
  static DEVICE Total start(T) { return 0; }
  static DEVICE Total join(Total a, Total b) { return a + b; }
};

template <class T> struct sum_fold<T, false> {
  typedef u64 Total;
  static DEVICE Total start(T) { return 0; }
  static DEVICE Total join(Total a, Total b) { return a + b; }
};

// A NaN beats everything, and 0 beats -0.
template <class T> struct max_fold {
  typedef T Total;
  static DEVICE Total start(T any) { return any; }
  static DEVICE Total join(T a, T b) { return a < b || b != b ? b : a == 0 && b == 0 ? T(a + b) : a; }
};

#if __CUDA_ARCH__ >= 800
template <> DEVICE float max_fold<float>::join(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif
