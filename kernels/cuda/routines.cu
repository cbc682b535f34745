// The routines of package prim that have no template of their own. The text before this template defines the types
// Element and Work, THREADS, an Index that holds any offset, the window, and ROUTINE as the name of one of these functions.
// Each computes the at-th part of its result. For a pool it also defines Tap, WIDTH, and LAST for channels that are last.

struct Args {
  void *out[2];
  const void *in[2];
  u32 *fault;
  u64 count;
  union {
    struct {
      struct { u64 size, positions; } axes[2];
      u64 channels, strides[6];
    } window;
    struct { u64 length, inner, picked; } index;
  };
};

struct Axis {
  const int size, positions, kernel, pad, stride, dilation;
  DEVICE Axis(const Args &args, int i)
      : size(args.window.axes[i].size), positions(args.window.axes[i].positions), kernel(i ? ACROSS.kernel : DOWN.kernel),
        pad(i ? ACROSS.pad : DOWN.pad), stride(i ? ACROSS.stride : DOWN.stride), dilation(i ? ACROSS.dilation : DOWN.dilation) {}

  // The position at which a tap is over an element, or -1.
  DEVICE int position(int at, int tap) const {
    const int from = at + pad - tap * dilation;
    return from >= 0 && from % stride == 0 && from / stride < positions ? from / stride : -1;
  }

  // No more than so many taps are ever over one element, and this is the i-th of them. Their positions rise with i.
  DEVICE int most() const { return dilation == 1 ? (kernel + stride - 1) / stride : kernel; }
  DEVICE int tap(int at, int i) const { return dilation == 1 ? (at + pad) % stride + (most() - 1 - i) * stride : kernel - 1 - i; }
};

// Pixel is where a thread of a pool is in images of some height and width. If their channels are last it has WIDTH of them.
struct Pixel {
  Index depth, channel, plane;
  int y, x;
  DEVICE Pixel(const Args &args, Index at, int height, int width) : depth(LAST ? args.window.channels / WIDTH : 1), channel(at % depth) {
    at /= depth;
    x = at % width, y = at / width % height, plane = at / width / height;
  }
  DEVICE Index in(int height, int width, int y, int x) const { return ((plane * height + y) * width + x) * depth + channel; }
};

template <class T> DEVICE void max_pool(const Args &args, Index at) {
  const Axis down(args, 0), across(args, 1);
  const Pixel p(args, at, down.positions, across.positions);
  Work largest[WIDTH];
  Pack<Tap, WIDTH> chosen = {};
  bool any = false;
#pragma unroll
  for (int e = 0; e < WIDTH; e++) largest[e] = -infinity<Work>();
  for (int i = 0; i < down.kernel; i++) {
    for (int j = 0; j < across.kernel; j++) {
      const u32 y = p.y * down.stride - down.pad + i * down.dilation, x = p.x * across.stride - across.pad + j * across.dilation;
      if (y >= down.size || x >= across.size) continue;
      const auto values = static_cast<const Pack<T, WIDTH> *>(args.in[0])[p.in(down.size, across.size, y, x)];
#pragma unroll
      for (int e = 0; e < WIDTH; e++) {
        const Work v = cast<Work>(values.at[e]);
        if (!any || (!(v <= largest[e]) && largest[e] == largest[e])) chosen.at[e] = i * across.kernel + j;
        largest[e] = max_reduction<Work>::join(largest[e], v);
      }
      any = true;
    }
  }
  Pack<T, WIDTH> result;
#pragma unroll
  for (int e = 0; e < WIDTH; e++) result.at[e] = cast<T>(largest[e]);
  static_cast<Pack<T, WIDTH> *>(args.out[0])[at] = result;
  static_cast<Pack<Tap, WIDTH> *>(args.out[1])[at] = chosen;
}

template <class T> DEVICE void max_unpool(const Args &args, Index at) {
  const Axis down(args, 0), across(args, 1);
  const Pixel p(args, at, down.size, across.size);
  Work sums[WIDTH] = {};
  for (int i = 0; i < down.most(); i++) {
    for (int j = 0; j < across.most(); j++) {
      const int ky = down.tap(p.y, i), kx = across.tap(p.x, j), row = down.position(p.y, ky), col = across.position(p.x, kx);
      if (ky >= down.kernel || kx >= across.kernel || row < 0 || col < 0) continue;
      const Index from = p.in(down.positions, across.positions, row, col);
      const auto values = static_cast<const Pack<T, WIDTH> *>(args.in[0])[from];
      const auto taps = static_cast<const Pack<Tap, WIDTH> *>(args.in[1])[from];
#pragma unroll
      for (int e = 0; e < WIDTH; e++) {
        if (taps.at[e] == ky * across.kernel + kx) sums[e] += cast<Work>(values.at[e]);
      }
    }
  }
  Pack<T, WIDTH> result;
#pragma unroll
  for (int e = 0; e < WIDTH; e++) result.at[e] = cast<T>(sums[e]);
  static_cast<Pack<T, WIDTH> *>(args.out[0])[at] = result;
}

template <class T> DEVICE void overlay(const Args &args, Index at) {
  const Axis down(args, 0), across(args, 1);
  const int x = at % across.size, y = at / across.size % down.size;
  const Index plane = at / across.size / down.size, channels = args.window.channels;
  const auto &s = args.window.strides;
  const T *values = static_cast<const T *>(args.in[0]) + plane / channels * s[0] + plane % channels * s[1];
  T sum = 0;
  for (int ky = 0; ky < down.kernel; ky++) {
    const int row = down.position(y, ky);
    for (int kx = 0; kx < across.kernel && row >= 0; kx++) {
      const int col = across.position(x, kx);
      if (col >= 0) sum += values[row * s[2] + col * s[3] + ky * s[4] + kx * s[5]];
    }
  }
  static_cast<T *>(args.out[0])[at] = sum;
}

// For few indices and rows: see scatter.cu for the others. A warp has 32 neighbouring elements of a row.
// It looks through the indices 32 at a time, and adds in their order.
template <class T> DEVICE void scatter(const Args &args, Index at) {
  const Index inner = args.index.inner, picked = args.index.picked, length = args.index.length, width = (inner + 31) / 32 * 32;
  const Index row = at / width, col = at % width;
  const T *terms = static_cast<const T *>(args.in[0]) + row / length * picked * inner + min(col, inner - 1);
  T sum = 0;
#pragma unroll 4
  for (Index first = 0; first < picked; first += 32) {
    const Index mine = first + threadIdx.x % 32;
    const u64 index = mine < picked ? static_cast<const u64 *>(args.in[1])[mine] : 0;
    if (index >= args.index.length) refuse(args.fault);
    for (u32 hits = __ballot_sync(~0u, mine < picked && index == row % length); hits; hits &= hits - 1) {
      sum += terms[(first + __ffs(hits) - 1) * inner];
    }
  }
  if (col < inner) static_cast<T *>(args.out[0])[row * inner + col] = sum;
}

template <class T> DEVICE void positions(const Args &args, Index at) { static_cast<T *>(args.out[0])[at] = T(at); }

template <class T> DEVICE void uniform(const Args &args, Index at) {
  constexpr int EACH = 16 / sizeof(T);
  const auto drawn = philox(static_cast<const u64 *>(args.in[0]), at);
  const auto &words = drawn.at;
  Pack<T, EACH> values;
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    const u64 both = u64(words[2 * i % 4]) << 32 | words[(2 * i + 1) % 4];
    if constexpr (T(1) / 2 == 0) values.at[i] = args.index.inner + __umul64hi(both, args.index.picked);  // Low and Span
    else values.at[i] = EACH == 4 ? T(words[i] >> 8) * T(0x1p-24) : T(both >> 11) * T(0x1p-53);
  }
  T *out = static_cast<T *>(args.out[0]) + at * EACH;
  if ((u64(at) + 1) * EACH <= args.index.length) return void(*reinterpret_cast<Pack<T, EACH> *>(out) = values);
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    if (u64(at) * EACH + i < args.index.length) out[i] = values.at[i];
  }
}

extern "C" __global__ __launch_bounds__(THREADS) void run(const Args args) {
  await_predecessor();
  const Index at = Index(blockIdx.x) * THREADS + threadIdx.x;
  if (at < Index(args.count)) ROUTINE<Element>(args, at);
}
