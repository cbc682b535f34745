// A convolution with one filter for each channel, or with BACKWARD the gradient of its images. A thread has some ROWS of one column
// of the result, for a pack of WIDTH channels, and loads each element that those need once. The text before this template also
// defines THREADS, T, Work, Index, the window, whether the channels are LAST, and PASS as the name of a function.

struct Images {
  T *first;
  u64 image, channel, row, col, rows, cols;
};

struct Args {
  Images out, in;
  const T *filters;
  Work *by_taps;  // the filters, with the channels last
  u64 count, channels;
  Divisor packs, cols, strips;
};

constexpr int TAPS = DOWN.kernel * ACROSS.kernel, SPAN = (DOWN.kernel - 1) * DOWN.dilation;

// The rows that a strip reads, counted from its own place among them.
constexpr int FIRST = BACKWARD ? (DOWN.pad - SPAN) / DOWN.stride : -DOWN.pad;
constexpr int END = 1 + (BACKWARD ? (ROWS - 1 + DOWN.pad) / DOWN.stride : (ROWS - 1) * DOWN.stride + SPAN - DOWN.pad);

DEVICE constexpr bool meets(int read, int written, int tap) {
  return (BACKWARD ? read : written) * DOWN.stride + tap * DOWN.dilation - DOWN.pad == (BACKWARD ? written : read);
}

DEVICE void arrange(const Args &args, Index at) {
  args.by_taps[at] = cast<Work>(args.filters[at % Index(args.channels) * TAPS + at / Index(args.channels)]);
}

DEVICE void convolve(const Args &args, Index image) {
  Index channel = LAST ? args.packs.split(image) * WIDTH : 0;
  const int x = args.cols.split(image), top = args.strips.split(image) * ROWS, origin = BACKWARD ? top / DOWN.stride : top * DOWN.stride;
  if (!LAST) channel = args.packs.split(image);
  const T *in = args.in.first + (image * Index(args.in.image) + channel * Index(args.in.channel));
  Work sums[ROWS][WIDTH] = {};
#pragma unroll
  for (int across = 0; across < ACROSS.kernel; across++) {
    const int shift = across * ACROSS.dilation - ACROSS.pad, col = BACKWARD ? (x - shift) / ACROSS.stride : x * ACROSS.stride + shift;
    const bool inside = u32(col) < u32(args.in.cols) && (!BACKWARD || col * ACROSS.stride == x - shift);
    Pack<T, WIDTH> read[END - FIRST] = {};
#pragma unroll
    for (int r = FIRST; r < END; r++) {
      if (inside && u32(origin + r) < u32(args.in.rows)) {
        read[r - FIRST] = *reinterpret_cast<const Pack<T, WIDTH> *>(in + (Index(origin + r) * Index(args.in.row) + Index(col) * Index(args.in.col)));
      }
    }
#pragma unroll
    for (int down = 0; down < DOWN.kernel; down++) {
      Pack<Work, WIDTH> weights = {};
      if (inside) weights = *reinterpret_cast<const Pack<Work, WIDTH> *>(args.by_taps + ((down * ACROSS.kernel + across) * Index(args.channels) + channel));
#pragma unroll
      for (int i = 0; i < ROWS * (END - FIRST); i++) {
#pragma unroll
        for (int e = 0; e < WIDTH; e++) {
          if (meets(FIRST + i / ROWS, i % ROWS, down)) sums[i % ROWS][e] = fma(cast<Work>(read[i / ROWS].at[e]), weights.at[e], sums[i % ROWS][e]);
        }
      }
    }
  }
  T *out = args.out.first + (image * Index(args.out.image) + channel * Index(args.out.channel) + x * Index(args.out.col));
#pragma unroll
  for (int i = 0; i < ROWS; i++) {
    Pack<T, WIDTH> result;
#pragma unroll
    for (int e = 0; e < WIDTH; e++) result.at[e] = cast<T>(sums[i][e]);
    if (top + i < int(args.out.rows)) *reinterpret_cast<Pack<T, WIDTH> *>(out + (top + i) * Index(args.out.row)) = result;
  }
}

extern "C" __global__ __launch_bounds__(THREADS) void run(const Args args) {
  await_predecessor();
  const Index at = Index(blockIdx.x) * THREADS + threadIdx.x;
  if (at < Index(args.count)) PASS(args, at);
}
