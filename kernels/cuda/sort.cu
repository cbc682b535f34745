// A merge sort. An item is a key and an index, so no two are equal, and any way of sorting them is stable.
//
// sort_tiles sorts pieces of rows in shared memory, and keeps the first items of each. For few of them it is used again on what
// it has kept. Otherwise merge_runs doubles the sorted runs until one is a whole row.
//
// The text before this template defines THREADS, T, the length of a PIECE, PHASE as one of those two, and whether the launch is the
// FIRST, which reads elements, and the LAST, which writes the results. SELECTS is for a block with one piece that keeps few.

constexpr int EACH = 8, TILE = THREADS * EACH, WARPS = THREADS / 32;

struct Args {
  T *values;
  int64_t *indices;
  const T *elements;
  char *scratch;
  u64 from, to;  // are in scratch, so many bytes on
  u64 rows, length, items, keep, run, descending;  // a row has so many elements, and in this launch so many items
  Divisor pieces;  // of a row
};

template <class Key> struct ItemOf;

template <> struct ItemOf<u32> {
  u64 both;
  static DEVICE ItemOf of(u32 key, u32 index) { return {u64(key) << 32 | index}; }
  DEVICE u32 index() const { return both; }
  DEVICE bool operator<(ItemOf other) const { return both < other.both; }
};

template <> struct alignas(16) ItemOf<u64> {
  u64 key, place;
  static DEVICE ItemOf of(u64 key, u32 index) { return {key, index}; }
  DEVICE u32 index() const { return place; }
  DEVICE bool operator<(ItemOf other) const { return key < other.key || (key == other.key && place < other.place); }
};

typedef Ordered<T>::Key Key;
typedef ItemOf<Key> Item;

// padding comes after every item.
DEVICE Item padding() { return Item::of(~Key(0), ~0u); }

// The gaps keep the threads' runs in different banks.
__shared__ Item tile_with_gaps[TILE + THREADS + 1];
DEVICE Item &tile(u32 at) { return tile_with_gaps[at + at / EACH]; }

DEVICE const Item *source(const Args &args, u64 row) { return reinterpret_cast<const Item *>(args.scratch + args.from) + row * args.items; }

DEVICE Item load(const Args &args, u64 row, u32 at) {
  if (row >= args.rows || at >= args.items) return padding();
  if (!FIRST) return source(args, row)[at];
  return Item::of(key_of(T(__ldg(args.elements + row * args.length + at) + T(0))) ^ -Key(args.descending), at);
}

// store takes the place among all that the launch writes.
DEVICE void store(const Args &args, u64 row, u64 at, Item item) {
  if (!LAST) return void(reinterpret_cast<Item *>(args.scratch + args.to)[at] = item);
  args.values[at] = __ldg(args.elements + row * args.length + item.index());
  args.indices[at] = item.index();
}

DEVICE void sort_own(Item (&own)[EACH]) {  // by Batcher's network
#pragma unroll
  for (int span = 1; span < EACH; span *= 2) {
#pragma unroll
    for (int apart = span; apart > 0; apart /= 2) {
#pragma unroll
      for (int i = 0; i + apart < EACH; i++) {
        if (i / (2 * span) != (i + apart) / (2 * span) || i < apart % span || (i - apart % span) / apart % 2) continue;
        const Item a = own[i], b = own[i + apart];
        own[i] = b < a ? b : a, own[i + apart] = b < a ? a : b;
      }
    }
  }
}

// merge gives a thread its items, after so many others, of two runs that follow each other in the tile.
DEVICE void merge(Item (&own)[EACH], u32 first, u32 middle, u32 end, u32 skipped) {
  u32 low = skipped > end - middle ? skipped - (end - middle) : 0;
  for (u32 high = min(skipped, middle - first); low < high;) {
    const u32 taken = (low + high) / 2;
    if (tile(first + taken) < tile(middle + skipped - 1 - taken)) low = taken + 1; else high = taken;
  }
  u32 i = first + low, j = middle + skipped - low;
  Item a = i < middle ? tile(i) : padding(), b = j < end ? tile(j) : padding();
#pragma unroll
  for (int e = 0; e < EACH; e++) {
    const bool second = b < a;
    own[e] = second ? b : a;
    const u32 next = second ? ++j : ++i;
    const Item item = next < (second ? end : middle) ? tile(next) : padding();
    a = second ? a : item, b = second ? item : b;
  }
}

DEVICE void share(const Item (&own)[EACH]) {
  __syncthreads();
#pragma unroll
  for (int e = 0; e < EACH; e++) tile(threadIdx.x * EACH + e) = own[e];
  __syncthreads();
}

// bound_of returns an item that at least keep items are not above: each warp vouches for its share of them.
DEVICE Item bound_of(const Item (&own)[EACH], u32 keep) {
  __shared__ Item bounds[WARPS];
  Item least = own[0];
#pragma unroll
  for (int e = 1; e < EACH; e++) least = own[e] < least ? own[e] : least;
  u32 rank = 0;
#pragma unroll 8
  for (int lane = 0; lane < 32; lane++) rank += from_lane(least, lane) < least;
  const u32 vouching = __ballot_sync(~0u, rank == (keep - 1) / WARPS);
  const Item vouched = from_lane(least, __ffs(vouching) - 1);
  bounds[threadIdx.x / 32] = vouching ? vouched : padding();
  __syncthreads();
  Item bound = bounds[0];
#pragma unroll
  for (int w = 1; w < WARPS; w++) bound = bound < bounds[w] ? bounds[w] : bound;
  return bound;
}

// select ranks only the items within such a bound, unless those are more than the threads.
DEVICE bool select(const Args &args, const Item (&own)[EACH], u64 row) {
  __shared__ u32 count;
  if (threadIdx.x == 0) count = 0;
  const Item bound = bound_of(own, args.keep);
#pragma unroll
  for (int e = 0; e < EACH; e++) {
    if (!(bound < own[e]) && own[e].index() != ~0u) tile_with_gaps[atomicAdd(&count, 1)] = own[e];
  }
  __syncthreads();
  if (count > THREADS) return false;
  const Item mine = threadIdx.x < count ? tile_with_gaps[threadIdx.x] : padding();
  u32 rank = threadIdx.x < count ? 0 : threadIdx.x;
  for (u32 i = 0; i < count && threadIdx.x < count; i++) rank += tile_with_gaps[i] < mine;
  if (rank < args.keep) store(args, row, blockIdx.x * args.keep + rank, mine);
  return true;
}

// keep is what it writes of a piece, and run of a row.
DEVICE void sort_tiles(const Args &args) {
  constexpr int SHARERS = PIECE / EACH;
  u64 row = u64(blockIdx.x) * (TILE / PIECE) + threadIdx.x / SHARERS;
  u32 piece = 0;
  if (PIECE == TILE) {
    u32 number = blockIdx.x;
    piece = args.pieces.split(number), row = number;
  }
  const u32 member = threadIdx.x % SHARERS, first = threadIdx.x / SHARERS * PIECE;
  Item own[EACH];
#pragma unroll
  for (int e = 0; e < EACH; e++) own[e] = load(args, row, piece * PIECE + e * SHARERS + member);
  if (SELECTS && select(args, own, row)) return;
  sort_own(own);
  for (u32 run = EACH; run < PIECE; run *= 2) {
    share(own);
    const u32 start = threadIdx.x * EACH & -(2 * run);
    merge(own, start, start + run, start + 2 * run, threadIdx.x * EACH - start);
  }
  share(own);
  const u64 start = piece * args.keep;
  for (u32 i = member; i < args.keep && start + i < args.run && row < args.rows; i += SHARERS) store(args, row, row * args.run + start + i, tile(first + i));
}

// taken_from_first returns how many of the first items of two runs come from the first. A warp looks at 32 places at once.
DEVICE u32 taken_from_first(const Item *a, u32 a_count, const Item *b, u32 b_count, u32 items) {
  u32 low = items > b_count ? items - b_count : 0, high = min(items, a_count);
  while (low < high) {
    const u32 step = (high - low + 31) / 32, taken = low + threadIdx.x % 32 * step;
    const u32 passed = __popc(__ballot_sync(~0u, taken < high && a[taken] < b[items - 1 - taken]));
    high = min(high, low + passed * step), low = passed ? low + (passed - 1) * step + 1 : low;
  }
  return low;
}

// A block writes one tile of a row, as far as that is kept.
DEVICE void merge_runs(const Args &args) {
  __shared__ u32 taken[2];
  u32 row = blockIdx.x;
  const u32 written = args.pieces.split(row) * TILE, skipped = written % (2 * args.run), start = written - skipped;
  const u32 a_count = min(args.run, args.items - start), b_count = min(args.run, args.items - start - a_count), count = min(u32(TILE), a_count + b_count - skipped);
  const Item *a = source(args, row) + start, *b = a + a_count;
  if (threadIdx.x < 64) taken[threadIdx.x / 32] = taken_from_first(a, a_count, b, b_count, skipped + threadIdx.x / 32 * count);
  __syncthreads();
  const u32 middle = taken[1] - taken[0];
  Item own[EACH];
#pragma unroll
  for (int e = 0; e < EACH; e++) {
    const u32 i = e * THREADS + threadIdx.x;
    own[e] = i >= count ? padding() : i < middle ? a[taken[0] + i] : b[skipped - taken[0] + i - middle];
  }
#pragma unroll
  for (int e = 0; e < EACH; e++) tile(e * THREADS + threadIdx.x) = own[e];
  __syncthreads();
  merge(own, 0, middle, TILE, threadIdx.x * EACH);
  share(own);
  for (u32 i = threadIdx.x; i < count && written + i < args.keep; i += THREADS) store(args, row, row * args.keep + written + i, tile(i));
}

extern "C" __global__ __launch_bounds__(THREADS) void run(IN_PLACE const Args args) {
  await_predecessor();
  PHASE(args);
}
