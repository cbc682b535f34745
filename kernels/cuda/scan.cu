// Scan, Product and ArgMax. A TEAM of one thread or one warp goes along a chunk of the middle axis, in a fixed order. With several
// chunks, a first launch leaves their totals in scratch memory, a second goes along those, and for a scan a third starts from them.
//
// The text before this template defines THREADS, TEAM, the WIDTH of the neighbours that a thread has, T,
// an Index that holds any offset, STATE as one of the structs below,
// and whether the launch READS_TOTALS, WRITES_TOTALS, and WRITES_EACH element or only the last.

struct Args {
  void *out[2];
  const T *in[2];
  void *totals;
  u64 teams, length, chunk, reverse;
  Divisor inner, chunks;
};

// A state is made of an element, its factor and its index, and gives a result.

struct Sum {
  T value;
  static DEVICE Sum of(T value, T, Index) { return {value}; }
  DEVICE Sum then(Sum next) const { return {T(1) / 2 != 0 ? value + next.value : plus(value, next.value)}; }
  DEVICE T result() const { return value; }
};

struct Product {
  T value;
  static DEVICE Product of(T value, T, Index) { return {value}; }
  DEVICE Product then(Product next) const { return {T(1) / 2 != 0 ? value * next.value : times(value, next.value)}; }
  DEVICE T result() const { return value; }
};

struct Recurrence {
  T value, factor;
  static DEVICE Recurrence of(T value, T factor, Index) { return {value, factor}; }
  DEVICE Recurrence then(Recurrence next) const { return {value * next.factor + next.value, factor * next.factor}; }
  DEVICE T result() const { return value; }
};

// The sum is in units of the largest term.
template <class U> struct LogSumOf {
  U largest, sum;
  static DEVICE LogSumOf of(U value, U, Index) { return {value, 1}; }
  DEVICE LogSumOf then(LogSumOf next) const {
    const U share = largest == next.largest ? 1 : exp(-fabs(largest - next.largest));
    return largest < next.largest ? LogSumOf{next.largest, fma(sum, share, next.sum)} : LogSumOf{largest, fma(next.sum, share, sum)};
  }
  DEVICE U result() const { return largest + log(sum); }
};
typedef LogSumOf<T> LogSum;

struct Max {
  T value;
  Index index;
  static DEVICE Max of(T value, T, Index index) { return {value, index}; }
  DEVICE Max then(Max next) const { return next.value >= value || next.value != next.value ? next : *this; }
  DEVICE T result() const { return value; }
};

// Neither the order nor a repeat matters to it.
template <bool LEAST> struct Best {
  typename Ordered<T>::Key key;
  Index index;
  static DEVICE Best of(T value, T, Index index) { return {LEAST && value == value ? ~key_of(value + T(0)) : key_of(value + T(0)), index}; }
  DEVICE Best then(Best next) const { return next.key > key || (next.key == key && next.index < index) ? next : *this; }
  DEVICE int64_t result() const { return index; }
};

typedef STATE State;
template <class A, class B> constexpr bool IS = false;
template <class A> constexpr bool IS<A, A> = true;
constexpr bool COMMUTES = IS<State, Best<false>> || IS<State, Best<true>>;

typedef Pack<State, WIDTH> States;

struct Team {
  const Args &args;
  State *totals;
  Index own, lane, col, chunk, outer, first, end;

  DEVICE Team(const Args &args, Index thread) : args(args), totals(static_cast<State *>(args.totals)), own(thread / TEAM), lane(thread % TEAM), outer(own) {
    col = args.inner.split(outer), chunk = args.chunks.split(outer);
    first = chunk * Index(args.chunk), end = min(first + Index(args.chunk), Index(args.length));
  }

  // place returns where the WIDTH elements from an index on start in memory.
  DEVICE Index place(Index index) const {
    return (outer * Index(args.length) + (args.reverse ? Index(args.length) - WIDTH - index : index)) * Index(args.inner.size) + col;
  }

  template <class U, int N> DEVICE Pack<U, N> turned(Pack<U, N> given) const {
    Pack<U, N> result;
#pragma unroll
    for (int e = 0; e < N; e++) result.at[e] = args.reverse ? given.at[N - 1 - e] : given.at[e];
    return result;
  }

  DEVICE Pack<T, WIDTH> load(int operand, Index index) const { return turned(*reinterpret_cast<const Pack<T, WIDTH> *>(args.in[operand] + place(index))); }

  // Beyond the end it repeats the last.
  DEVICE States read(Index index) const {
    index = min(index, end - WIDTH);
    if (READS_TOTALS) return {{totals[place(index)]}};
    const auto values = load(0, index), factors = load(IS<State, Recurrence>, index);
    States states;
#pragma unroll
    for (int e = 0; e < WIDTH; e++) states.at[e] = State::of(values.at[e], factors.at[e], index + e);
    return states;
  }

  template <class S, int N> DEVICE void write(Pack<S, N> states, Index at) const {
    if (WRITES_TOTALS) return void(totals[at] = states.at[0]);
    typedef decltype(states.at[0].result()) Result;
    Pack<Result, N> results;
    Pack<int64_t, N> indices;
#pragma unroll
    for (int e = 0; e < N; e++) {
      results.at[e] = states.at[e].result();
      if constexpr (IS<S, Max>) indices.at[e] = states.at[e].index;
    }
    *reinterpret_cast<Pack<Result, N> *>(static_cast<Result *>(args.out[0]) + at) = turned(results);
    if constexpr (IS<S, Max>) *reinterpret_cast<Pack<int64_t, N> *>(static_cast<int64_t *>(args.out[1]) + at) = indices;
  }

  DEVICE State across_lanes(State state) const {
#pragma unroll
    for (int apart = 1; apart < TEAM; apart *= 2) {
      const State before = from_lane(state, lane - apart);
      if (lane >= apart) state = before.then(state);
    }
    return state;
  }

  // advance takes the total over the next elements of all lanes, which start at an index.
  DEVICE void advance(State &total, bool started, States states, Index index) const {
#pragma unroll
    for (int e = 1; e < WIDTH; e++) states.at[e] = states.at[e - 1].then(states.at[e]);
    State last = COMMUTES ? states.at[WIDTH - 1] : across_lanes(states.at[WIDTH - 1]);
    if (started) last = total.then(last);
    if (WRITES_EACH) {
      const State neighbours = TEAM > 1 && WIDTH > 1 ? from_lane(last, lane - 1) : total, before = lane > 0 ? neighbours : total;
#pragma unroll
      for (int e = 0; e < WIDTH - 1; e++) states.at[e] = started || lane > 0 ? before.then(states.at[e]) : states.at[e];
      states.at[WIDTH - 1] = last;
      if (index + lane * WIDTH < end) write(states, place(index + lane * WIDTH));
    }
    total = TEAM > 1 && !COMMUTES ? from_lane(last, min((end - index) / WIDTH, Index(TEAM)) - 1) : last;
  }

  DEVICE void run() const {
    constexpr int LOADS = WIDTH > 1 ? IN_FLIGHT / 2 : IN_FLIGHT, STEP = TEAM * WIDTH;
    bool started = WRITES_EACH && chunk > 0;
    State total = started ? totals[own - Index(args.inner.size)] : State{};
    for (Index next = first; next < end; next += LOADS * STEP) {
      States states[LOADS];
#pragma unroll
      for (int i = 0; i < LOADS; i++) states[i] = read(next + i * STEP + lane * WIDTH);
#pragma unroll
      for (int i = 0; i < LOADS; i++) {
        if (next + i * STEP < end) advance(total, started, states[i], next + i * STEP), started = true;
      }
    }
    if (COMMUTES) total = across_lanes(total);
    if (!WRITES_EACH && lane == TEAM - 1) write(Pack<State, 1>{{total}}, own);
  }
};

extern "C" __global__ __launch_bounds__(THREADS) void run(IN_PLACE const Args args) {
  await_predecessor();
  const Team team(args, Index(blockIdx.x) * THREADS + threadIdx.x);
  if (team.own < Index(args.teams)) team.run();
}
