// Reduces a packed (outer, length, inner) array of T into (outer, parts, inner), where each part covers a chunk of the
// middle axis. A team of threads shares each reduction, in a fixed order, so results repeat exactly.
// The text before this template defines T, THREADS, Reduction as one of reductions.cuh, the Operand that it loads, and how to READ that.

struct Args {
  T *result;
  const Operand *operand;
  unsigned long long sums, length, inner, parts, chunk, team;
};

// Without the 1 the compiler saves registers by waiting for each load.
extern "C" __global__ __launch_bounds__(THREADS, 1) void run(const Args args) {
  await_predecessor();
  __shared__ Reduction::Total partial[THREADS];
  const unsigned team = args.team, teams = THREADS / team;
  // Neighbouring threads read neighbouring elements: of one sum if inner is 1, and otherwise of neighbouring sums.
  const bool together = args.inner == 1;
  const unsigned member = together ? threadIdx.x % team : threadIdx.x / teams;
  const auto sum = 1ull * blockIdx.x * teams + (together ? threadIdx.x / team : threadIdx.x % teams);

  Reduction::Total total = 0;
  if (sum < args.sums) {
    const auto part = sum / args.inner % args.parts, outer = sum / args.inner / args.parts;
    const Operand *p = args.operand + outer * args.length * args.inner + sum % args.inner;
    const auto end = min(args.length, (part + 1) * args.chunk), step = team * args.inner;
    const T neutral = Reduction::start(READ(*p));
    Running<Reduction> running = {Reduction::Total(neutral)};
    for (auto first = part * args.chunk + member; first < end; first += IN_FLIGHT * team) {
      const Operand *at = p + first * args.inner;
      const u32 left = min(end - first, 1ull * IN_FLIGHT * team);
      Reduction::Total values[IN_FLIGHT];
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++) values[j] = j * team < left ? READ(at[j * step]) : neutral;
#pragma unroll
      for (int half = IN_FLIGHT / 2; half > 0; half /= 2) {
#pragma unroll
        for (int j = 0; j < half; j++) values[j] = Reduction::join(values[j], values[j + half]);
      }
      running.add(values[0]);
    }
    total = running.result();
  }
  partial[threadIdx.x] = total;
  for (unsigned half = team / 2; half > 0; half /= 2) {
    __syncthreads();
    if (member < half) partial[threadIdx.x] = Reduction::join(partial[threadIdx.x], partial[threadIdx.x + half * (together ? 1 : teams)]);
  }
  if (member == 0 && sum < args.sums) args.result[sum] = T(partial[threadIdx.x]);
}
