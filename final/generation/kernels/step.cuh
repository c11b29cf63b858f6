// What the kernels of one token's step share: how they are launched, and how they load.
#pragma once

#include <ladder/bind.cuh>
#include <ladder/ptx.cuh>
#include <ladder/reduce.cuh>

#include "../../../phase5_complete/activations/activate.cuh"

namespace ladder {

// Rows move eight values at a time: one 16-byte load in a 16-bit type, and two in FP32.
constexpr int kOctet = 8;

template <typename T>
struct Octet {
  uint4 bits[sizeof(T) / 2];

  __device__ static Octet of(Pack<float, kOctet> values) {
    return bit_cast<Octet>(narrow<T>(values));
  }

  __device__ Pack<float, kOctet> floats() const { return widen(bit_cast<Pack<T, kOctet>>(*this)); }
};

// The sum of the eight products, in FP32.
template <typename T>
__device__ __forceinline__ float dot(const Octet<T>& a, const Octet<T>& b) {
  const auto of_words = [](uint32_t x, uint32_t y) {
    if constexpr (sizeof(T) == 4) {
      return __uint_as_float(x) * __uint_as_float(y);
    } else {
      const float2 u = unpack_pair<T>(x), v = unpack_pair<T>(y);
      return u.x * v.x + u.y * v.y;
    }
  };
  float sum = 0.0f;
  for (int i = 0; i < sizeof(T) / 2; ++i) {
    const uint4 x = a.bits[i], y = b.bits[i];
    sum += of_words(x.x, y.x) + of_words(x.y, y.y) + (of_words(x.z, y.z) + of_words(x.w, y.w));
  }
  return sum;
}

template <typename T>
__device__ __forceinline__ Octet<T> load_octet(const T* from) {
  Octet<T> octet;
  for (int i = 0; i < sizeof(T) / 2; ++i) octet.bits[i] = reinterpret_cast<const uint4*>(from)[i];
  return octet;
}

template <typename T>
__device__ __forceinline__ void store_octet(T* to, Octet<T> octet) {
  for (int i = 0; i < sizeof(T) / 2; ++i) reinterpret_cast<uint4*>(to)[i] = octet.bits[i];
}

// For bytes that are used once. Being volatile, the load starts where it stands: the compiler would
// otherwise move it down to its first use, and nothing would be in flight meanwhile.
__device__ __forceinline__ uint4 stream_16_bytes(const void* from) {
  uint4 x;
  asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
               : "l"(from)
               : "memory");
  return x;
}

template <typename T>
__device__ __forceinline__ Octet<T> stream_octet(const T* from) {
  Octet<T> octet;
  for (int i = 0; i < sizeof(T) / 2; ++i) octet.bits[i] = stream_16_bytes(from + i * kPackSize<T>);
  return octet;
}

// Asks L2 for a run of bytes, a multiple of 16 long and aligned to 16. Nothing before sm_90.
__device__ __forceinline__ void bulk_prefetch_to_l2(const void* from, int bytes) {
#if LADDER_ARCH >= 90
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

struct StepLaunch {
  bool overlaps;  // as a dependent launch, which only sm_90 and later have
  cudaStream_t stream;

  using Fields = Types<bool, cudaStream_t>;

  template <typename... Parameter, typename... Value>
  void operator()(void (*kernel)(Parameter...), dim3 grid, int threads, size_t shared_bytes,
                  const Value&... arguments) const {
    // One limit for every launch: a graph holds the same kernel with several sizes.
    if (shared_bytes > 0) allow_shared_memory(kernel, LADDER_SHARED_LIMIT);
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{grid,   dim3(threads), shared_bytes,
                                    stream, &overlap,      overlaps && LADDER_ARCH >= 90 ? 1u : 0u};
    check(cudaLaunchKernelEx(&config, kernel, arguments...));
  }
};

}  // namespace ladder
