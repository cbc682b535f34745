// The product of a row and a matrix whose columns are contiguous, at the rate at which that can be read. A TEAM of whole warps has
// one column. The text before this template also defines THREADS, T for the sums, Operand, Result, and the WIDTH of a pack.

typedef Pack<Operand, WIDTH> Terms;

struct Args {
  Result *result;
  const Terms *row, *matrix;
  const Result *addend;  // or null
  u64 cols, packs;
};

extern "C" __global__ __launch_bounds__(THREADS) void run(const Args args) {
  constexpr int AT_ONCE = 6;
  __shared__ T partial[THREADS / 32];
  const u64 col = u64(blockIdx.x) * (THREADS / TEAM) + threadIdx.x / TEAM;
  const u32 member = threadIdx.x % TEAM;
  const Terms *column = args.matrix + min(col, args.cols - 1) * args.packs;
  // A prefetch gives no stale value, so it need not wait for the kernel before.
  if (member * 8 < args.packs) asm volatile("prefetch.global.L2 [%0];" ::"l"(column + member * 8));
  await_predecessor();
  T total = 0;
  for (u64 first = member; first < args.packs; first += AT_ONCE * TEAM) {
    Terms weights[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      if (first + i * TEAM < args.packs) weights[i] = column[first + i * TEAM];
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      if (first + i * TEAM >= args.packs) break;
      const Terms x = args.row[first + i * TEAM];
#pragma unroll
      for (int e = 0; e < WIDTH; e++) total = fma(cast<T>(x.at[e]), cast<T>(weights[i].at[e]), total);
    }
  }
#pragma unroll
  for (int lane = 16; lane > 0; lane /= 2) total += __shfl_xor_sync(~0u, total, lane);
  if constexpr (TEAM > 32) {
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = total;
    __syncthreads();
    for (int warp = 1; member == 0 && warp < TEAM / 32; warp++) total += partial[threadIdx.x / 32 + warp];
  }
  if (member == 0 && col < args.cols) args.result[col] = cast<Result>(args.addend ? total + cast<T>(args.addend[col]) : total);
}
