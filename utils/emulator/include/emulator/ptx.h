// What the C++ that ptx/ writes for an `asm` statement stands on, and CUDA's address conversions.
#pragma once

#include <limits>

#include "instructions.h"
#include "language.h"

namespace cuda_emulator::ptx {

template <typename Pointer>
using Pointee = std::remove_cv_t<std::remove_pointer_t<Pointer>>;

template <typename T>
constexpr bool kIsFloat = std::is_floating_point_v<T>;

template <typename T>
constexpr bool kIsWhole = std::is_integral_v<T> || std::is_enum_v<T> ||
                          std::is_same_v<T, __uint128_t> || std::is_same_v<T, __int128_t>;

// A register has bits and no type. Only an integer's width can differ from its instruction's.
template <typename To, typename From>
EMULATOR_INLINE To get(From from) {
  if constexpr ((kIsWhole<To> && kIsWhole<From>) || (kIsFloat<To> && kIsFloat<From>)) {
    return To(from);
  } else {
    return reinterpret<To>(from);
  }
}

// What one load or store moves.
template <typename T, int kCount>
struct alignas(sizeof(T) * kCount) Elements {
  T at[kCount];
};

template <typename T>
EMULATOR_INLINE Words words_of(T elements) {
  return reinterpret<Words>(elements);
}

// ---- Arithmetic ----

EMULATOR_INLINE float not_a_number() { return reinterpret<float>(0x7fffffff); }

template <typename T>
EMULATOR_INLINE T flush_subnormal(T x) {
  return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x;
}

// Of a half that has been widened, or is yet to be rounded: the bound rounds up to 2^-14.
EMULATOR_INLINE double flush_subnormal_half(double x) {
  return __builtin_fabs(x) < 0x1p-14 - 0x1p-25 ? x * 0 : x;
}

template <typename T>
EMULATOR_INLINE T clamp_to_unit(T x) {
  return x > 1 ? 1 : x > 0 ? x : 0;
}

template <typename T>
EMULATOR_INLINE T rectify(T x) {
  return x <= 0 ? 0 : x;
}

// A card's fast sine and cosine take turns, which it cuts to a float: a large angle loses digits.
EMULATOR_INLINE double fast_angle(float radians) {
  const float turns = rounded<float>(Direction::kToZero, Formula::kProduct, radians, 0.15915494f);
  return 6.283185307179586 * turns;
}

// NaN becomes 0.
template <typename To, typename From>
EMULATOR_INLINE To clamp_to(From from) {
  constexpr To kLowest = std::numeric_limits<To>::min(), kHighest = std::numeric_limits<To>::max();
  const std::conditional_t<kIsFloat<From>, double, __int128_t> x = from;
  return x != x ? 0 : x <= kLowest ? kLowest : x >= kHighest ? kHighest : To(x);
}

template <typename T>
EMULATOR_INLINE T magnitude(T x) {
  if constexpr (kIsFloat<T>) return __builtin_fabs(x);
  return x < 0 ? -x : x;
}

// Given one NaN, these return the other number. -0 is less than +0.
template <typename T>
EMULATOR_INLINE T lesser(T a, T b) {
  if constexpr (kIsFloat<T>) {
    if (a == b) return __builtin_signbit(a) ? a : b;
  }
  return b < a || a != a ? b : a;
}

template <typename T>
EMULATOR_INLINE T greater(T a, T b) {
  if constexpr (kIsFloat<T>) {
    if (a == b) return __builtin_signbit(a) ? b : a;
  }
  return b > a || a != a ? b : a;
}

template <typename T>
EMULATOR_INLINE T multiply_add(T a, T b, T c) {
  if constexpr (std::is_same_v<T, float>) return __builtin_fmaf(a, b, c);
  if constexpr (std::is_same_v<T, double>) return __builtin_fma(a, b, c);
  return a * b + c;
}

template <typename T>
EMULATOR_INLINE T high_product(T a, T b) {
  return __uint128_t(a) * __uint128_t(b) >> 8 * sizeof(T);
}

// ---- Bits ----

template <typename T>
constexpr unsigned kBits = 8 * sizeof(T);

template <typename T>
EMULATOR_INLINE T shift_left(T x, unsigned count) {
  return count < kBits<T> ? x << count : 0;
}

template <typename T>
EMULATOR_INLINE T shift_right(T x, unsigned count) {
  return count < kBits<T> ? x >> count : x < 0 ? -1 : 0;
}

EMULATOR_INLINE uint64_t joined(uint32_t low, uint32_t high) { return uint64_t(high) << 32 | low; }

// The highest that differs from the sign, or -1.
template <typename T>
EMULATOR_INLINE int highest_bit(T x) {
  const uint64_t bits = x < 0 ? ~x : x;
  return bits ? 63 - __builtin_clzll(bits) : -1;
}

template <typename T>
uint64_t reverse_bits(T x) {
  uint64_t reversed = 0;
  for (unsigned bit = 0; bit < kBits<T>; ++bit) reversed |= uint64_t(x >> bit & 1) << (63 - bit);
  return reversed;
}

template <typename T>
EMULATOR_INLINE T extract_field(T x, unsigned first, unsigned count) {
  const unsigned unwanted = kBits<T> - lesser(count, kBits<T>);
  return shift_right(shift_left(shift_right(x, first), unwanted), unwanted);
}

template <typename T>
EMULATOR_INLINE T insert_field(T field, T into, unsigned first, unsigned count) {
  const T mask = shift_left(T(shift_left(T(1), count) - 1), first);
  return (into & ~mask) | (shift_left(field, first) & mask);
}

// A selector's highest bit asks for its byte's sign, eight times over.
template <typename = void>
uint32_t permute_bytes(uint64_t bytes, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const int8_t byte = bytes >> 8 * (selectors & 7);
    result |= uint32_t(uint8_t(selectors & 8 ? byte >> 7 : byte)) << 8 * i;
  }
  return result;
}

template <typename = void>
uint32_t look_up_bits(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

// All `count` parts of `a`, times as many bytes of `b`.
template <typename A, typename B>
uint32_t dot_product(A a, B b, unsigned count, unsigned first_byte) {
  uint32_t sum = 0;
  for (unsigned i = 0; i < count; ++i) {
    sum += extract_field(a, 32 / count * i, 32 / count) * extract_field(b, 8 * (first_byte + i), 8);
  }
  return sum;
}

// ---- Atomics and warps ----

template <typename T>
EMULATOR_INLINE T update(T* word, T value, Reduction how, Type type, Scope scope) {
  const Atomic kind = how == Reduction::kExchange                        ? Atomic::kExchange
                      : how == Reduction::kMin || how == Reduction::kMax ? Atomic::kCompare
                                                                         : Atomic::kUpdate;
  const uint64_t old = begin_atomic(word, sizeof(T), kind, scope);
  if constexpr (std::is_same_v<T, float>) {
    if (how == Reduction::kAdd) {
      end_atomic(word, sizeof(T), reinterpret<uint64_t>(atomic_sum(reinterpret<T>(old), value)));
      return reinterpret<T>(old);
    }
  }
  end_atomic(word, sizeof(T), combine(old, reinterpret<uint64_t>(value), how, type));
  return reinterpret<T>(old);
}

template <typename T>
EMULATOR_INLINE T compare_and_swap(T* word, T expected, T value, Scope scope) {
  const T old = begin_atomic(word, sizeof(T), Atomic::kCompare, scope);
  end_atomic(word, sizeof(T), old == expected ? value : old);
  return old;
}

struct Shuffled {
  uint32_t value;
  bool is_in_range;
};

// `limits` has a segment's mask in its second byte, and its last lane in the first.
EMULATOR_INLINE Shuffled shuffle_lanes(Shuffle kind, uint32_t value, uint32_t operand,
                                       uint32_t limits, uint32_t mask) {
  const int lane = own_lane(), step = operand & 31, segment = limits >> 8 & 31;
  const int edge = (lane & segment) | (limits & 31 & ~segment);
  const int source = kind == Shuffle::kUp     ? lane - step
                     : kind == Shuffle::kDown ? lane + step
                     : kind == Shuffle::kXor  ? lane ^ step
                                              : (lane & segment) | (step & ~segment);
  const bool is_in_range = kind == Shuffle::kUp ? source >= edge : source <= edge;
  const int given = kind == Shuffle::kIndex ? (is_in_range ? source : lane) : is_in_range * step;
  return {uint32_t(shuffle(kind, mask, value, given, 32)), is_in_range};
}

EMULATOR_INLINE bool is_uniform(uint32_t mask, bool vote) {
  const uint32_t yes = ballot(mask, vote), no = ballot(mask, !vote);
  return !yes || !no;
}

}  // namespace cuda_emulator::ptx

EMULATOR_INLINE size_t __cvta_generic_to_shared(const void* pointer) {
  return cuda_emulator::ptx::shared_address(pointer);
}
EMULATOR_INLINE void* __cvta_shared_to_generic(size_t address) {
  return cuda_emulator::ptx::shared_pointer(address);
}

EMULATOR_INLINE void cudaGridDependencySynchronize() {
  cuda_emulator::ptx::wait_for_previous_launch();
}
EMULATOR_INLINE void cudaTriggerProgrammaticLaunchCompletion() {}

#define EMULATOR_WINDOW(name, window)                                                    \
  EMULATOR_INLINE unsigned name(const void* pointer) {                                   \
    return cuda_emulator::ptx::window_of(pointer) == cuda_emulator::ptx::Window::window; \
  }
#define EMULATOR_FLAT_ADDRESSES(space)                                    \
  EMULATOR_INLINE size_t __cvta_generic_to_##space(const void* pointer) { \
    return size_t(pointer);                                               \
  }                                                                       \
  EMULATOR_INLINE void* __cvta_##space##_to_generic(size_t address) { return (void*)address; }
EMULATOR_WINDOW(__isShared, kShared)
EMULATOR_WINDOW(__isCtaShared, kShared)
EMULATOR_WINDOW(__isGlobal, kGlobal)
EMULATOR_WINDOW(__isConstant, kConstant)
EMULATOR_WINDOW(__isLocal, kLocal)
EMULATOR_FLAT_ADDRESSES(global)
EMULATOR_FLAT_ADDRESSES(constant)
EMULATOR_FLAT_ADDRESSES(local)
#undef EMULATOR_WINDOW
#undef EMULATOR_FLAT_ADDRESSES

EMULATOR_LAZY unsigned __isClusterShared(const void* pointer) {
  return cuda_emulator::ptx::window_of(pointer) >= cuda_emulator::ptx::Window::kShared;
}
EMULATOR_LAZY void* __cluster_map_shared_rank(const void* pointer, unsigned rank) {
  return cuda_emulator::ptx::in_block(pointer, rank);
}
