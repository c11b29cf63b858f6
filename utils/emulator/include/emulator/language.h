// CUDA's keywords and built-in variables, and what rewrite.py turns its syntax into.
// __global__, __device__, __shared__, __constant__, __launch_bounds__ and __cluster_dims__ are left
// for rewrite.py.
#pragma once

#include <type_traits>
#include <utility>

#include "statements.h"

// A template with nothing to deduce costs little until it is used, yet converts its arguments.
#define EMULATOR_LAZY \
  template <int = 0>  \
  EMULATOR_INLINE

#define __host__
#define __grid_constant__ __attribute__((emulator_grid_constant))  // a mark for rewrite.py
#define __noinline__
#define __maxnreg__(count)
#define __forceinline__ EMULATOR_INLINE
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)

// The scheduler sets these before each thread resumes, so to any one thread they are constants.
#pragma GCC visibility push(default)
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
#pragma GCC visibility pop
constexpr int warpSize = 32;

struct this_kernel_;  // each kernel's body declares its own, which hides this one

namespace cuda_emulator {

constexpr int kArchitecture = LADDER_ARCH;

// A launch constructs each argument once, on the host, and destroys it there. The kernel's threads
// get its bytes, which no constructor or destructor ever sees.
template <typename T>
struct BytesOf {
  alignas(T) char bytes[sizeof(T)];
};

template <typename T>
union Undestroyed {
  T value;
  ~Undestroyed() {}
};
template <typename T>
Undestroyed(T) -> Undestroyed<T>;

// A class with a destructor is returned by filling in the caller's memory, whichever class it is.
template <typename T>
Undestroyed<BytesOf<T>> copy_of_bytes(const T& original) {
  return {reinterpret_cast<const BytesOf<T>&>(original)};
}

template <typename T>
constexpr bool kIsPlain =
    std::is_copy_constructible_v<T> ? std::is_trivially_copy_constructible_v<T>
                                    : std::is_trivially_move_constructible_v<T>;

template <typename T>
EMULATOR_INLINE T bitwise_copy(const T& original) {
  if constexpr (kIsPlain<T>) {
    return std::conditional_t<std::is_copy_constructible_v<T>, const T&, T&&>(
        const_cast<T&>(original));
  } else {
    T (*volatile copy)(const T&) = reinterpret_cast<T (*)(const T&)>(copy_of_bytes<T>);
    return copy(original);
  }
}

// Flattened as nvcc would: g++ reports the copy of a struct only once the call is inlined.
template <typename Body>
__attribute__((flatten)) void run_thread(const void* closure) {
  if constexpr (std::is_trivially_copyable_v<Body>) {
    Body own_arguments = *static_cast<const Body*>(closure);
    own_arguments();
  } else {
    BytesOf<Body> own_arguments = *static_cast<const BytesOf<Body>*>(closure);
    reinterpret_cast<Body&>(own_arguments)();
  }
}

// clang++ cannot do this, and g++ 12 loses its place after an array of over 64 bytes.
template <typename Body>
void clear_padding(void* closure) {
#if __has_builtin(__builtin_clear_padding)
  if constexpr (std::is_trivially_copyable_v<Body> && sizeof(Body) <= 64) {
    __builtin_clear_padding((Body*)closure);
  }
#endif
}

template <typename Body>
EMULATOR_INLINE void bind_kernel(const char* name, const void* caller, unsigned max_threads,
                                 KernelAttributes attributes, const Undestroyed<Body>& body,
                                 const char* file = __builtin_FILE()) {
  prepare({name, run_thread<Body>, &body, sizeof(body), clear_padding<Body>, max_threads,
           attributes, caller, file});
}

// Calls a kernel by its address. An argument that is not plain is passed by its own address, which
// spares it a constructor.
template <typename... Parameter>
struct Entry {
  template <typename T>
  using Passed = std::conditional_t<kIsPlain<T>, T, T&>;
  template <typename T>
  using Taken = std::conditional_t<kIsPlain<T> && !std::is_copy_constructible_v<T>, T&&, T&>;

  static void call(const void* kernel, Parameter&... arguments) {
    reinterpret_cast<void (*)(Passed<Parameter>...)>(const_cast<void*>(kernel))(
        static_cast<Taken<Parameter>>(arguments)...);
  }

  template <size_t... kIndex>
  static void spread(const void* kernel, void** arguments, std::index_sequence<kIndex...>) {
    call(kernel, (Parameter&)*static_cast<char*>(arguments[kIndex])...);
  }

  static void call_with_array(const void* kernel, void** arguments) {
    spread(kernel, arguments, std::index_sequence_for<Parameter...>());
  }
};

// Before main(), each `__shared__` variable adds its size to its kernel's total.
template <typename Kernel>
inline size_t shared_bytes_of;
template <typename Kernel, typename Variable, size_t kBytes>
inline const bool kCountsShared = shared_bytes_of<Kernel> += kBytes;

constexpr unsigned launch_bounds(unsigned max_threads = 0, unsigned = 0, unsigned = 0) {
  return max_threads;
}

// Reads a value's bytes as another type. Bytes that `From` lacks are zero.
template <typename To, typename From>
EMULATOR_INLINE To reinterpret(From from) {
  union {
    uint64_t zero;
    From from;
    To to;
  } bytes{};
  bytes.from = from;
  return bytes.to;
}

// Keeps a parameter out of template deduction, so that its argument is converted instead.
template <typename T>
using Converted = std::enable_if_t<true, T>;

}  // namespace cuda_emulator
