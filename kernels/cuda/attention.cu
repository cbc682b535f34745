// Attention and its gradients, without the scores ever leaving the registers. A block owns some rows, and goes through the
// others STEP at a time while it fetches the next. The gradient of the queries and that of the keys and values are passes of
// their own, which both compute the probabilities again. That takes more arithmetic, but no atomics: every sum has one order.
//
// Beyond what tiles.cuh needs, the text before this template defines PASS as the name of one of the last three functions,
// OF_KEYS and OF_VALUES for the last, BLOCKS that should fit on a multiprocessor, FOLDED, and the flags of prim.Attention.
// With MAY_BE_CAUSAL each pass is launched twice, with the mask and with CAUSAL for it, and one of the two does the work.

struct Heads {
  T *first;
  u64 entry, head, row;  // strides
  DEVICE T *at(u32 e, u32 h, u32 r) const { return first + e * entry + h * head + r * row; }
};

struct Mask {
  const Real *first;
  u64 entry, head, row, col;  // strides
};

struct Args {
  Heads q, k, v, result, g, dq, dk, dv;
  Real *statistics;
  Real *saved;  // by the pass for the queries: their Row fields, each of (batch, heads, padded)
  Mask mask, factors;
  const u64 *lengths, *draws;
  const Real *is_causal;
  u32 *fault;
  u64 batch, heads, group, queries, keys, size, padded;
  u64 together;           // heads, whose operands fit the cache
  u64 scale, kept, gain;  // as bits; the last two are for dropout
};

// Hands out shared memory.
struct Room {
  T *next = reinterpret_cast<T *>(memory) + ROWS * HANDED;
  template <class Kind> DEVICE Kind take(int stages = 1) {
    Kind tile;
    tile.first = next, next += stages * Kind::COUNT;
    return tile;
  }
};

DEVICE Tile<STEP> staged(const Tile<STEP> &first, int step) { return {first.first + step % 2 * Tile<STEP>::COUNT}; }

// Place is a block's. Within some heads the blocks that have the most work under a causal mask start first.
struct Place {
  u32 entry, head;
  int first, keys;  // of its rows; that are not hidden by the lengths
  int lowest, highest;  // of the rows that must take the same steps as this thread's

  DEVICE Place(const Args &args, u32 heads, u32 rows, bool from_last) {
    const u32 tiles = (rows + ROWS - 1) / ROWS, together = args.together, within = blockIdx.x % (together * tiles);
    const u32 start = blockIdx.x / (together * tiles) * together, count = min(together, u32(args.batch) * heads - start);
    entry = (start + within % count) / heads, head = (start + within % count) % heads;
    first = (from_last ? tiles - 1 - within / count : within / count) * ROWS;
    keys = LIMITED ? min(args.lengths[entry], args.keys) : args.keys;
    lowest = first + corner(), highest = lowest + UNIT - 1;
  }

  DEVICE int row(int h) const { return first + held_row(h); }
};

#define EACH_SCORE UNROLLED for (int j = 0; j < STEP / 8; j++) UNROLLED for (int i = 0; i < 4; i++)
#define EACH_ROW UNROLLED for (int h = 0; h < HELD; h++)

// With FOLDED a score stays as the product gave it, and the scale becomes part of the exponential, whose shift is then a
// power of two.
DEVICE Real rate(const Args &args) { return FOLDED ? constant<Real>(args.scale) * LOG2E : 1; }

DEVICE Real power(const Args &args, Real score, Real shift) {
  if constexpr (FOLDED) return fast_exp2(fma(score, rate(args), -shift));
  return FORM == PLAIN ? exp(score - shift) : fast_exp(score - shift);
}

// Masking has the part of a mask that goes with a step's scores. ROWS_ARE_KEYS says which way round they lie.
template <bool ROWS_ARE_KEYS> struct Masking {
  const Args &args;
  const Place &p;
  u32 head;
  int first;

  DEVICE Real at(const Mask &m, int j, int i) const {
    const int other = first + column_of(j, i), own = p.row(row_of(i)), query = ROWS_ARE_KEYS ? other : own, key = ROWS_ARE_KEYS ? own : other;
    return query < int(args.queries) && key < int(args.keys) ? m.first[p.entry * m.entry + head * m.head + query * m.row + key * m.col] : 0;
  }

  DEVICE Real factored(Real x, int j, int i) const {
    if constexpr (!FACTORED) return x;
    const Real factor = at(args.factors, j, i);
    return factor == 0 ? 0 : x * factor;
  }
};

// Turns products into scores.
template <bool ROWS_ARE_KEYS> DEVICE void score(const Args &args, Sums<STEP> &s, const Place &p, u32 head, int first) {
  if constexpr (!FOLDED) {
    const Masking<ROWS_ARE_KEYS> masking = {args, p, head, first};
    EACH_SCORE s.at[j][i] = fma(masking.factored(s.at[j][i], j, i), constant<Real>(args.scale), MASKED ? masking.at(args.mask, j, i) : 0);
  }
  if (ROWS_ARE_KEYS ? CAUSAL && first < p.highest : first + STEP > p.keys || (CAUSAL && first + STEP - 1 > p.lowest)) {
    EACH_SCORE {
      const int other = first + column_of(j, i), own = p.row(row_of(i));
      if (ROWS_ARE_KEYS ? other < own : other > (CAUSAL ? min(own, p.keys - 1) : p.keys - 1)) s.at[j][i] = -infinity<Real>();
    }
  }
}

// Dropout has a bit for each of a thread's scores that stays. See prim.DropoutShape.
template <bool ROWS_ARE_KEYS> struct Dropout {
  u64 kept = 0;
  Real gain;

  DEVICE Dropout(const Args &args, const Place &p, u32 head, int first) : gain(constant<Real>(args.gain)) {
    for (int draw = 0; DROPS && draw < STEP / 8; draw++) {
      const int j = draw / 2 * 2, other = first + column_of(j, draw % 2), own = p.row(row_of(draw % 2));
      const int query = ROWS_ARE_KEYS ? other : own, key = ROWS_ARE_KEYS ? own : other;
      const u64 tile = ((p.entry * args.heads + head) * ((args.queries + 15) / 16) + query / 16) * ((args.keys + 15) / 16) + key / 16;
      const auto words = philox(args.draws, tile * 64 + query % 8 * 8 + key % 8);
      UNROLLED for (int w = 0; w < 4; w++) {
        const int half = ROWS_ARE_KEYS ? w % 2 : w / 2, later = ROWS_ARE_KEYS ? w / 2 : w % 2;
        kept |= u64(float(words.at[w] >> 8) * 0x1p-24f < constant<float>(args.kept)) << (4 * (j + later) + 2 * half + draw % 2);
      }
    }
  }

  DEVICE Real operator()(Real x, int j, int i) const { return !DROPS ? x : kept >> (4 * j + i) & 1 ? x * gain : 0; }
};

template <class Join> DEVICE Real across_row(Real x, Join join) {
  UNROLLED for (int distance = APART; distance < MEMBERS * APART; distance *= 2) x = join(x, __shfl_xor_sync(~0u, x, distance));
  return x;
}

DEVICE Real row_sum(Real x) { return across_row(x, [](Real a, Real b) { return a + b; }); }

// Keys goes through those that a block of queries sees, with their values.
struct Keys {
  const Args &args;
  const Place &p;
  Tile<STEP> keys, values;
  const T *k, *v;
  int end;

  DEVICE Keys(const Args &args, const Place &p, Room &room)
      : args(args), p(p), keys(room.take<Tile<STEP>>(2)), values(room.take<Tile<STEP>>(2)), k(args.k.at(p.entry, p.head / u32(args.group), 0)),
        v(args.v.at(p.entry, p.head / u32(args.group), 0)), end(CAUSAL ? min(p.keys, p.first + ROWS) : p.keys) {
    fetch_step(0);
  }

  DEVICE void fetch_step(int step) const {
    if (step * STEP >= end) return;
    staged(keys, step).fill(k + step * STEP * args.k.row, args.k.row, p.keys - step * STEP, args.size);
    staged(values, step).fill(v + step * STEP * args.v.row, args.v.row, p.keys - step * STEP, args.size);
  }

  // The first step must have arrived.
  template <class Body> DEVICE void each(Body body) const {
    for (int step = 0; step * STEP < end; step++) {
      fetch_step(step + 1);
      if (!CAUSAL || step * STEP <= p.highest) body(step * STEP, staged(keys, step), staged(values, step));
      await_fetches();
    }
  }
};

DEVICE Own own_rows(const Args &args, Room &room, const Heads &of, const Place &p, int rows) {
  const Own own = room.take<Own>();
  own.fill(of.at(p.entry, p.head, p.first), of.row, rows - p.first, args.size);
  return own;
}

DEVICE void store_rows(const Args &args, const Heads &to, const Place &p, int rows, const Sums<SIZE> &s, const Real (&factors)[HELD], const Own &room) {
  store(to.at(p.entry, p.head, p.first), to.row, rows - p.first, args.size, s, factors, room);
}

// The sums so far are scaled down whenever a row's largest score rises.
DEVICE void forward(const Args &args) {
  const Place p(args, args.heads, args.queries, true);
  if (LIMITED && args.lengths[p.entry] > args.keys) refuse(args.fault);
  Room room;
  const Own q = own_rows(args, room, args.q, p, args.queries);
  const Keys keys(args, p, room);
  Sums<SIZE> sums = {};
  Real largest[HELD], total[HELD] = {}, shift[HELD] = {};
  EACH_ROW largest[h] = -infinity<Real>();
  await_fetches();
  keys.each([&](int first, const Tile<STEP> &k, const Tile<STEP> &v) {
    Sums<STEP> s;
    compare(s, q, k);
    const Dropout<false> drop(args, p, p.head, first);
    await_sums<0>(s);
    score<false>(args, s, p, p.head, first);
    Real next[HELD];
    EACH_ROW next[h] = largest[h];
    EACH_SCORE next[row_of(i)] = fmax(next[row_of(i)], s.at[j][i]);
    EACH_ROW {
      next[h] = across_row(next[h], [](Real a, Real b) { return fmax(a, b); });
      const Real before = largest[h] * rate(args);
      shift[h] = next[h] == -infinity<Real>() ? 0 : next[h] * rate(args);
      const Real lower = FOLDED ? fast_exp2(before - shift[h]) : power(args, before, shift[h]);
      largest[h] = next[h], total[h] *= lower;
      UNROLLED for (int i = 0; i < SIZE / 2; i++) if (row_of(i % 4) == h) sums.at[i / 4][i % 4] *= lower;
    }
    EACH_SCORE {
      const Real weight = power(args, s.at[j][i], shift[row_of(i)]);
      total[row_of(i)] += weight, s.at[j][i] = drop(weight, j, i);
    }
    add_mixed(sums, s, v);
    await_sums<0>(sums);
  });
  Real factors[HELD];
  EACH_ROW {
    const Real sum = row_sum(total[h]);
    const bool empty = sum == 0 && !KEEPS_NAN;
    factors[h] = empty ? 0 : 1 / sum;
    if (p.row(h) < int(args.queries) && member() == 0) {
      reinterpret_cast<Pack<Real, 2> *>(args.statistics)[(p.entry * args.heads + p.head) * args.queries + p.row(h)] =
          {{FOLDED ? shift[h] / LOG2E : shift[h], empty ? infinity<Real>() : log(sum)}};
    }
  }
  store_rows(args, args.result, p, args.queries, sums, factors, q);
}

// Row is what the gradients need of a query. The gradient of a score is its probability, times the gradient of that less
// the row's mean of those, which is also the result times its gradient.
struct Row {
  Real shift, mean, log_total;
  static constexpr int FIELDS = FOLDED ? 2 : 3;

  DEVICE Real probability(const Args &args, Real score) const {
    return FOLDED ? power(args, score, shift) : power(args, score - shift, log_total);
  }
};

// A row beyond the last query gets probabilities of 0.
DEVICE Row read_row(const Args &args, const Place &p, int query) {
  Row row = {0, 0, infinity<Real>()};
  const u64 matrix = p.entry * args.heads + p.head;
  if (query < int(args.queries)) {
    const auto both = reinterpret_cast<const Pack<Real, 2> *>(args.statistics)[matrix * args.queries + query];
    row.shift = both.at[0], row.log_total = both.at[1];
    const T *result = args.result.at(p.entry, p.head, query), *g = args.g.at(p.entry, p.head, query);
    UNROLLED for (int first = 0; first < SIZE; first += MEMBERS * CHUNK) {
      const int col = first + member() * CHUNK;
      if (col >= int(args.size)) continue;
      const auto x = *reinterpret_cast<const Pack<T, CHUNK> *>(result + col), y = *reinterpret_cast<const Pack<T, CHUNK> *>(g + col);
      UNROLLED for (int e = 0; e < CHUNK; e++) row.mean = fma(cast<Real>(x.at[e]), cast<Real>(y.at[e]), row.mean);
    }
  }
  row.mean = row_sum(row.mean);
  if (FOLDED) row.shift = (row.shift + row.log_total) * LOG2E;
  const u32 field = member();
  if (field < Row::FIELDS) args.saved[(matrix * Row::FIELDS + field) * args.padded + query] = field == 0 ? row.shift : field == 1 ? row.mean : row.log_total;
  return row;
}

DEVICE void of_queries(const Args &args) {
  const Place p(args, args.heads, args.queries, true);
  Room room;
  const Own q = own_rows(args, room, args.q, p, args.queries), g = own_rows(args, room, args.g, p, args.queries);
  const Keys keys(args, p, room);
  Row rows[HELD];
  EACH_ROW rows[h] = read_row(args, p, p.row(h));
  Sums<SIZE> sums = {};
  await_fetches();
  keys.each([&](int first, const Tile<STEP> &k, const Tile<STEP> &v) {
    Sums<STEP> s, slopes;
    compare(s, q, k);
    compare(slopes, g, v);
    const Dropout<false> drop(args, p, p.head, first);
    await_sums<1>(s);
    score<false>(args, s, p, p.head, first);
    EACH_SCORE s.at[j][i] = rows[row_of(i)].probability(args, s.at[j][i]);
    await_sums<0>(slopes);
    const Masking<false> masking = {args, p, p.head, first};
    EACH_SCORE s.at[j][i] = masking.factored(s.at[j][i] * (drop(slopes.at[j][i], j, i) - rows[row_of(i)].mean), j, i);
    add_mixed(sums, s, k);
    await_sums<0>(sums);
  });
  Real scales[HELD];
  EACH_ROW scales[h] = constant<Real>(args.scale);
  store_rows(args, args.dq, p, args.queries, sums, scales, q);
}

// Rows has those of a step's queries, field by field, and gives the one of a score.
struct Rows {
  const Real *fields;
  DEVICE Real field(int f, int j, int i) const {
    constexpr int NEIGHBOURS = 4 / HELD;
    const auto some = *reinterpret_cast<const Pack<Real, NEIGHBOURS> *>(fields + f * STEP + column_of(j, 0));
    return some.at[i % NEIGHBOURS];
  }
  DEVICE Row operator()(int j, int i) const { return {field(0, j, i), field(1, j, i), field(Row::FIELDS - 1, j, i)}; }
};

// Queries goes through those that see a block of keys, of each head that shares them.
struct Queries {
  const Args &args;
  const Place &p;
  Tile<STEP> queries, gradients;
  Real *rows;
  int start;
  struct Cursor { int head, first; };

  DEVICE Queries(const Args &args, const Place &p, Room &room)
      : args(args), p(p), queries(room.take<Tile<STEP>>(2)), gradients(room.take<Tile<STEP>>(2)), rows(reinterpret_cast<Real *>(room.next)),
        start(CAUSAL ? p.first / STEP * STEP : 0) {
    fetch_step(0, begin());
  }

  DEVICE int end_head() const { return (p.head + 1) * u32(args.group); }
  DEVICE Cursor begin() const { return {start < int(args.queries) && p.first < p.keys ? int(p.head * u32(args.group)) : end_head(), start}; }
  DEVICE Cursor after(Cursor c) const { return c.first + STEP < int(args.queries) ? Cursor{c.head, c.first + STEP} : Cursor{c.head + 1, start}; }

  DEVICE void fetch_step(int step, Cursor c) const {
    if (c.head == end_head()) return;
    staged(queries, step).fill(args.q.at(p.entry, c.head, c.first), args.q.row, int(args.queries) - c.first, args.size);
    staged(gradients, step).fill(args.g.at(p.entry, c.head, c.first), args.g.row, int(args.queries) - c.first, args.size);
    constexpr int EACH = 16 / sizeof(Real);
    for (u32 at = threadIdx.x * EACH; at < Row::FIELDS * STEP; at += THREADS * EACH) {
      fetch(rows + step % 2 * Row::FIELDS * STEP + at,
            args.saved + ((p.entry * args.heads + c.head) * Row::FIELDS + at / STEP) * args.padded + c.first + at % STEP, true);
    }
  }

  // The first step must have arrived.
  template <class Body> DEVICE void each(Body body) const {
    int step = 0;
    for (Cursor c = begin(); c.head < end_head(); c = after(c), step++) {
      fetch_step(step + 1, after(c));
      const Rows row = {rows + step % 2 * Row::FIELDS * STEP};
      if (!CAUSAL || c.first + STEP > p.lowest) body(c.head, c.first, staged(queries, step), staged(gradients, step), row);
      await_fetches();
    }
  }
};

// Here the rows are keys, and so each matrix is the transpose of the other passes'.
DEVICE void of_keys(const Args &args) {
  const Place p(args, args.heads / args.group, args.keys, false);
  Room room;
  const Own k = own_rows(args, room, args.k, p, p.keys), v = own_rows(args, room, args.v, p, p.keys);
  const Queries queries(args, p, room);
  Sums<SIZE> key_sums = {}, value_sums = {};
  await_fetches();
  queries.each([&](u32 head, int first, const Tile<STEP> &q, const Tile<STEP> &g, const Rows &row) {
    Sums<STEP> s, slopes;
    compare(s, k, q);
    if constexpr (OF_KEYS) compare(slopes, v, g);
    const Dropout<true> drop(args, p, head, first);
    await_sums<OF_KEYS>(s);
    score<true>(args, s, p, head, first);
    EACH_SCORE s.at[j][i] = row(j, i).probability(args, s.at[j][i]);
    if constexpr (OF_KEYS) {
      await_sums<0>(slopes);
      const Masking<true> masking = {args, p, head, first};
      EACH_SCORE slopes.at[j][i] = masking.factored(s.at[j][i] * (drop(slopes.at[j][i], j, i) - row(j, i).mean), j, i);
    }
    EACH_SCORE s.at[j][i] = drop(s.at[j][i], j, i);
    const Weights weights(s), slope_weights(OF_KEYS ? slopes : s);
    if constexpr (OF_VALUES) add_mixed(value_sums, weights, g);
    if constexpr (OF_KEYS) add_mixed(key_sums, slope_weights, q);
    if constexpr (OF_VALUES) await_sums<0>(value_sums);
    if constexpr (OF_KEYS) await_sums<0>(key_sums);
  });
  Real shown[HELD], scales[HELD];
  EACH_ROW shown[h] = p.row(h) < p.keys, scales[h] = shown[h] * constant<Real>(args.scale);
  if constexpr (OF_KEYS) store_rows(args, args.dk, p, args.keys, key_sums, scales, k);
  if constexpr (OF_VALUES) store_rows(args, args.dv, p, args.keys, value_sums, shown, v);
}

extern "C" __global__ __launch_bounds__(THREADS, BLOCKS) void run(const Args args) {
  await_predecessor();
  if (!MAY_BE_CAUSAL || (*args.is_causal != 0) == CAUSAL) PASS(args);
}
