// Attention for a few queries, which reads only the keys below each length. A block takes one query and a share of those.
// The text before this template defines THREADS, Real, the types of a Query and of what is Stored in the cache, the WIDTH of the elements that move at once,
// the TEAM of threads that has one key, how many packs each of them has of it, and PASS as the name of a function.

struct Heads {
  const Stored *first;
  u64 entry, head, key;
};

struct Args {
  Query *out;
  Real *partials;  // each is a row, the largest score, and the total
  const Query *q;
  const int64_t *lengths;
  u32 *fault;
  Heads k, v;
  u64 heads, group, queries, keys, size, shares, scale;
};

constexpr int TEAMS = THREADS / TEAM, PADDED = TEAM * WIDTH * EACH, KEYS = EACH == 1 ? 4 : 2;

// weight is 0 for a score of -∞, even beside another.
DEVICE Real weight(Real score, Real largest) { return score == -infinity<Real>() ? 0 : exp(score - largest); }
DEVICE Real larger(Real a, Real b) { return a < b || b != b ? b : a; }

// merged returns a column of the softmax's sum over some parts, which each have a row, a largest score and a total.
struct Merged {
  Real sum, largest, total;
};
DEVICE Merged merged(const Real *parts, u32 count, u32 size, u32 col) {
  Merged m = {0, -infinity<Real>(), 0};
#pragma unroll 8
  for (u32 i = 0; i < count; i++) m.largest = larger(m.largest, parts[i * (size + 2) + size]);
#pragma unroll 8
  for (u32 i = 0; i < count; i++) {
    const Real *part = parts + i * (size + 2), factor = weight(part[size], m.largest);
    m.sum += factor * part[col], m.total += factor * part[size + 1];
  }
  return m;
}

DEVICE void finish(const Args &args, u64 query, u32 col, Merged m) { args.out[query * args.size + col] = cast<Query>(m.total == 0 ? 0 : m.sum / m.total); }

// One block takes a few rounds of keys sooner than several can be joined.
DEVICE u32 shares_for(const Args &args, u64 length) { return length <= 2 * TEAMS * KEYS || length > args.keys ? 1 : min(args.shares, (length - 1) / (TEAMS * KEYS) + 1); }

DEVICE void attend(const Args &args) {
  __shared__ Real parts[TEAMS][PADDED + 2];
  const u32 query = blockIdx.x / u32(args.shares), share = blockIdx.x % u32(args.shares), team = threadIdx.x / TEAM, member = threadIdx.x % TEAM;
  const u32 entry = query / u32(args.queries * args.heads), head = query / u32(args.queries) % u32(args.heads) / u32(args.group);
  u64 length = args.lengths[entry];
  if (length > args.keys) refuse(args.fault), length = 0;
  const u32 shares = shares_for(args, length);
  if (share >= shares) return;
  const Stored *k = args.k.first + (entry * args.k.entry + head * args.k.head), *v = args.v.first + (entry * args.v.entry + head * args.v.head);

  Real q[EACH][WIDTH], sums[EACH][WIDTH] = {}, largest = -infinity<Real>(), total = 0;
  u32 cols[EACH];
#pragma unroll
  for (int p = 0; p < EACH; p++) {
    const u32 col = (p * TEAM + member) * WIDTH;
    cols[p] = col < args.size ? col : 0;
#pragma unroll
    for (int e = 0; e < WIDTH; e++) q[p][e] = cast<Real>(args.q[query * args.size + cols[p] + e]) * constant<Real>(args.scale);
  }
  for (u64 first = share * TEAMS * KEYS; first < length; first += shares * TEAMS * KEYS) {
    Pack<Stored, WIDTH> keys[KEYS][EACH], values[KEYS][EACH];
#pragma unroll
    for (int i = 0; i < KEYS * EACH; i++) {
      const u64 key = min(first + i / EACH * TEAMS + team, length - 1);
      keys[i / EACH][i % EACH] = *reinterpret_cast<const Pack<Stored, WIDTH> *>(k + (key * args.k.key + cols[i % EACH]));
      values[i / EACH][i % EACH] = *reinterpret_cast<const Pack<Stored, WIDTH> *>(v + (key * args.v.key + cols[i % EACH]));
    }
#pragma unroll
    for (int i = 0; i < KEYS; i++) {
      Real score = 0;
#pragma unroll
      for (int j = 0; j < EACH * WIDTH; j++) {
        if ((j / WIDTH * TEAM + member) * WIDTH < args.size) score = fma(q[j / WIDTH][j % WIDTH], cast<Real>(keys[i][j / WIDTH].at[j % WIDTH]), score);
      }
#pragma unroll
      for (int lane = TEAM / 2; lane > 0; lane /= 2) score += __shfl_xor_sync(~0u, score, lane);
      if (first + i * TEAMS + team >= length) continue;
      const Real next = larger(largest, score), before = weight(largest, next), own = weight(score, next);
      largest = next, total = total * before + own;
#pragma unroll
      for (int j = 0; j < EACH * WIDTH; j++) sums[j / WIDTH][j % WIDTH] = sums[j / WIDTH][j % WIDTH] * before + own * cast<Real>(values[i][j / WIDTH].at[j % WIDTH]);
    }
  }
#pragma unroll
  for (int j = 0; j < EACH * WIDTH; j++) parts[team][(j / WIDTH * TEAM + member) * WIDTH + j % WIDTH] = sums[j / WIDTH][j % WIDTH];
  if (member == 0) parts[team][PADDED] = largest, parts[team][PADDED + 1] = total;
  __syncthreads();
  if (threadIdx.x >= args.size) return;
  const Merged m = merged(parts[0], TEAMS, PADDED, threadIdx.x);
  if (shares == 1) return finish(args, query, threadIdx.x, m);
  Real *partial = args.partials + blockIdx.x * (args.size + 2);
  if (partial[threadIdx.x] = m.sum; threadIdx.x == 0) partial[args.size] = m.largest, partial[args.size + 1] = m.total;
}

DEVICE void join(const Args &args) {
  const u32 shares = shares_for(args, args.lengths[blockIdx.x / u32(args.queries * args.heads)]);
  if (threadIdx.x >= args.size || shares == 1) return;
  finish(args, blockIdx.x, threadIdx.x, merged(args.partials + blockIdx.x * args.shares * (args.size + 2), shares, args.size, threadIdx.x));
}

extern "C" __global__ __launch_bounds__(THREADS) void run(const Args args) {
  await_predecessor();
  PASS(args);
}
