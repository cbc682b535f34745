// What the routines on indices and order share.

// Divisor divides a number below 2^31 by a multiplication. See divisor in launch.go.
struct Divisor {
  u64 size, magic, shift;
  DEVICE u32 into(u32 x) const { return (__umulhi(x, u32(magic)) + x) >> u32(shift); }
  DEVICE u64 into(u64 x) const { return x / size; }
  // split leaves the quotient in x, and returns the remainder.
  template <class I> DEVICE I split(I &x) const {
    const I whole = x;
    x = into(whole);
    return whole - x * I(size);
  }
};

// Ordered is an unsigned integer that orders as a number does. A NaN is the largest.
template <class T> struct Ordered { typedef u64 Key; };
template <> struct Ordered<float> { typedef u32 Key; };

DEVICE u64 key_of(int64_t x) { return u64(x) ^ 1ull << 63; }
template <class T> DEVICE typename Ordered<T>::Key key_of(T x) {
  typedef typename Ordered<T>::Key Key;
  constexpr Key SIGN = ~(~Key(0) >> 1);
  return x != x ? ~Key(0) : bits(x) & SIGN ? ~bits(x) : bits(x) | SIGN;
}

template <class T, class Key> DEVICE T from_key(Key key) {
  constexpr Key SIGN = ~(~Key(0) >> 1);
  if constexpr (T(1) / 2 == 0) return key ^ SIGN;
  else return from_bits(key & SIGN ? Key(key ^ SIGN) : Key(~key));
}

// exchanged applies a shuffle to each word of a value.
template <class T, class Shuffle> DEVICE T exchanged(T value, Shuffle shuffle) {
  u32 words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (u32 &word : words) word = shuffle(word);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class T> DEVICE T from_lane(T value, int lane) { return exchanged(value, [=](u32 word) { return __shfl_sync(~0u, word, lane); }); }
