// A matrix product in which a team of threads shares each element of the result, in a fixed order. Nothing is reused but
// through the caches, so it is for products that would leave most of a library's tile empty.
// The text before this template defines T for the sums, Operand, Result, Index, and MOST_THREADS in a block.

struct Args {
  Result *result;
  const Operand *a, *b;
  const Result *bias;  // or null
  u64 count, m, n, k, team;
  u64 together;                        // whether neighbouring threads share one sum, or each have their own
  struct { u64 side, depth; } along[2];  // the strides of a and of b
};

extern "C" __global__ __launch_bounds__(MOST_THREADS) void run(const Args args) {
  await_predecessor();
  __shared__ T partial[MOST_THREADS];
  const u32 team = args.team, teams = blockDim.x / team, member = args.together ? threadIdx.x % team : threadIdx.x / teams;
  const Index at = Index(blockIdx.x) * teams + (args.together ? threadIdx.x / team : threadIdx.x % teams);
  const Index m = args.m, n = args.n, k = args.k;

  T total = 0;
  if (at < Index(args.count)) {
    const Index batch = at / n / m, stepA = args.along[0].depth, stepB = args.along[1].depth;
    const Operand *a = args.a + batch * m * k + at / n % m * Index(args.along[0].side);
    const Operand *b = args.b + batch * k * n + at % n * Index(args.along[1].side);
    for (Index first = member; first < k; first += IN_FLIGHT * team) {
      T x[IN_FLIGHT], y[IN_FLIGHT];
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++) {
        const Index i = first + j * team;
        x[j] = i < k ? cast<T>(a[i * stepA]) : 0, y[j] = i < k ? cast<T>(b[i * stepB]) : 0;
      }
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++) total = fma(x[j], y[j], total);
    }
  }
  for (u32 half = team / 2; half > 0; half /= 2) {
    if (member < 2 * half) partial[threadIdx.x] = total;
    __syncthreads();
    if (member < half) total += partial[threadIdx.x + half * (args.together ? 1 : teams)];
  }
  if (member == 0 && at < Index(args.count)) args.result[at] = cast<Result>(args.bias ? total + cast<T>(args.bias[at % n]) : total);
}
