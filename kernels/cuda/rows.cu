// A team of threads takes a row through all parts of a Rows, in registers. The text before this template defines:
//
//   VIEWS, LEADS     the views that have memory, and the most runs that say where a row starts
//   THREADS, TEAM    threads in a block, and in a row
//   EACH, PACK       a thread's elements at a time, and how many of them are neighbours
//
// The kernel that follows it loads, computes and stores. It goes over a long row in pieces, once for each reduction
// that waits for another, and once more to store. The order of a reduction depends on the row's length alone.

struct Args {
  u64 count, length;
  struct {
    void *first;
    struct { u64 size, stride; } leads[LEADS];
  } views[VIEWS];
};

// Values is a thread's part of a row, or with N of 1 a value that the whole row shares.
template <class T, int N> struct Values {
  T at[N];
  DEVICE T operator[](int e) const { return at[N == 1 ? 0 : e]; }
};

struct Member {
  const Args &args;
  u32 row, lane;
  u32 first = 0;  // column of the piece
  bool active;  // a thread beyond the last row repeats that row, since its block waits for it

  DEVICE Member(const Args &args) : args(args), row(blockIdx.x * (THREADS / TEAM) + threadIdx.x / TEAM), lane(threadIdx.x % TEAM) {
    active = row < u32(args.count);
    row = min(row, u32(args.count) - 1);
  }

  DEVICE u32 column(int e) const { return first + (e / PACK * TEAM + lane) * PACK + e % PACK; }
  DEVICE bool has(int e) const { return column(e - e % PACK) < u32(args.length); }

  template <class T, int RUNS> DEVICE T *start(int view) const {
    const auto &v = args.views[view];
    T *p = static_cast<T *>(v.first);
    u32 rest = row;
#pragma unroll
    for (int i = 0; i < RUNS - 1; i++) {
      p += rest % u32(v.leads[i].size) * v.leads[i].stride;
      rest /= u32(v.leads[i].size);
    }
    return p + rest * v.leads[RUNS - 1].stride;
  }

  template <class T> DEVICE Values<T, 1> immediate(int view) const { return {{constant<T>(u64(args.views[view].first))}}; }

  template <class T> DEVICE Values<T, EACH> positions() const {
    Values<T, EACH> values;
#pragma unroll
    for (int e = 0; e < EACH; e++) values.at[e] = T(column(0)) + T(column(e) - column(0));
    return values;
  }

  // W is how many elements move at once: PACK if the view is aligned for that, and otherwise 1.
  template <class T, int N, int RUNS, int W> DEVICE Values<T, N> load(int view) const {
    const T *p = start<T, RUNS>(view);
    Values<T, N> values;
#pragma unroll
    for (int e = 0; e < N; e += W) {
      const auto pack = *reinterpret_cast<const Pack<T, W> *>(p + (N > 1 && has(e) ? column(e) : 0));
#pragma unroll
      for (int i = 0; i < W; i++) values.at[e + i] = pack.at[i];
    }
    return values;
  }

  template <class T, int N, int RUNS, int W> DEVICE void store(int view, const Values<T, N> &values) const {
    T *p = start<T, RUNS>(view);
#pragma unroll
    for (int e = 0; e < N; e += W) {
      Pack<T, W> pack;
#pragma unroll
      for (int i = 0; i < W; i++) pack.at[i] = values.at[e + i];
      if (active && (N == 1 ? lane == 0 : has(e))) *reinterpret_cast<Pack<T, W> *>(p + (N == 1 ? 0 : column(e))) = pack;
    }
  }

  template <class Reduction, class T> DEVICE T own(const Values<T, EACH> &values) const {
    T total = Reduction::start(-infinity<T>());
#pragma unroll
    for (int e = 0; e < EACH; e++) {
      if (has(e)) total = Reduction::join(total, values[e]);
    }
    return total;
  }

  // Every thread of a team gets the result.
  template <class Reduction, class T> DEVICE Values<T, 1> together(T total) const {
#pragma unroll
    for (int apart = 1; apart < TEAM && apart < 32; apart *= 2) total = Reduction::join(total, __shfl_xor_sync(~0u, total, apart));
    if constexpr (TEAM > 32) {
      __shared__ typename Reduction::Total warps[THREADS / 32];
      __syncthreads();
      if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = total;
      __syncthreads();
      const auto *ours = warps + threadIdx.x / TEAM * (TEAM / 32);
      total = ours[0];
#pragma unroll
      for (int i = 1; i < TEAM / 32; i++) total = Reduction::join(total, ours[i]);
    }
    return {{T(total)}};
  }
};
