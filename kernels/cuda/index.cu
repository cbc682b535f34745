// The routines that read by indices, and Update. The text before this template defines THREADS, an Index that holds any offset,
// T, the WIDTH of the elements that move at once, how many a thread has of EACH, and ROUTINE as the name of one of these functions.

struct Args {
  void *out;
  const void *in[4];
  u32 *fault;
  u64 count, length;
  Divisor inner, picked, outer;
  u64 more[3];
};

typedef Pack<T, WIDTH> Elements;

template <class U> DEVICE const U *operand(const Args &args, int i) { return static_cast<const U *>(args.in[i]); }
DEVICE Index thread() { return Index(blockIdx.x) * THREADS + threadIdx.x; }

// It also is Gather. more has the strides of the indices.
DEVICE void take(const Args &args) {
  const Index first = Index(blockIdx.x) * THREADS * EACH + threadIdx.x;
  Index from[EACH];
  bool bad = false;
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    Index outer = min(first + i * THREADS, Index(args.count) - 1);
    const Index col = args.inner.split(outer), row = args.picked.split(outer);
    const u64 index = __ldg(operand<u64>(args, 1) + (outer * Index(args.more[0]) + row * Index(args.more[1]) + col * Index(args.more[2])));
    bad |= index >= args.length;
    from[i] = (outer * Index(args.length) + (index < args.length ? Index(index) : 0)) * Index(args.inner.size) + col;
  }
  Elements taken[EACH];
#pragma unroll
  for (int i = 0; i < EACH; i++) taken[i] = operand<Elements>(args, 0)[from[i]];
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    if (first + i * THREADS < Index(args.count)) static_cast<Elements *>(args.out)[first + i * THREADS] = taken[i];
  }
  if (bad) refuse(args.fault);
}

// picked is a matrix of the part, and outer one of the whole.
DEVICE void update(const Args &args) {
  const u64 offset = *operand<u64>(args, 2);
  if (offset > args.length) return refuse(args.fault);
  const Index start = offset * args.inner.size, step = Index(gridDim.x) * THREADS;
  Elements *out = static_cast<Elements *>(args.out);
  if (args.out != args.in[0]) {
    constexpr int AT_ONCE = 4;  // loads of a thread
    for (u64 first = u64(blockIdx.x) * THREADS * AT_ONCE + threadIdx.x; first < args.count; first += u64(step) * AT_ONCE) {
      Elements values[AT_ONCE];
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        const Index at = min(first + i * THREADS, args.count - 1);
        Index matrix = at;
        const Index within = args.outer.split(matrix) - start, picked = args.picked.size;
        values[i] = *(within < picked ? operand<Elements>(args, 1) + (matrix * picked + within) : operand<Elements>(args, 0) + at);
      }
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) {
        if (first + i * THREADS < args.count) out[first + i * THREADS] = values[i];
      }
    }
  } else {
    for (Index at = thread(); at < Index(args.more[0]); at += step) {
      Index matrix = at;
      const Index within = args.picked.split(matrix);
      out[matrix * Index(args.outer.size) + start + within] = operand<Elements>(args, 1)[at];
    }
  }
}

// A thread has one sum in EACH matrices of a group. picked counts the sums, and outer such sets of matrices. more has the
// matrices in a group, and the number of terms.
template <bool LARGEST, class U = T> DEVICE void bags(const Args &args) {
  Index group = thread();
  if (group >= Index(args.count)) return;
  const Index col = args.inner.split(group), sum = args.picked.split(group), skipped = args.outer.split(group) * EACH;
  const Index inner = args.inner.size, pitch = Index(args.length) * inner, matrix = group * Index(args.more[0]) + skipped;
  const Index matrices = min(Index(args.more[0]) - skipped, Index(EACH));
  const u64 *starts = operand<u64>(args, 1) + (group * Index(args.picked.size) + sum);
  if (starts[0] > starts[1] || starts[1] > args.more[1]) return refuse(args.fault);
  const auto *source = operand<Pack<U, WIDTH>>(args, 0) + (matrix * pitch + col);
  Pack<U, WIDTH> totals[EACH] = {};
  bool bad = false;
#pragma unroll 4
  for (Index term = starts[0], end = starts[1]; term < end; term++) {
    const int64_t index = operand<int64_t>(args, 2)[term];
    const U weight = operand<U>(args, 3)[term];
    const bool inside = u64(index) < args.length;
    bad |= index >= int64_t(args.length);
#pragma unroll
    for (Index i = 0; i < EACH; i++) {
      const auto row = source[min(i, matrices - 1) * pitch + (inside ? Index(index) : 0) * inner];
#pragma unroll
      for (int e = 0; e < WIDTH; e++) {
        U &total = totals[i].at[e];
        if (LARGEST) total = term == starts[0] || total < row.at[e] || row.at[e] != row.at[e] ? row.at[e] : total;
        else if (inside) total += weight * row.at[e];
      }
    }
  }
#pragma unroll
  for (Index i = 0; i < EACH; i++) {
    if (i < matrices) static_cast<Pack<U, WIDTH> *>(args.out)[((matrix + i) * Index(args.picked.size) + sum) * inner + col] = totals[i];
  }
  if (bad) refuse(args.fault);
}

// picked counts the values for a row, and more says whether it searches from the right.
template <class U = T> DEVICE void search(const Args &args) {
  const Index at = thread();
  if (at >= Index(args.count)) return;
  const U *sorted = operand<U>(args, 0) + args.picked.into(at) * Index(args.length), value = operand<U>(args, 1)[at];
  const bool right = args.more[0], is_nan = value != value;
  Index place = 0;
  for (Index left = args.length; left > 0; left /= 2) {
    const Index step = left - left / 2;
    const U probe = sorted[place + step - 1];
    if (is_nan ? right || probe == probe : right ? probe <= value : probe < value) place += step;
  }
  static_cast<int64_t *>(args.out)[at] = place;
}

extern "C" __global__ __launch_bounds__(THREADS) void run(const Args args) {
  await_predecessor();
  ROUTINE(args);
}
