// The one pointwise kernel. The text before this template defines:
//
//   compute(m, x0, ..., fault)   the program, on one element of each operand
//   Results                      what it returns: a struct of r0, r1 and so on
//   RESULTS(X)                   X(index, type, access) for each result; there are OUTPUTS of them
//   OPERANDS(X)                  X(index, type, access) for each operand; there are INPUTS of them
//   Index                        32 bits wide unless an offset needs 64
//   RANK                         the loops that are left once the planner has merged what it can
//   WIDTH                        the neighbouring elements that a thread moves at once
//   THREADS, UNROLL              threads in a block, and packs for each thread
//   IN_ORDER                     whether the first result is packed, and its elements are visited in order
//   TILE                         the side of a tile if an operand is CROSSED, and otherwise 0
//   JOBS                         how many sets of arguments a launch can have
//
// Sizes and strides are arguments, so one kernel serves every shape.

enum Access {
  FLAT,      // laid out like the first result
  UNIFORM,   // a single element
  IMMEDIATE, // a single element, whose bits stand in place of its address
  RUN,       // contiguous along the innermost loop
  REPEATED,  // the same along the innermost loop
  CROSSED,   // contiguous along the second innermost loop, as a transpose is
  STRIDED,   // anything else
};

struct Args {
  void *results[OUTPUTS];
  u32 *fault;  // a flag for each kind
  const void *operands[INPUTS + 1];  // one spare, since an array cannot be empty
  u64 count;
  struct { u64 size, magic, shift; } loops[RANK];
  u64 strides[OUTPUTS + INPUTS][RANK];  // the results' come first
};

// Position holds each loop's index at the element that comes at-th in the plan's order.
struct Position {
  Index index[RANK];

  DEVICE Position(const Args &args, Index at) {
#pragma unroll
    for (int d = RANK - 1; d > 0; d--) {
      const auto &loop = args.loops[d];
      const Index outer = sizeof(Index) == 4 ? (__umulhi(at, u32(loop.magic)) + at) >> u32(loop.shift) : at / Index(loop.size);
      index[d] = at - outer * Index(loop.size);
      at = outer;
    }
    index[0] = at;
  }

  DEVICE Index offset(const u64 (&strides)[RANK]) const {
    Index sum = 0;
#pragma unroll
    for (int d = 0; d < RANK; d++) sum += index[d] * Index(strides[d]);
    return sum;
  }
};

template <class T, Access ACCESS, int W>
DEVICE Pack<T, W> read(const Args &args, int operand, const Position &position, Index flat) {
  const T *p = static_cast<const T *>(args.operands[operand]);
  const auto &strides = args.strides[OUTPUTS + operand];
  if constexpr (ACCESS != UNIFORM && ACCESS != IMMEDIATE) p += ACCESS == FLAT ? flat : position.offset(strides);
  if constexpr (ACCESS == FLAT || ACCESS == RUN) {
    return *reinterpret_cast<const Pack<T, W> *>(p);
  } else {
    Pack<T, W> pack;
    const Index step = ACCESS == STRIDED ? Index(strides[RANK - 1]) : 0;
#pragma unroll
    for (int i = 0; i < W; i++) pack.at[i] = ACCESS == IMMEDIATE ? constant<T>(u64(p)) : p[i * step];
    return pack;
  }
}

template <class T, Access ACCESS, int W> DEVICE void write(const Args &args, int result, Index offset, const Pack<T, W> &pack) {
  T *p = static_cast<T *>(args.results[result]) + offset;
  if constexpr (ACCESS == STRIDED) {
#pragma unroll
    for (int i = 0; i < W; i++) p[i * Index(args.strides[result][RANK - 1])] = pack.at[i];
  } else {
    *reinterpret_cast<Pack<T, W> *>(p) = pack;
  }
}

#define PARAMETER(i, T, access) T x##i,
#define ARGUMENT(i, T, access) x##i,
FALLBACK Results plainly(OPERANDS(PARAMETER) u32 &fault) {
  Plain m;
  return compute(m, OPERANDS(ARGUMENT) fault);
}

// Item is W neighbouring elements of every operand.
template <int W> struct Item {
  Index offsets[OUTPUTS];  // theirs, in each result
#define DECLARE(i, T, access) Pack<T, W> x##i;
  OPERANDS(DECLARE)

  DEVICE void load(const Args &args, Index at) {
    const Position position(args, at);
    const Index flat = IN_ORDER ? at : position.offset(args.strides[0]);
#define LOCATE(i, T, access) offsets[i] = access == FLAT ? flat : position.offset(args.strides[i]);
    RESULTS(LOCATE)
#define LOAD(i, T, access) if constexpr (access != CROSSED) x##i = read<T, access, W>(args, i, position, flat);
    OPERANDS(LOAD)
  }

  DEVICE void store(const Args &args) const {
    Results results[W];
    u32 fault = 0;
#define ELEMENT(i, T, access) x##i.at[lane],
    Straight m;
#pragma unroll
    for (int lane = 0; lane < W; lane++) results[lane] = compute(m, OPERANDS(ELEMENT) fault);
    if (!m.valid) {
      u32 checked = 0;
#pragma unroll
      for (int lane = 0; lane < W; lane++) results[lane] = plainly(OPERANDS(ELEMENT) checked);
      fault = checked;
    }
#define STORE(i, T, access)                                                                  \
  Pack<T, W> r##i;                                                                           \
  _Pragma("unroll") for (int lane = 0; lane < W; lane++) r##i.at[lane] = results[lane].r##i; \
  write<T, access, W>(args, i, offsets[i], r##i);
    RESULTS(STORE)
    if (fault) args.fault[fault - 1] = 1;
  }
};

#if TILE == 0

DEVICE void work(const Args &args, u32 block) {
  constexpr Index SPAN = THREADS * WIDTH * UNROLL;
  const Index start = block * SPAN;
  if (start + SPAN <= Index(args.count)) {
    // Every load is issued before the first use.
    Item<WIDTH> items[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) items[u].load(args, start + (u * THREADS + threadIdx.x) * WIDTH);
#pragma unroll
    for (int u = 0; u < UNROLL; u++) items[u].store(args);
    return;
  }
#pragma unroll 1
  for (Index at = start + threadIdx.x; at < Index(args.count); at += THREADS) {
    Item<1> item;
    item.load(args, at);
    item.store(args);
  }
}

#if JOBS == 1
extern "C" __global__ __launch_bounds__(THREADS) void run(const Args args) {
  await_predecessor();
  work(args, blockIdx.x);
}
#else
struct Jobs {
  struct { u64 first; Args args; } each[JOBS];  // with the number of each one's first block
};

extern "C" __global__ __launch_bounds__(THREADS) void run(const IN_PLACE Jobs jobs) {
  await_predecessor();
  int job = 0;
#pragma unroll
  for (int i = 1; i < JOBS; i++) job += blockIdx.x >= u32(jobs.each[i].first);
  work(jobs.each[job].args, blockIdx.x - u32(jobs.each[job].first));
}
#endif

#else

// A block covers one tile of the last two loops. It reads each CROSSED operand down the tile's columns into shared
// memory, and then works along the rows, so that every access to device memory is contiguous.
extern "C" __global__ __launch_bounds__(THREADS) void run(const Args args) {
  await_predecessor();
  const Index rows = args.loops[RANK - 2].size, cols = args.loops[RANK - 1].size;
  const u32 across = (cols + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE;
  const Index col0 = Index(blockIdx.x % across) * TILE, row0 = Index(blockIdx.x / across % down) * TILE;
  const Index corner = (Index(blockIdx.x / across / down) * rows + row0) * cols + col0;
  constexpr int PACKS = TILE / WIDTH, LINES = THREADS / PACKS;
  const int along = threadIdx.x % PACKS * WIDTH, first = threadIdx.x / PACKS;

  // The padding spreads a tile's lines over the banks.
#define STAGE(i, T, access)                                                                                \
  __shared__ T tile##i[access == CROSSED ? TILE : 1][access == CROSSED ? TILE + (sizeof(T) + 3) / sizeof(T) : 1]; \
  if constexpr (access == CROSSED) {                                                                       \
    _Pragma("unroll") for (int line = 0; line < TILE; line += LINES) {                                     \
      const int col = first + line;                                                                        \
      if (col < TILE && col0 + col < cols && row0 + along < rows) {                                        \
        const auto pack = read<T, RUN, WIDTH>(args, i, Position(args, corner + along * cols + col), 0);    \
        _Pragma("unroll") for (int lane = 0; lane < WIDTH; lane++) tile##i[col][along + lane] = pack.at[lane]; \
      }                                                                                                    \
    }                                                                                                      \
  }
  OPERANDS(STAGE)
  __syncthreads();

#pragma unroll UNROLL
  for (int line = 0; line < TILE; line += LINES) {
    const int row = first + line;
    if (row >= TILE || row0 + row >= rows || col0 + along >= cols) break;
    Item<WIDTH> item;
    item.load(args, corner + row * cols + along);
#define UNSTAGE(i, T, access)      \
  if constexpr (access == CROSSED) \
    _Pragma("unroll") for (int lane = 0; lane < WIDTH; lane++) item.x##i.at[lane] = tile##i[along + lane][row];
    OPERANDS(UNSTAGE)
    item.store(args);
  }
}

#endif
