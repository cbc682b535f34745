// A Scatter in time that grows with its bytes alone, and in a fixed order. It sorts the places of the indices by those, and
// then stores the sum of each run of them over zeros. A piece of the sorted places that lies within one run is summed beforehand, so that
// many threads share a long run. The text before this template defines T, WIDTH, THREADS, PIECE, WAYS, and PHASE as the name of
// one of these functions.

struct Args {
  T *result;
  const T *terms;
  const u64 *indices;
  char *scratch;
  u64 count, picked, length, inner;
  u64 run;                       // that is sorted so far, or that is cleared
  u64 from, to, pieces;          // are in scratch, so many bytes on
  u32 *fault;
};

template <class U> DEVICE U *in_scratch(const Args &args, u64 offset) { return reinterpret_cast<U *>(args.scratch + offset); }

// A key is an index above its place. One that is out of range comes last.
DEVICE u32 index_of(u64 key) { return key >> 32; }

DEVICE u32 count_below(const u64 *sorted, u32 count, u64 key) {
  u32 low = 0;
  while (low < count) {
    const u32 middle = (low + count) / 2;
    if (sorted[middle] < key) low = middle + 1; else count = middle;
  }
  return low;
}

DEVICE void sort_blocks(const Args &args, u64 at) {
  __shared__ u64 keys[THREADS];
  const u64 key = keys[threadIdx.x] = at < args.picked ? min(args.indices[at], args.length) << 32 | at : ~0ull;
  if (index_of(key) == args.length) refuse(args.fault);
  __syncthreads();
  u32 rank = 0;
  for (int i = 0; i < THREADS; i++) rank += keys[i] < key;
  if (at < args.picked) in_scratch<u64>(args, args.to)[at - threadIdx.x + rank] = key;
}

DEVICE void merge_runs(const Args &args, u64 at) {
  const u64 *keys = in_scratch<u64>(args, args.from), first = at - at % (WAYS * args.run);
  u64 place = first;
  for (u64 start = first; start < min(first + WAYS * args.run, args.picked); start += args.run) {
    place += count_below(keys + start, min(args.run, args.picked - start), keys[at]);
  }
  in_scratch<u64>(args, args.to)[place] = keys[at];
}

typedef Pack<T, WIDTH> Terms;

DEVICE void clear(const Args &args, u64 at) {
  constexpr int EACH = 16 / sizeof(T);
  if ((at + 1) * EACH <= args.run) reinterpret_cast<Pack<T, EACH> *>(args.result)[at] = {};
  else for (u64 i = at * EACH; i < args.run; i++) args.result[i] = 0;
}

// Sum is a thread's of WIDTH columns, of the at-th row that has so many to each matrix.
struct Sum {
  const Args &args;
  u64 across, col, row, outer;
  Terms total = {};

  DEVICE Sum(const Args &args, u64 at, u64 rows) : args(args), across(args.inner / WIDTH) {
    if (args.count >> 32) col = at % across, row = at / across % rows, outer = at / across / rows;
    else col = u32(at) % u32(across), row = u32(at) / u32(across) % u32(rows), outer = u32(at) / u32(across) / u32(rows);
  }

  DEVICE void add(const Terms terms) {
#pragma unroll
    for (int e = 0; e < WIDTH; e++) total.at[e] += terms.at[e];
  }

  DEVICE void add_places(u32 first, u32 end) {
    const Terms *terms = reinterpret_cast<const Terms *>(args.terms) + outer * args.picked * across + col;
#pragma unroll 4
    for (u32 i = first; i < end; i++) add(terms[u32(in_scratch<u64>(args, args.from)[i]) * across]);
  }
};

DEVICE void sum_pieces(const Args &args, u64 at) {
  Sum sum(args, at, args.picked / PIECE);
  const u64 *keys = in_scratch<u64>(args, args.from) + sum.row * PIECE;
  if (index_of(keys[0]) != index_of(keys[PIECE - 1])) return;
  sum.add_places(sum.row * PIECE, (sum.row + 1) * PIECE);
  in_scratch<Terms>(args, args.pieces)[at] = sum.total;
}

DEVICE void sum_runs(const Args &args, u64 at) {
  Sum sum(args, at, args.picked);
  const u64 *keys = in_scratch<u64>(args, args.from);
  const u32 first = sum.row, index = index_of(keys[first]);
  if (index == args.length || (first > 0 && index_of(keys[first - 1]) == index)) return;
  const bool alone = first + 1 == args.picked || index_of(keys[first + 1]) != index;
  const u32 end = alone ? first + 1 : count_below(keys, args.picked, u64(index + 1) << 32);
  const u32 first_piece = (first + PIECE - 1) / PIECE, end_piece = max(end / PIECE, first_piece);
  const Terms *pieces = in_scratch<Terms>(args, args.pieces) + sum.outer * (args.picked / PIECE) * sum.across + sum.col;
  sum.add_places(first, min(first_piece * PIECE, end));
#pragma unroll 4
  for (u32 piece = first_piece; piece < end_piece; piece++) sum.add(pieces[piece * sum.across]);
  sum.add_places(end_piece * PIECE, end);
  reinterpret_cast<Terms *>(args.result)[(sum.outer * args.length + index) * sum.across + sum.col] = sum.total;
}

extern "C" __global__ __launch_bounds__(THREADS) void run(const Args args) {
  await_predecessor();
  const u64 at = u64(blockIdx.x) * THREADS + threadIdx.x;
  if (at < args.count) PHASE(args, at);
}
