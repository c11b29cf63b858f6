// CUDA's mathematical functions. The fast ones are exact, but for the sine's and cosine's angle.
#pragma once

#include <float.h>
#include <limits.h>
#include <math.h>

#include "language.h"
#include "ptx.h"

// Macros, because glibc declares functions of these names for its own use.
#define __expf(x) expf(x)
#define __exp10f(x) powf(10.0f, x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __log10f(x) log10f(x)
#define __powf(x, y) powf(x, y)
#define __sinf(x) float(sin(cuda_emulator::ptx::fast_angle(x)))
#define __cosf(x) float(cos(cuda_emulator::ptx::fast_angle(x)))
#define __tanf(x) float(tan(cuda_emulator::ptx::fast_angle(x)))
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
  *sine = __sinf(x);
  *cosine = __cosf(x);
}

// By Newton's method on erfc, which keeps its precision far out in the tail.
template <typename = void>
double inverse_erfc(double y) {
  if (!(y > 0 && y < 2)) return y == 0 ? INFINITY : y == 2 ? -INFINITY : NAN;
  if (y > 1) return -inverse_erfc(2 - y);
  double x = sqrt(-log(y));
  for (int step = 0; step < 8; ++step) {
    x += log(erfc(x) / y) * erfc(x) / (M_2_SQRTPI * exp(-x * x));
  }
  return x;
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

EMULATOR_INLINE float __fdividef(float a, float b) { return a / b; }
EMULATOR_INLINE float fdividef(float a, float b) { return a / b; }
EMULATOR_INLINE float __frsqrt_rn(float x) { return float(1.0 / sqrt(double(x))); }
EMULATOR_INLINE float __saturatef(float x) { return min(max(x, 0.0f), 1.0f); }
EMULATOR_LAZY double __int2double_rn(int x) { return x; }
EMULATOR_LAZY double __uint2double_rn(unsigned x) { return x; }
EMULATOR_LAZY double __ll2double_rn(long long x) { return x; }
EMULATOR_LAZY double erfcinv(double y) { return cuda_emulator::inverse_erfc(y); }
EMULATOR_LAZY double erfinv(double y) { return fabs(y) < 1e-5 ? y / M_2_SQRTPI : erfcinv(1 - y); }
EMULATOR_LAZY double normcdf(double x) { return 0.5 * erfc(-M_SQRT1_2 * x); }
EMULATOR_LAZY double normcdfinv(double p) { return -M_SQRT2 * erfcinv(2 * p); }
EMULATOR_LAZY float erfcinvf(float y) { return erfcinv(y); }
EMULATOR_LAZY float erfinvf(float y) { return erfinv(y); }
EMULATOR_LAZY float normcdfinvf(float p) { return normcdfinv(p); }
EMULATOR_LAZY float rhypotf(float x, float y) { return 1 / hypotf(x, y); }
EMULATOR_LAZY float rnorm3df(float x, float y, float z) { return 1 / norm3df(x, y, z); }
EMULATOR_LAZY void sincospif(float x, float* sine, float* cosine) {
  *sine = sinpif(x), *cosine = cospif(x);
}

#define __float_as_int cuda_emulator::reinterpret<int, float>
#define __float_as_uint cuda_emulator::reinterpret<unsigned, float>
#define __int_as_float cuda_emulator::reinterpret<float, int>
#define __uint_as_float cuda_emulator::reinterpret<float, unsigned>
#define __double_as_longlong cuda_emulator::reinterpret<long long, double>
#define __longlong_as_double cuda_emulator::reinterpret<double, long long>

EMULATOR_LAZY int __double2loint(double x) { return __double_as_longlong(x); }
EMULATOR_LAZY int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
EMULATOR_LAZY double __hiloint2double(int high, int low) {
  return __longlong_as_double(uint64_t(high) << 32 | unsigned(low));
}
