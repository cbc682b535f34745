// The routines of package prim, other than convolutions. The text before this template defines T, THREADS, an Index that
// holds any offset, the window, and ROUTINE as the name of one of these functions. Each computes the at-th part of its result.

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
  // The positions of the windows that are over an element, if they are not dilated.
  DEVICE int first(int at) const { return max(at + pad - kernel + stride, 0) / stride; }
  DEVICE int end(int at) const { return min((at + pad) / stride + 1, positions); }
  DEVICE int most() const { return (kernel + stride - 1) / stride; }
  // The position at which a tap is over an element, or -1.
  DEVICE int position(int at, int tap) const {
    const int from = at + pad - tap * dilation;
    return from >= 0 && from % stride == 0 && from / stride < positions ? from / stride : -1;
  }
};

DEVICE void max_pool(const Args &args, Index at) {
  const Axis down(args, 0), across(args, 1);
  const int left = at % across.positions * across.stride - across.pad;
  const int top = at / across.positions % down.positions * down.stride - down.pad;
  const T *image = static_cast<const T *>(args.in[0]) + at / across.positions / down.positions * down.size * across.size;
  T largest = -from_bits(0x7f800000u);
  int chosen = -1;
  for (int y = max(top, 0); y < min(top + down.kernel, down.size); y++) {
    for (int x = max(left, 0); x < min(left + across.kernel, across.size); x++) {
      const T v = image[Index(y) * across.size + x];
      if (chosen < 0 || v > largest || (v != v && largest == largest)) chosen = (y - top) * across.kernel + x - left;
      largest = max_reduction<T>::join(largest, v);
    }
  }
  static_cast<T *>(args.out[0])[at] = largest;
  static_cast<int *>(args.out[1])[at] = max(chosen, 0);
}

DEVICE void max_unpool(const Args &args, Index at) {
  const Axis down(args, 0), across(args, 1);
  const int x = at % across.size, y = at / across.size % down.size;
  const Index plane = at / across.size / down.size;
  T sum = 0;
  for (int i = 0; i < down.most(); i++) {
    for (int j = 0; j < across.most(); j++) {
      const int row = down.first(y) + i, col = across.first(x) + j;
      if (row >= down.end(y) || col >= across.end(x)) continue;
      const Index from = (plane * down.positions + row) * across.positions + col;
      const int tap = (y + down.pad - row * down.stride) * across.kernel + x + across.pad - col * across.stride;
      const T value = static_cast<const T *>(args.in[0])[from];
      if (static_cast<const int *>(args.in[1])[from] == tap) sum += value;
    }
  }
  static_cast<T *>(args.out[0])[at] = sum;
}

DEVICE void overlay(const Args &args, Index at) {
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

DEVICE void gather(const Args &args, Index at) {
  const Index inner = args.index.inner, picked = args.index.picked, row = at / inner;
  u64 index = static_cast<const u64 *>(args.in[1])[row % picked];
  if (index >= args.index.length) args.fault[OUT_OF_RANGE - 1] = 1, index = 0;
  static_cast<T *>(args.out[0])[at] = static_cast<const T *>(args.in[0])[(row / picked * args.index.length + index) * inner + at % inner];
}

// A warp has 32 neighbouring elements of a row. It looks through the indices 32 at a time, and adds in their order.
DEVICE void scatter(const Args &args, Index at) {
  const Index inner = args.index.inner, picked = args.index.picked, length = args.index.length, width = (inner + 31) / 32 * 32;
  const Index row = at / width, col = at % width;
  const T *terms = static_cast<const T *>(args.in[0]) + row / length * picked * inner + min(col, inner - 1);
  T sum = 0;
#pragma unroll 4
  for (Index first = 0; first < picked; first += 32) {
    const Index mine = first + threadIdx.x % 32;
    for (u32 hits = __ballot_sync(~0u, mine < picked && static_cast<const u64 *>(args.in[1])[mine] == row % length); hits; hits &= hits - 1) {
      sum += terms[(first + __ffs(hits) - 1) * inner];
    }
  }
  if (col < inner) static_cast<T *>(args.out[0])[row * inner + col] = sum;
}

// It mirrors philox in cpu_random.go.
DEVICE void uniform(const Args &args, Index at) {
  constexpr int EACH = 16 / sizeof(T);
  const u64 *seed = static_cast<const u64 *>(args.in[0]);
  u32 a = at, b = u64(at) >> 32, c = seed[1], d = seed[1] >> 32, k0 = seed[0], k1 = seed[0] >> 32;
#pragma unroll
  for (int round = 0; round < 10; round++, k0 += 0x9e3779b9, k1 += 0xbb67ae85) {
    const u64 p = a * 0xd2511f53ull, q = c * 0xcd9e8d57ull;
    a = u32(q >> 32) ^ b ^ k0, b = q, c = u32(p >> 32) ^ d ^ k1, d = p;
  }
  const u32 words[4] = {a, b, c, d};
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    const T value = EACH == 4 ? T(words[i] >> 8) * T(0x1p-24) : T(u64(words[2 * i % 4]) << 21 | words[(2 * i + 1) % 4] >> 11) * T(0x1p-53);
    if (u64(at) * EACH + i < args.index.length) static_cast<T *>(args.out[0])[at * EACH + i] = value;
  }
}

extern "C" __global__ __launch_bounds__(THREADS) void run(const Args args) {
  await_predecessor();
  const Index at = Index(blockIdx.x) * THREADS + threadIdx.x;
  if (at < Index(args.count)) ROUTINE(args, at);
}
