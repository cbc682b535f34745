// A Put whose result does not depend on the order in which threads arrive. The values for an element meet in a slot, by atomic
// operations that commute: the last place is a maximum, and floats are added as integers, in units that the largest of them sets.
//
// The text before this template defines THREADS, T, an Index that holds any offset, MODE as one of the structs below, and PHASE as
// one of the functions. in_block keeps the slots of a tile in shared memory. The others have all slots in scratch memory, and with
// SPARSE touch only those that an index names.

struct Args {
  T *out;
  const T *base;
  const u64 *indices;
  const T *values;
  void *scratch;
  u32 *fault;
  u64 base_step;  // is 0 for one element
  u64 outer, inner, outers, precision;  // the last two are a tile's matrices, and the bits that one term of a sum may have
  Divisor cols, length, picked, across;  // a tile's columns, ..., and the tiles side by side
  u64 index_strides[3], value_strides[3];
};

struct Last {
  struct Slot { Index place; };
  static constexpr bool MEASURES = false;
  static DEVICE void combine(const Args &, Slot &slot, Index place, const T *) { atomicMax(&slot.place, place + 1); }
  static DEVICE T result(const Args &args, const Slot &slot, T base, const T *column) {
    return slot.place ? column[(slot.place - 1) * Index(args.value_strides[1])] : base;
  }
};

template <class U> struct Largest {
  struct Slot { typename Ordered<U>::Key key; };
  static constexpr bool MEASURES = false;
  static DEVICE void combine(const Args &, Slot &slot, Index, const U *value) { atomicMax(&slot.key, key_of(*value)); }
  static DEVICE U result(const Args &, const Slot &slot, U base, const U *) { return slot.key > key_of(base) ? from_key<U>(slot.key) : base; }
};

// Shared memory adds 32 bits at once, and 64 only by trying again and again.
DEVICE void add_to(u64 &total, u64 term) {
  if (!__isShared(&total)) return void(atomicAdd(&total, term));
  u32 *halves = reinterpret_cast<u32 *>(&total);
  const u32 low = term, high = (term >> 32) + (atomicAdd(halves, low) > ~low);
  if (high) atomicAdd(halves + 1, high);
}

template <class U> struct Sum {
  static constexpr int LIMBS = sizeof(U) / 4, FRACTION = LIMBS == 1 ? 23 : 20, BIAS = LIMBS == 1 ? 126 : 1022;
  struct Slot { u64 limbs[LIMBS]; u32 magnitude; };  // the high word of the largest term's bits, or 1 for any that is less
  static constexpr bool MEASURES = true;

  static DEVICE void measure(Slot &slot, U value) { atomicMax(&slot.magnitude, max(u32(bits(fabs(value)) >> 32 * (LIMBS - 1)), 1u)); }
  static DEVICE bool is_finite(const Slot &slot) { return slot.magnitude >> FRACTION < 2 * BIAS + 3; }
  static DEVICE int exponent(const Args &args, const Slot &slot) { return int(args.precision) + BIAS - max(int(slot.magnitude >> FRACTION), 1); }

  // Beside an infinity or a NaN, the first limb only notes their kinds.
  static DEVICE void combine(const Args &args, Slot &slot, Index, const U *value) {
    if (!is_finite(slot)) return void(atomicOr(&slot.limbs[0], isfinite(*value) ? 0ull : *value > 0 ? 1ull : *value < 0 ? 2ull : 3ull));
    const U scaled = scalbn(*value, exponent(args, slot)), whole = rint(scaled);
    add_to(slot.limbs[0], int64_t(whole));
    if (LIMBS == 2) add_to(slot.limbs[LIMBS - 1], int64_t(rint(scalbn(scaled - whole, int(args.precision)))));
  }

  static DEVICE U result(const Args &args, const Slot &slot, U base, const U *) {
    if (slot.magnitude == 0) return base;
    if (!is_finite(slot)) return base + (slot.limbs[0] & 1 ? infinity<U>() : 0) - (slot.limbs[0] & 2 ? infinity<U>() : 0);
    const U rest = LIMBS == 2 ? scalbn(U(int64_t(slot.limbs[LIMBS - 1])), -int(args.precision)) : 0;
    return base + scalbn(U(int64_t(slot.limbs[0])) + rest, -exponent(args, slot));
  }
};

template <> struct Sum<int64_t> {
  struct Slot { u64 total; };
  static constexpr bool MEASURES = false;
  static DEVICE void combine(const Args &, Slot &slot, Index, const int64_t *value) { add_to(slot.total, *value); }
  static DEVICE int64_t result(const Args &, const Slot &slot, int64_t base, const int64_t *) { return base + slot.total; }
};

typedef MODE::Slot Slot;

// Tile is some columns of some matrices, and the threads that share them.
template <class Mode = MODE> struct Tile {
  const Args &args;
  Slot *slots;
  Index first, step, outer = 0, col = 0;

  DEVICE Tile(const Args &args, Slot *slots, Index first, Index step) : args(args), slots(slots), first(first), step(step) {}

  // each calls f for the rows of the tile, of which a matrix has so many: with the matrix, the row and the column, and the first slot of that.
  template <class F> DEVICE void each(const Divisor &rows, F f) const {
    const Index cols = args.cols.size, count = min(Index(args.outers), Index(args.outer) - outer) * Index(rows.size) * cols;
#pragma unroll 4
    for (Index at = first; at < count; at += step) {
      Index o = at;
      const Index c = args.cols.split(o), row = rows.split(o);
      if (col + c < Index(args.inner)) f(outer + o, row, col + c, slots + (o * Index(args.length.size) * cols + c));
    }
  }

  DEVICE const T *column(Index o, Index c) const { return args.values + (o * Index(args.value_strides[0]) + c * Index(args.value_strides[2])); }
  DEVICE Index place(Index o, Index row, Index c) const { return (o * Index(args.length.size) + row) * Index(args.inner) + c; }

  // each_value calls f with the slot, the place in the column, and the value. It also gets the matrix, the index and the column.
  template <class F> DEVICE void each_value(F f) const {
    each(args.picked, [&](Index o, Index row, Index c, Slot *top) {
      const u64 index = __ldg(args.indices + (o * Index(args.index_strides[0]) + row * Index(args.index_strides[1]) + c * Index(args.index_strides[2])));
      if (index >= args.length.size) refuse(args.fault);
      else f(top[Index(index) * Index(args.cols.size)], row, column(o, c) + row * Index(args.value_strides[1]), o, Index(index), c);
    });
  }

  // each_slot calls f with the slot, and the matrix, the row and the column.
  template <class F> DEVICE void each_slot(F f) const {
    if (SPARSE) each_value([&](Slot &slot, Index, const T *, Index o, Index row, Index c) { f(slot, o, row, c); });
    else each(args.length, [&](Index o, Index row, Index c, Slot *top) { f(top[row * Index(args.cols.size)], o, row, c); });
  }

  DEVICE void clear() const {
    each_slot([](Slot &slot, Index, Index, Index) { slot = {}; });
  }

  DEVICE void measure() const {
    if constexpr (Mode::MEASURES) each_value([](Slot &slot, Index, const T *value, Index, Index, Index) { Mode::measure(slot, *value); });
  }

  DEVICE void combine() const {
    each_value([&](Slot &slot, Index row, const T *value, Index, Index, Index) { Mode::combine(args, slot, row, value); });
  }

  DEVICE void finish() const {
    each_slot([&](Slot &slot, Index o, Index row, Index c) { args.out[place(o, row, c)] = Mode::result(args, slot, __ldg(args.base + place(o, row, c) * Index(args.base_step)), column(o, c)); });
  }
};

DEVICE Tile<> whole(const Args &args) {
  return Tile<>(args, static_cast<Slot *>(args.scratch), Index(blockIdx.x) * THREADS + threadIdx.x, Index(gridDim.x) * THREADS);
}

DEVICE void clear(const Args &args) { whole(args).clear(); }
DEVICE void measure(const Args &args) { whole(args).measure(); }
DEVICE void combine(const Args &args) { whole(args).combine(); }
DEVICE void finish(const Args &args) { whole(args).finish(); }

DEVICE void in_block(const Args &args) {
  extern __shared__ u64 shared[];
  Tile<> tile(args, reinterpret_cast<Slot *>(shared), threadIdx.x, THREADS);
  tile.outer = blockIdx.x;
  tile.col = args.across.split(tile.outer) * Index(args.cols.size);
  tile.outer *= Index(args.outers);
  tile.clear();
  __syncthreads();
  tile.measure();
  __syncthreads();
  tile.combine();
  __syncthreads();
  tile.finish();
}

extern "C" __global__ __launch_bounds__(THREADS) void run(IN_PLACE const Args args) {
  await_predecessor();
  PHASE(args);
}
