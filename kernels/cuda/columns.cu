// A Columns: a Map over a matrix, with some results summed down the columns. A block takes LANES × PACK columns of one part
// of the rows, and leaves a partial sum for each. A second launch adds those up. The order depends on the shape alone.
// The text before this template defines:
//
//   compute, Results   as for pointwise.cu; the first results are the terms of the sums
//   SUMS(X)            X(index) for each of those; there are COUNT of them, of the type Sum
//   STORED(X)          X(index, type, view, W) for each other result, of which W elements move at once
//   OPERANDS(X)        X(index, type, access, ACROSS, W) for each operand, which is that view; unless ACROSS a row has one element
//   VIEWS, THREADS, LANES, PACK, UNROLL, and FINISHES for the second launch

enum Access { IMMEDIATE, FIXED, MOVING };  // the last two: down the rows

struct Args {
  Sum *partials;  // of (sums, parts, columns)
  u64 rows, cols, parts, chunk, team;
  Sum *sums[COUNT];
  struct { void *first; u64 stride; } views[VIEWS];
};

#if FINISHES

extern "C" __global__ __launch_bounds__(THREADS, 1) void run(const IN_PLACE Args args) {
  await_predecessor();
  __shared__ Sum shared[THREADS];
  const u32 team = args.team, side = THREADS / team, member = threadIdx.x / side, cols = args.cols, parts = args.parts;
  const u32 sum = blockIdx.x % COUNT, col = blockIdx.x / COUNT * side + threadIdx.x % side;
  Running<sum_reduction<Sum>> running = {0};
  for (u32 first = member; first < parts && col < cols; first += IN_FLIGHT * team) {
    Sum terms[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) terms[i] = first + i * team < parts ? args.partials[(u64(sum) * parts + first + i * team) * cols + col] : 0;
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) running.add(terms[i]);
  }
  shared[threadIdx.x] = running.result();
  for (u32 half = team / 2; half > 0; half /= 2) {
    __syncthreads();
    if (member < half) shared[threadIdx.x] += shared[threadIdx.x + half * side];
  }
  if (member == 0 && col < cols) args.sums[sum][col] = shared[threadIdx.x];
}

#else

constexpr int LINES = THREADS / LANES;

template <class T, Access ACCESS, bool ACROSS, int W, int N = ACROSS ? PACK : 1> DEVICE Pack<T, N> load(const Args &args, int view, u32 row, u32 col) {
  Pack<T, N> values;
  if constexpr (ACCESS == IMMEDIATE) {
    values.at[0] = constant<T>(u64(args.views[view].first));
  } else {
    const T *p = static_cast<const T *>(args.views[view].first) + (ACCESS == MOVING ? row * args.views[view].stride : 0) + (ACROSS ? col : 0);
#pragma unroll
    for (int e = 0; e < N; e += W) *reinterpret_cast<Pack<T, W> *>(values.at + e) = *reinterpret_cast<const Pack<T, W> *>(p + e);
  }
  return values;
}

template <class T, int W> DEVICE void store(const Args &args, int view, u32 row, u32 col, const Pack<T, PACK> &values) {
  T *p = static_cast<T *>(args.views[view].first) + row * args.views[view].stride + col;
#pragma unroll
  for (int e = 0; e < PACK; e += W) *reinterpret_cast<Pack<T, W> *>(p + e) = *reinterpret_cast<const Pack<T, W> *>(values.at + e);
}

// Line is a thread's elements of every operand in one row.
struct Line {
#define DECLARE(i, T, access, across, W) Pack<T, across ? PACK : 1> x##i;
  OPERANDS(DECLARE)

  template <bool MOVES> DEVICE void read(const Args &args, u32 row, u32 col) {
#define READ(i, T, access, across, W) if constexpr ((access == MOVING) == MOVES) x##i = load<T, access, across, W>(args, i, row, col);
    OPERANDS(READ)
  }

  DEVICE void add(const Args &args, const Line &fixed, u32 row, u32 col, Sum (&sums)[COUNT][PACK]) const {
    RowMath m;
    u32 fault = 0;
    Results results[PACK];
#define ELEMENT(i, T, access, across, W) (access == MOVING ? x##i : fixed.x##i).at[across ? e : 0],
#define ADD(i) sums[i][e] += results[e].r##i;
#pragma unroll
    for (int e = 0; e < PACK; e++) {
      results[e] = compute(m, OPERANDS(ELEMENT) fault);
      SUMS(ADD)
    }
#define STORE(i, T, view, W)                                                     \
  Pack<T, PACK> r##i;                                                            \
  _Pragma("unroll") for (int e = 0; e < PACK; e++) r##i.at[e] = results[e].r##i; \
  store<T, W>(args, view, row, col, r##i);
    STORED(STORE)
  }
};

extern "C" __global__ __launch_bounds__(THREADS, 2) void run(const Args args) {
  await_predecessor();
  const u32 cols = args.cols, across = (cols + LANES * PACK - 1) / (LANES * PACK), part = blockIdx.x / across;
  const u32 corner = blockIdx.x % across * (LANES * PACK), col = corner + threadIdx.x % LANES * PACK, line = threadIdx.x / LANES;
  const u32 end = col < cols ? min(u32(args.rows), (part + 1) * u32(args.chunk)) : 0;
  Sum sums[COUNT][PACK] = {};
  Line fixed;
  fixed.read<false>(args, 0, col < cols ? col : 0);
  for (u32 first = part * u32(args.chunk) + line; first < end; first += UNROLL * LINES) {
    Line lines[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) lines[u].read<true>(args, min(first + u * LINES, end - 1), col);
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      if (first + u * LINES < end) lines[u].add(args, fixed, first + u * LINES, col, sums);
    }
  }
  __shared__ Pack<Sum, PACK> shared[THREADS];
#pragma unroll
  for (int i = 0; i < COUNT; i++) {
    __syncthreads();
#pragma unroll
    for (int e = 0; e < PACK; e++) shared[threadIdx.x].at[e] = sums[i][e];
    __syncthreads();
    if (threadIdx.x < LANES * PACK && corner + threadIdx.x < cols) {
      Sum total = 0;
#pragma unroll 8
      for (int l = 0; l < LINES; l++) total += shared[l * LANES + threadIdx.x / PACK].at[threadIdx.x % PACK];
      args.partials[(i * args.parts + part) * cols + corner + threadIdx.x] = total;
    }
  }
}

#endif
