// Products of tiles in shared memory, for attention. Each warp has 16 rows of its own, whose sums its threads share. There
// are four forms: Hopper's wgmma and the earlier mma for 16-bit floats, mma for TF32, and plain arithmetic, which any card can run.
// The text before this defines the types T and Real, FORM, SIZE for the columns of a tile, WARPS, STEP, HANDED and HALF.

#define PLAIN 0
#define TF32 1
#define HALVES 2
#if FORM == HALVES && defined(__CUDA_ARCH_FEAT_SM90_ALL) && WARPS % 4 == 0 && (STEP == 64 || STEP == 128)
#define WARPGROUPS 1
#else
#define WARPGROUPS 0
#endif

#define UNROLLED _Pragma("unroll")

constexpr int THREADS = 32 * WARPS, ROWS = 16 * WARPS, CHUNK = 16 / sizeof(T);

DEVICE int lane() { return threadIdx.x % 32; }

// Tensor cores give a thread two rows, and two neighbouring columns in each 8. The plain form gives it four rows, and one
// column in each 8, which needs fewer loads for as much arithmetic. Its rows start at its line, and it is a member of those
// that share them.
constexpr int HELD = FORM == PLAIN ? 4 : 2, LINES = 16 / HELD, MEMBERS = 32 / LINES;

// Members are so many lanes apart. In the plain form two neighbours then read the same column, and the next two the same
// row, which makes each load from shared memory twice as fast.
constexpr int APART = FORM == PLAIN ? 2 : 1;
DEVICE int member() { return lane() / APART % MEMBERS; }
DEVICE int line() { return lane() / (MEMBERS * APART) * APART + lane() % APART; }

DEVICE int warp() { return threadIdx.x / 32; }
DEVICE int held_row(int h) { return 16 * warp() + line() + LINES * h; }

// So many rows are multiplied at once, and this thread's are from its corner on. The shuffle tells the compiler that a warp has one.
constexpr int UNIT = WARPGROUPS ? 64 : 16;
DEVICE int corner() { return __shfl_sync(~0u, 16 * warp() / UNIT * UNIT, 0); }

DEVICE u32 shared_address(const void *p) { return __cvta_generic_to_shared(p); }

// Starts to copy 16 bytes to shared memory, or zeros if the source is not there.
DEVICE void fetch(void *to, const void *from, bool there) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(there ? 16 : 0));
#else
  *static_cast<uint4 *>(to) = there ? *static_cast<const uint4 *>(from) : uint4{};
#endif
}

// Returns once all that the block's threads have fetched is there, and they are done with the tiles before it.
DEVICE void await_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
#if WARPGROUPS
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
}

// 16-bit floats lie in panels of 64 columns, with the chunks of each row swizzled as wgmma reads them. The rows of wider
// floats are padded. Either keeps the threads of a warp in different banks.
template <int HEIGHT> struct Tile {
  static constexpr int COUNT = HEIGHT * (FORM == HALVES ? SIZE : SIZE + 4);
  T *first;

  DEVICE T *at(u32 row, u32 col) const {
    if constexpr (FORM == HALVES) return first + (col / 64 * HEIGHT + row) * 64 + (col % 64 ^ row % 8 * 8);
    return first + row * (SIZE + 4) + col;
  }

  // Fetches so many rows of some size, with zeros around them.
  DEVICE void fill(const T *from, u64 stride, int rows, int size) const {
    constexpr int ACROSS = SIZE / CHUNK, DOWN = THREADS >= ACROSS ? THREADS / ACROSS : 1;
    const u32 row = threadIdx.x / ACROSS, col = threadIdx.x % ACROSS * CHUNK;
    const T *mine = from + row * stride + col;
    const bool whole = rows >= HEIGHT && size == SIZE && HEIGHT % DOWN == 0;
    UNROLLED for (int more = 0; more < SIZE; more += THREADS * CHUNK) {
      if (whole) {
        UNROLLED for (int down = 0; down < HEIGHT; down += DOWN) fetch(at(row + down, col + more), mine + down * stride + more, true);
        continue;
      }
      for (int down = 0; row + down < HEIGHT; down += DOWN) {
        const bool there = int(row + down) < rows && col + more < size;
        fetch(at(row + down, col + more), there ? mine + down * stride + more : from, there);
      }
    }
  }
};

// Own has the warps' own rows.
struct Own : Tile<ROWS> {
  const int top = corner();
  DEVICE const T *row(int h) const { return at(held_row(h), 0); }
};

// A thread has four elements in each group of 8 columns.
template <int COLS> struct Sums { Real at[COLS / 8][4]; };

DEVICE int row_of(int i) { return i * HELD / 4; }
DEVICE int column_of(int j, int i) { return 8 * j + (FORM == PLAIN ? member() : member() * 2 + i % 2); }

// The plain form's add_mixed takes the columns in another order, in which a thread has runs of neighbours.
constexpr int RUN = SIZE < 32 ? SIZE / 8 : 4;
DEVICE int mixed_column_of(int j, int i) { return FORM == PLAIN ? j / RUN * 8 * RUN + member() * RUN + j % RUN : column_of(j, i); }

// In the plain form members hand round their weights, HANDED columns at a time, by way of the start of this.
extern __shared__ __align__(1024) unsigned char memory[];

// Each form has these. Products may go on in the background until await_sums, which leaves so many of the latest running.
//
//   Weights                            scores as the next product takes them
//   compare(scores, own, others)       sets the scores to own × othersᵀ
//   add_mixed(sums, weights, others)   adds weights × others

template <int RUNNING, int COLS> DEVICE void await_sums(Sums<COLS> &sums) {
#if WARPGROUPS
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(RUNNING) : "memory");
  UNROLLED for (int i = 0; i < COLS / 2; i++) asm volatile("" : "+f"(sums.at[i / 4][i % 4])::"memory");
#endif
}

#if FORM == HALVES

typedef Pack<u32, 4> Fragment;  // of 16 × 16 elements

template <bool TRANSPOSED> DEVICE Fragment load_fragment(const T *row) {
  Fragment f;
#define LOAD_MATRICES(how) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3]) : "r"(shared_address(row)))
  if constexpr (TRANSPOSED) LOAD_MATRICES(".trans"); else LOAD_MATRICES("");
  return f;
}

struct Weights {
  Fragment at[STEP / 16];
  DEVICE Weights(const Sums<STEP> &s) {
    UNROLLED for (int i = 0; i < STEP / 4; i++) {
      asm("cvt.rn." HALF "x2.f32 %0, %1, %2;" : "=r"(at[i / 4].at[i % 4]) : "f"(s.at[i / 2][i % 2 * 2 + 1]), "f"(s.at[i / 2][i % 2 * 2]));
    }
  }
};

#define GROUP(s, j) "+f"(s[j][0]), "+f"(s[j][1]), "+f"(s[j][2]), "+f"(s[j][3])
#define FRAGMENT(f) "r"(f.at[0]), "r"(f.at[1]), "r"(f.at[2]), "r"(f.at[3])

#if WARPGROUPS

// A descriptor has the address and the distance between groups of 8 rows, in units of 16 bytes, and the swizzle.
template <int HEIGHT> DEVICE u64 descriptor(const Tile<HEIGHT> &tile, int row, int col) {
  const u32 low = shared_address(tile.first) / 16 + (col / 64 * HEIGHT + row) * 8 + col % 64 / 8 + (64 << 16);
  return u64(1 << 30 | 64) << 32 | low;
}

#define WGMMA(cols) "wgmma.mma_async.sync.aligned.m64n" #cols "k16.f32." HALF "." HALF
#define FIRST_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
                 "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NEXT_32 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
                "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define GROUPS(s, j) GROUP(s, j), GROUP(s, j + 1), GROUP(s, j + 2), GROUP(s, j + 3), GROUP(s, j + 4), GROUP(s, j + 5), GROUP(s, j + 6), GROUP(s, j + 7)

DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// The own rows come from shared memory in each step. Held in registers they would be lost after the first: the assembler
// of CUDA 13.0 takes such an operand of a wgmma for dead once that has ended.
template <int ADDS> DEVICE void compare_part(Sums<STEP> &s, int k, const Own &own, const Tile<STEP> &others) {
  const u64 a = descriptor<ROWS>(own, own.top, k), b = descriptor(others, 0, k);
#if STEP == 64
  asm volatile(WGMMA(64) " {" FIRST_32 "}, %32, %33, %34, 1, 1, 0, 0;" : GROUPS(s.at, 0) : "l"(a), "l"(b), "n"(ADDS));
#else
  asm volatile(WGMMA(128) " {" FIRST_32 ", " NEXT_32 "}, %64, %65, %66, 1, 1, 0, 0;" : GROUPS(s.at, 0), GROUPS(s.at, 8) : "l"(a), "l"(b), "n"(ADDS));
#endif
}

DEVICE void compare(Sums<STEP> &s, const Own &own, const Tile<STEP> &others) {
  begin_products();
  compare_part<0>(s, 0, own, others);
  UNROLLED for (int k = 16; k < SIZE; k += 16) compare_part<1>(s, k, own, others);
  end_products();
}

DEVICE void add_mixed(Sums<SIZE> &s, const Weights &weights, const Tile<STEP> &others) {
  begin_products();
  UNROLLED for (int k = 0; k < STEP / 16; k++) {
    UNROLLED for (int n = 0; n < SIZE; n += 64) {
      asm volatile(WGMMA(64) " {" FIRST_32 "}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;"
                   : GROUPS(s.at, n / 8) : FRAGMENT(weights.at[k]), "l"(descriptor(others, 16 * k, n)));
    }
  }
  end_products();
}

#else

// Adds to two neighbouring groups.
template <int COLS> DEVICE void multiply(Sums<COLS> &s, int j, const Fragment &a, const Fragment &b) {
  UNROLLED for (int i = 0; i < 2; i++) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : GROUP(s.at, j + i) : FRAGMENT(a), "r"(b.at[2 * i]), "r"(b.at[2 * i + 1]));
  }
}

DEVICE void compare(Sums<STEP> &s, const Own &own, const Tile<STEP> &others) {
  s = {};
  UNROLLED for (int k = 0; k < SIZE / 16; k++) {
    const Fragment a = load_fragment<false>(own.at(16 * warp() + lane() % 16, 16 * k + lane() / 16 * 8));
    UNROLLED for (int n = 0; n < STEP; n += 16) {
      multiply(s, n / 8, a, load_fragment<false>(others.at(n + lane() % 8 + lane() / 16 * 8, 16 * k + lane() / 8 % 2 * 8)));
    }
  }
}

DEVICE void add_mixed(Sums<SIZE> &s, const Weights &weights, const Tile<STEP> &others) {
  UNROLLED for (int k = 0; k < STEP / 16; k++) {
    UNROLLED for (int n = 0; n < SIZE; n += 16) {
      multiply(s, n / 8, weights.at[k], load_fragment<true>(others.at(16 * k + lane() % 16, n + lane() / 16 * 8)));
    }
  }
}

#endif
#else

typedef Sums<STEP> Weights;

#if FORM == TF32

DEVICE u32 rounded(float x) {
  u32 r;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(r) : "f"(x));
  return r;
}

DEVICE void multiply(float (&s)[4], const u32 (&a)[4], float b0, float b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(rounded(b0)), "r"(rounded(b1)));
}

DEVICE void compare(Sums<STEP> &s, const Own &own, const Tile<STEP> &others) {
  s = {};
  UNROLLED for (int first = 0; first < SIZE; first += 8) {
    const int k = first + member();
    const u32 a[4] = {rounded(own.row(0)[k]), rounded(own.row(1)[k]), rounded(own.row(0)[k + 4]), rounded(own.row(1)[k + 4])};
    UNROLLED for (int j = 0; j < STEP / 8; j++) multiply(s.at[j], a, *others.at(8 * j + line(), k), *others.at(8 * j + line(), k + 4));
  }
}

// The terms of each group of 8 are taken in the order in which the threads have them.
DEVICE void add_mixed(Sums<SIZE> &s, const Weights &weights, const Tile<STEP> &others) {
  UNROLLED for (int k = 0; k < STEP / 8; k++) {
    const u32 a[4] = {rounded(weights.at[k][0]), rounded(weights.at[k][2]), rounded(weights.at[k][1]), rounded(weights.at[k][3])};
    const int row = 8 * k + member() * 2;
    UNROLLED for (int j = 0; j < SIZE / 8; j++) multiply(s.at[j], a, *others.at(row, 8 * j + line()), *others.at(row + 1, 8 * j + line()));
  }
}

#else

template <int N> DEVICE Pack<T, N> pack_at(const T *p) { return *reinterpret_cast<const Pack<T, N> *>(p); }

DEVICE void compare(Sums<STEP> &s, const Own &own, const Tile<STEP> &others) {
  s = {};
#pragma unroll 4
  for (int k = 0; k < SIZE; k += 4) {
    Pack<T, 4> a[HELD];
    UNROLLED for (int h = 0; h < HELD; h++) a[h] = pack_at<4>(own.row(h) + k);
    UNROLLED for (int j = 0; j < STEP / 8; j++) {
      const auto b = pack_at<4>(others.at(column_of(j, 0), k));
      UNROLLED for (int i = 0; i < 4 * HELD; i++) s.at[j][i % HELD] = fma(a[i % HELD].at[i / HELD], b.at[i / HELD], s.at[j][i % HELD]);
    }
  }
}

DEVICE void add_row(Sums<SIZE> &s, const Pack<T, HELD> a, const T *row) {
  UNROLLED for (int j = 0; j < SIZE / 8; j += RUN) {
    const auto b = pack_at<RUN>(row + mixed_column_of(j, 0));
    UNROLLED for (int i = 0; i < RUN * HELD; i++) s.at[j + i / HELD][i % HELD] = fma(a.at[i % HELD], b.at[i / HELD], s.at[j + i / HELD][i % HELD]);
  }
}

DEVICE void add_mixed(Sums<SIZE> &s, const Weights &weights, const Tile<STEP> &others) {
  Pack<T, HELD> *handed = reinterpret_cast<Pack<T, HELD> *>(memory) + warp() * HANDED * LINES + line();
  UNROLLED for (int first = 0; first < STEP; first += HANDED) {
    __syncwarp();
    UNROLLED for (int j = 0; j < HANDED / 8; j++) {
      const Real *w = weights.at[first / 8 + j];
      handed[column_of(j, 0) * LINES] = {{w[0], w[1], w[2], w[3]}};
    }
    __syncwarp();
#pragma unroll 8
    for (int k = 0; k < HANDED; k++) add_row(s, handed[k * LINES], others.at(first + k, 0));
  }
}

#endif
#endif

// Stores the warp's sums times a factor for each row, as far as there are rows and columns. They go by way of the warp's
// part of a tile, so that each thread stores 16 bytes.
DEVICE void store(T *to, u64 stride, int rows, int size, const Sums<SIZE> &s, const Real (&factors)[HELD], const Own &room) {
  constexpr int GROUPS_ON = FORM == PLAIN, ELEMENTS_ON = !GROUPS_ON;  // from an element to its right neighbour
  UNROLLED for (int j = 0; j < SIZE / 8; j += 1 + GROUPS_ON) UNROLLED for (int i = 0; i < 4; i += 1 + ELEMENTS_ON) {
    const Real factor = factors[row_of(i)];
    *reinterpret_cast<Pack<T, 2> *>(room.at(held_row(row_of(i)), mixed_column_of(j, i))) =
        factor == 0 ? Pack<T, 2>{} : Pack<T, 2>{{cast<T>(s.at[j][i] * factor), cast<T>(s.at[j + GROUPS_ON][i + ELEMENTS_ON] * factor)}};
  }
  __syncwarp();
  UNROLLED for (int first = 0; first < 16 * SIZE; first += 32 * CHUNK) {
    const int at = first + lane() * CHUNK, row = 16 * warp() + at / SIZE, col = at % SIZE;
    if (row < rows && col < size) *reinterpret_cast<uint4 *>(to + row * stride + col) = *reinterpret_cast<const uint4 *>(room.at(row, col));
  }
}
