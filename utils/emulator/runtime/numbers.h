// Conversions between FP32 and the 16-bit formats, rounding to nearest even as a GPU does.
#pragma once

#include <cmath>

#include "runtime.h"

namespace cuda_emulator {

template <typename To, typename From>
inline To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// Every half's value, since looking one up is quicker than working it out.
inline const struct HalfValues {
  float values[1 << 16];

  HalfValues() {
    for (uint32_t bits = 0; bits < 1 << 16; ++bits) {
      const uint32_t exponent = bits >> 10 & 31, mantissa = bits & 1023;
      const float magnitude = exponent == 0 ? mantissa * 0x1p-24f
                              : exponent == 31
                                  ? (mantissa ? NAN : INFINITY)
                                  : same_bits<float>((exponent + 127 - 15) << 23 | mantissa << 13);
      values[bits] = bits >> 15 ? -magnitude : magnitude;
    }
  }
} kHalves;

inline float widen(uint16_t bits, Format format) {
  return format == Format::kHalf ? kHalves.values[bits] : same_bits<float>(uint32_t(bits) << 16);
}

inline uint32_t shift_and_round(uint32_t bits, int shift) {
  return (bits + (1 << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

float half_to_float(uint16_t bits) { return kHalves.values[bits]; }

uint16_t float_to_half(float value) {
  const uint32_t sign = same_bits<uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return 0x7fff;
  if (magnitude >= 65520.0f) return sign | 0x7c00;
  // Floats near 0.5 lie 2^-24 apart, as subnormal halves do, so the addition does the rounding.
  if (magnitude < 0x1p-14f) return sign | (same_bits<uint32_t>(magnitude + 0.5f) & 0x7ff);
  return sign | shift_and_round(same_bits<uint32_t>(magnitude) - ((127 - 15) << 23), 13);
}

uint16_t float_to_bfloat16(float value) {
  return std::isnan(value) ? 0x7fff : shift_and_round(same_bits<uint32_t>(value), 16);
}

// An inexact result gets an odd last bit, so that rounding it again, to 16 bits, is as good as
// rounding the double once.
float narrow_to_odd(double value) {
  const float nearest = float(value);
  if (nearest == value || std::isnan(value)) return nearest;
  return same_bits<float>((same_bits<uint32_t>(nearest) - (std::fabs(nearest) > std::fabs(value))) |
                          1);
}

}  // namespace cuda_emulator
