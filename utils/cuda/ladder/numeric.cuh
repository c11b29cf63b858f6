// Conversions between the storage types and FP32, and 16-byte vectors of them.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace ladder {

using bfloat16 = __nv_bfloat16;

constexpr float kLog2E = 1.4426950408889634f;

__device__ __forceinline__ float to_float(float x) { return x; }
__device__ __forceinline__ float to_float(half x) { return __half2float(x); }
__device__ __forceinline__ float to_float(bfloat16 x) { return __bfloat162float(x); }

template <typename T>
__device__ __forceinline__ T from_float(float x) {
  if constexpr (std::is_same_v<T, half>) {
    return __float2half_rn(x);
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    return __float2bfloat16_rn(x);
  } else {
    return x;
  }
}

template <typename To, typename From>
__device__ __forceinline__ To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(to));
  return to;
}

// Two values rounded to a 16-bit type, side by side in one register, as the tensor cores want them.
template <typename T>
__device__ __forceinline__ uint32_t pack_pair(float low, float high) {
  if constexpr (std::is_same_v<T, half>) {
    return bit_cast<uint32_t>(__floats2half2_rn(low, high));
  } else {
    return bit_cast<uint32_t>(__floats2bfloat162_rn(low, high));
  }
}

template <typename T>
__device__ __forceinline__ float2 unpack_pair(uint32_t pair) {
  if constexpr (std::is_same_v<T, half>) {
    return __half22float2(bit_cast<__half2>(pair));
  } else {
    return __bfloat1622float2(bit_cast<__nv_bfloat162>(pair));
  }
}

// How many values of T the widest load instruction, 16 bytes, moves.
template <typename T>
constexpr int kPackSize = 16 / sizeof(T);

// N values that move with one instruction. The address must be a multiple of the pack's size.
template <typename T, int N = kPackSize<T>>
struct alignas(sizeof(T) * N) Pack {
  T values[N];

  __device__ __forceinline__ T& operator[](int i) { return values[checked(i)]; }
  __device__ __forceinline__ const T& operator[](int i) const { return values[checked(i)]; }

  // The emulator's own check lets a reference point one past the end, as C++ does.
  static __device__ __forceinline__ int checked(int i) {
#ifdef LADDER_EMULATED
    assert(i < N && "an index past the end of a Pack");
#endif
    return i;
  }
};

// The plain type of that many bytes. Copying through it keeps the compiler from splitting a pack.
template <int kBytes>
using Bits = std::conditional_t<
    kBytes == 16, uint4,
    std::conditional_t<kBytes == 8, uint2,
                       std::conditional_t<kBytes == 4, uint32_t,
                                          std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>>;

template <typename T, int N = kPackSize<T>>
__device__ __forceinline__ Pack<T, N> load_pack(const T* from) {
  return bit_cast<Pack<T, N>>(*reinterpret_cast<const Bits<sizeof(T) * N>*>(from));
}

template <typename T, int N>
__device__ __forceinline__ void store_pack(T* to, Pack<T, N> pack) {
  *reinterpret_cast<Bits<sizeof(T) * N>*>(to) = bit_cast<Bits<sizeof(T) * N>>(pack);
}

// nvcc may split a plain store all the same, into four STG.E in a row, but never the intrinsic.
template <typename T, int N>
__device__ __forceinline__ void store_pack_to_global(T* to, Pack<T, N> pack) {
  __stwb(reinterpret_cast<Bits<sizeof(T) * N>*>(to), bit_cast<Bits<sizeof(T) * N>>(pack));
}

}  // namespace ladder
