// One of Winograd's transforms, T X Tᵀ, between the tiles of some planes and a matrix for each element of a tile. A thread
// has a tile of one plane. The text before this template defines:
//
//   OUT, IN, FACTORS   the sides of T, and T
//   STEP               from a tile to the next in a plane
//   SPREADS            whether it goes from the planes to the matrices
//   WIDTH              the elements that move at once in the planes, which tiles and lines both have a multiple of
//
// The matrices are of (elements, splits, channels, length), with the tiles of all images along their rows and then zeros.

// Factor is an operand of the plain sum. Its first two strides go with the first two axes of the result.
struct Factor {
  const float *first;
  u64 outer, inner, term, height, width;
};

struct Args {
  float *planes, *matrices;
  u64 images, channels, height, width, top, left, down, across;  // the last four are the padding, and count tiles
  u64 splits, length;
  u64 terms;  // that follow each other in the place of one matrix, and are summed
  struct { Factor moving, window; u64 inner, terms, top, left, flipped; } plain;
};

// The transforms spread an infinity over its tile, so an element that is not finite is computed again.
__device__ __noinline__ float plainly(const Args &args, u32 plane, int row, int col) {
  const auto &p = args.plain;
  const auto start = [&](const Factor &f) { return f.first + plane / p.inner * f.outer + plane % p.inner * f.inner; };
  const float *x = start(p.moving), *w = start(p.window);
  const u32 height = p.window.height, width = p.window.width;
  float sum = 0;
  for (u32 term = 0; term < p.terms && sum == sum; term++, x += p.moving.term, w += p.window.term) {
    float part = 0;
    for (u32 i = 0; i < height; i++) {
      for (u32 j = 0; j < width; j++) {
        const u32 down = row + i - u32(p.top), across = col + j - u32(p.left), tap = i * width + j;
        const float element = down < p.moving.height && across < p.moving.width ? x[down * p.moving.width + across] : 0;
        part = fma(element, w[p.flipped ? height * width - 1 - tap : tap], part);
      }
    }
    sum += part;
  }
  return sum;
}

#define UNROLLED _Pragma("unroll")

DEVICE void transform(float (&y)[OUT][OUT], const float (&x)[IN][IN]) {
  constexpr float t[OUT][IN] = FACTORS;
  UNROLLED for (int i = 0; i < OUT; i++) {
    float row[IN] = {};
    UNROLLED for (int k = 0; k < IN; k++) UNROLLED for (int j = 0; j < IN; j++) {
      if (t[i][k] != 0) row[j] = fma(t[i][k], x[k][j], row[j]);
    }
    UNROLLED for (int k = 0; k < IN; k++) UNROLLED for (int j = 0; j < OUT; j++) {
      if (t[j][k] != 0) y[i][j] = fma(t[j][k], row[k], y[i][j]);
    }
  }
}

#define EACH(SIDE, BY) UNROLLED for (int i = 0; i < SIDE; i++) UNROLLED for (int j = 0; j < SIDE; j += BY)

extern "C" __global__ __launch_bounds__(THREADS) void run(const __grid_constant__ Args args) {
  await_predecessor();
  const u32 at = blockIdx.x * THREADS + threadIdx.x, length = args.length, channels = args.channels, across = args.across;
  const u32 count = u32(args.splits) * channels * length, tiles = u32(args.down) * across, height = args.height, width = args.width;
  if (at >= count) return;
  const u32 tile = at / (channels * length) * length + at % length, image = tile / tiles;
  const int top = tile % tiles / across * STEP - int(args.top), left = tile % across * STEP - int(args.left);
  const u32 index = image * channels + at / length % channels;
  float *plane = args.planes + u64(index) * height * width;
  const auto has = [&](int i, int j) { return image < u32(args.images) && u32(top + i) < height && u32(left + j) < width; };
  const auto place = [&](int i, int j) { return reinterpret_cast<Pack<float, WIDTH> *>(plane + (top + i) * int(width) + left + j); };
  float x[IN][IN] = {}, y[OUT][OUT] = {};
  if constexpr (SPREADS) {
    EACH(IN, WIDTH) {
      const auto pack = has(i, j) ? *place(i, j) : Pack<float, WIDTH>{};
      for (int e = 0; e < WIDTH; e++) x[i][j + e] = pack.at[e];
    }
    transform(y, x);
    EACH(OUT, 1) args.matrices[u64(i * OUT + j) * count + at] = y[i][j];
  } else {
    for (u32 term = 0; term < u32(args.terms); term++) EACH(IN, 1) x[i][j] += args.matrices[((i * IN + j) * args.terms + term) * count + at];
    transform(y, x);
    EACH(OUT, WIDTH) {
      Pack<float, WIDTH> pack;
      for (int e = 0; e < WIDTH; e++) pack.at[e] = y[i][j + e];
      if (has(i, j)) *place(i, j) = pack;
    }
    u32 spoilt = 0;
    EACH(OUT, 1) spoilt |= u32(has(i, j) && y[i][j] - y[i][j] != 0) << (i * OUT + j);
    for (; spoilt != 0; spoilt &= spoilt - 1) {
      const int bit = __ffs(spoilt) - 1, row = top + bit / OUT, col = left + bit % OUT;
      plane[row * width + col] = plainly(args, index, row, col);
    }
  }
}
