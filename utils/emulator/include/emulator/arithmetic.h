// CUDA's mathematical functions and integer intrinsics. The fast ones are computed exactly.
#pragma once

#include <float.h>
#include <limits.h>
#include <math.h>

#include "language.h"

// Macros, because glibc declares functions of these names for its own use.
#define __expf(x) expf(x)
#define __exp10f(x) powf(10.0f, x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __log10f(x) log10f(x)
#define __powf(x, y) powf(x, y)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
#define __tanf(x) tanf(x)
#define __tanhf(x) tanhf(x)
#define __sincosf cuda_emulator::sine_and_cosine
#define rsqrtf(x) (1.0f / sqrtf(x))
#define rsqrt(x) (1 / sqrt(x))
#define rcbrtf(x) (1.0f / cbrtf(x))
#define norm3df(x, y, z) hypotf(hypotf(x, y), z)
#define normcdff(x) (0.5f * erfcf(-0.70710678f * float(x)))
#define sinpif(x) float(sin(M_PI * (x)))
#define cospif(x) float(cos(M_PI * (x)))

namespace cuda_emulator {

EMULATOR_INLINE void sine_and_cosine(float x, float* sine, float* cosine) {
  *sine = sinf(x);
  *cosine = cosf(x);
}

// A GPU's conversions saturate and turn NaN into 0, where C++ leaves both undefined.
template <typename T>
EMULATOR_INLINE T saturate(double x, T lowest, T highest) {
  return x != x ? 0 : x <= double(lowest) ? lowest : x >= double(highest) ? highest : T(x);
}

template <typename A, typename B>
using Common = std::enable_if_t<std::is_convertible_v<A, double> && !std::is_class_v<A> &&
                                    std::is_convertible_v<B, double> && !std::is_class_v<B>,
                                decltype(A() + B())>;

}  // namespace cuda_emulator

// Given one NaN, these return the other number.
template <typename A, typename B, typename T = cuda_emulator::Common<A, B>>
EMULATOR_INLINE constexpr T min(A a, B b) {
  return T(b) < T(a) || a != a ? T(b) : T(a);
}
template <typename A, typename B, typename T = cuda_emulator::Common<A, B>>
EMULATOR_INLINE constexpr T max(A a, B b) {
  return T(b) > T(a) || a != a ? T(b) : T(a);
}

EMULATOR_INLINE float __fadd_rn(float a, float b) { return a + b; }
EMULATOR_INLINE float __fsub_rn(float a, float b) { return a - b; }
EMULATOR_INLINE float __fmul_rn(float a, float b) { return a * b; }
EMULATOR_INLINE float __fdiv_rn(float a, float b) { return a / b; }
EMULATOR_INLINE float __fdividef(float a, float b) { return a / b; }
EMULATOR_INLINE float fdividef(float a, float b) { return a / b; }
EMULATOR_INLINE float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
EMULATOR_INLINE float __frcp_rn(float x) { return 1.0f / x; }
EMULATOR_INLINE float __fsqrt_rn(float x) { return sqrtf(x); }
EMULATOR_INLINE float __frsqrt_rn(float x) { return float(1.0 / sqrt(double(x))); }
EMULATOR_INLINE float __saturatef(float x) { return min(max(x, 0.0f), 1.0f); }
EMULATOR_INLINE float __int2float_rn(int x) { return float(x); }
EMULATOR_INLINE float __uint2float_rn(unsigned x) { return float(x); }
EMULATOR_INLINE float __double2float_rn(double x) { return float(x); }

#define EMULATOR_TO_INTEGER(mode, round)                        \
  EMULATOR_INLINE int __float2int_##mode(float x) {             \
    return cuda_emulator::saturate(round(x), INT_MIN, INT_MAX); \
  }                                                             \
  EMULATOR_INLINE unsigned __float2uint_##mode(float x) {       \
    return cuda_emulator::saturate(round(x), 0u, UINT_MAX);     \
  }
EMULATOR_TO_INTEGER(rn, rintf)
EMULATOR_TO_INTEGER(rz, truncf)
EMULATOR_TO_INTEGER(rd, floorf)
EMULATOR_TO_INTEGER(ru, ceilf)
#undef EMULATOR_TO_INTEGER

#define __float_as_int cuda_emulator::reinterpret<int, float>
#define __float_as_uint cuda_emulator::reinterpret<unsigned, float>
#define __int_as_float cuda_emulator::reinterpret<float, int>
#define __uint_as_float cuda_emulator::reinterpret<float, unsigned>
#define __double_as_longlong cuda_emulator::reinterpret<long long, double>
#define __longlong_as_double cuda_emulator::reinterpret<double, long long>

EMULATOR_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
EMULATOR_INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
EMULATOR_INLINE int __ffs(int x) { return __builtin_ffs(x); }
EMULATOR_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }
EMULATOR_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
EMULATOR_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
EMULATOR_INLINE unsigned umin(unsigned a, unsigned b) { return min(a, b); }
EMULATOR_INLINE unsigned umax(unsigned a, unsigned b) { return max(a, b); }
EMULATOR_INLINE long long llmin(long long a, long long b) { return min(a, b); }
EMULATOR_INLINE long long llmax(long long a, long long b) { return max(a, b); }
EMULATOR_INLINE int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
EMULATOR_INLINE unsigned __umul24(unsigned a, unsigned b) {
  return (a & 0xffffff) * (b & 0xffffff);
}
EMULATOR_INLINE int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
EMULATOR_INLINE unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }

EMULATOR_INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t(high) << 32 | low) << shift % 32 >> 32;
}
EMULATOR_INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t(high) << 32 | low) >> shift % 32;
}

inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t(high) << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

inline int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
  return sum;
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += uint8_t(a >> shift) * uint8_t(b >> shift);
  return sum;
}
