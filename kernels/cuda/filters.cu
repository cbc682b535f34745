// The gradient of a convolution's filters, as partial sums of (parts, filters, channels, taps). A warp takes one part of
// all positions in all images, for one channel and GROUP filters.
// The text before this template defines T, THREADS, GROUP, and the window.

struct Args {
  T *partials;
  const T *images, *gradient;
  u64 filters, channels, height, width, rows, cols, positions, chunk;
};

extern "C" __global__ __launch_bounds__(THREADS) void run(const Args args) {
  await_predecessor();
  constexpr int TAPS = DOWN.kernel * ACROSS.kernel;
  const u32 filters = args.filters, channels = args.channels, height = args.height, width = args.width;
  const u32 cols = args.cols, plane = u32(args.rows) * cols, groups = (filters + GROUP - 1) / GROUP;
  const u32 warp = blockIdx.x * (THREADS / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
  const u32 channel = warp % channels, first = warp / channels % groups * GROUP, part = warp / channels / groups;
  const u32 start = part * u32(args.chunk), end = min(start + u32(args.chunk), u32(args.positions));
  if (start >= end) return;

  T sums[GROUP][TAPS] = {};
  for (u32 at = start + lane; at < end; at += 32) {
    const u32 image = at / plane, position = at % plane;
    const int top = position / cols * DOWN.stride - DOWN.pad, left = position % cols * ACROSS.stride - ACROSS.pad;
    const T *pixels = args.images + (image * channels + channel) * height * width;
    const T *gradient = args.gradient + image * filters * plane + position;
    T patch[TAPS];
#pragma unroll
    for (int tap = 0; tap < TAPS; tap++) {
      const u32 y = top + tap / ACROSS.kernel * DOWN.dilation, x = left + tap % ACROSS.kernel * ACROSS.dilation;
      patch[tap] = y < height && x < width ? pixels[y * width + x] : 0;
    }
#pragma unroll
    for (int f = 0; f < GROUP; f++) {
      const T g = gradient[min(first + f, filters - 1) * plane];
#pragma unroll
      for (int tap = 0; tap < TAPS; tap++) sums[f][tap] = fma(g, patch[tap], sums[f][tap]);
    }
  }

#pragma unroll
  for (int f = 0; f < GROUP; f++) {
    T mine = 0;
#pragma unroll
    for (int tap = 0; tap < TAPS; tap++) {
      T sum = sums[f][tap];
#pragma unroll
      for (int apart = 1; apart < 32; apart *= 2) sum += __shfl_xor_sync(~0u, sum, apart);
      if (lane == tap) mine = sum;
    }
    if (lane < TAPS && first + f < filters) args.partials[((part * filters + first + f) * channels + channel) * TAPS + lane] = mine;
  }
}
