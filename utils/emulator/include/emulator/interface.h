// What a compiled kernel calls in the runtime. The headers beside this one dress it up as CUDA.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Always inlined, so that a call into the runtime is traced to the line that the student wrote.
#define EMULATOR_INLINE inline __attribute__((always_inline))

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

typedef struct CUstream_st* cudaStream_t;

#pragma GCC visibility push(default)
namespace cuda_emulator {

// ---- Launches ----

struct KernelAttributes {
  dim3 cluster;  // from __cluster_dims__. Its x is 0 if there is none
  bool has_grid_constants;
};

// A kernel's body with its arguments bound. Calling a kernel prepares one, and `launch` runs it.
struct KernelCall {
  const char* name;
  void (*run)(const void* closure);
  const void* closure;
  size_t closure_bytes;
  void (*clear_padding)(void* closure);
  unsigned max_threads;  // from __launch_bounds__, or 0
  KernelAttributes attributes;
  const void* caller;
  const char* file;
};

// What a kernel says of itself, when it is called only to be asked.
struct KernelFacts {
  int architecture;
  unsigned max_threads;
  size_t shared_bytes;                                 // that its own body declares
  void (*call)(const void* kernel, void** arguments);  // null if a parameter has no name
};

bool is_asked();
void describe_kernel(const KernelFacts& facts);
void prepare(const KernelCall& call);
void launch(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t stream = nullptr);
const void* kernel_to_enter();  // with -G, each thread calls the kernel itself
bool is_entering();
__attribute__((pure)) bool is_in_kernel();
bool is_cooperative();
unsigned* grid_barrier();  // the word that the blocks of a cooperative launch meet at
void return_early();
void reach_closing_brace();
[[noreturn]] void fail_assertion(const char* condition);
[[noreturn]] void exit_program(int status);

// ---- Memory ----

enum class Space : uint8_t { kGlobal, kManaged, kConstant, kShared };

constexpr size_t kSharedGap = 1 << 16;
constexpr size_t kMostSharedBytes = 256 << 10;

// A `__shared__` variable. The gaps keep an overrun from landing in its neighbour.
template <typename T, bool = __is_trivially_constructible(T)>
struct Shared {
  void* region;
  char before[kSharedGap];
  alignas(1024) T value;
  char after[kSharedGap];
};

// A GPU runs no constructor in shared memory.
template <typename T>
struct Shared<T, false> {
  void* region{};
  char before[kSharedGap]{};
  union {
    char unconstructed{};
    alignas(1024) T value;
  };
  char after[kSharedGap]{};

  constexpr Shared() {}
  ~Shared() {}
};

template <typename T, typename Variable>
inline Shared<T> storage_for;

extern Shared<char[kMostSharedBytes]> dynamic_shared;

bool declare_shared(void** region, const volatile void* start, size_t bytes, const char* name);
bool declare_variable(const volatile void* start, size_t bytes, const char* name, Space space);
void* checked_copy(void* to, const void* from, size_t bytes);
void* checked_fill(void* to, int value, size_t bytes);

// The threads for which an atomic is atomic, or a fence orders memory.
enum class Scope : uint8_t { kBlock, kDevice, kSystem };

// An exchange needs no earlier value. A comparing atomic may leave the word as it is.
enum class Atomic : uint8_t { kUpdate, kExchange, kCompare };

void fence(Scope scope);

// No other thread runs between the two halves of an atomic operation.
uint64_t begin_atomic(const void* address, size_t bytes, Atomic kind, Scope scope);
void end_atomic(void* address, size_t bytes, uint64_t value);

// Between the two. What it does with subnormal numbers depends on where the word lies.
float atomic_sum(float old, float value);

// ---- Barriers and warp operations ----

enum class Shuffle { kIndex, kUp, kDown, kXor };

struct Tally {
  int yes, no;
};

Tally sync_block(int line, bool vote);
void sync_warp(unsigned mask);
uint64_t shuffle(Shuffle kind, unsigned mask, uint64_t value, int operand, int width);
unsigned ballot(unsigned mask, bool vote);
unsigned match(unsigned mask, uint64_t value);
unsigned active_lanes(int line);
void sleep_briefly();

// ---- Numbers and tensor cores ----

enum class Formula { kSum, kProduct, kQuotient, kRoot, kFused, kItself };
enum class Direction { kNearest, kToZero, kDown, kUp };

// T is float or double.
template <typename T>
__attribute__((const, visibility("default"))) T rounded(Direction way, Formula formula,
                                                        long double a, T b = 0, T c = 0);

enum class Format : uint8_t { kHalf, kBFloat16, kFloat };

__attribute__((const)) float half_to_float(uint16_t bits);
__attribute__((const)) uint16_t float_to_half(float value);
__attribute__((const)) uint16_t float_to_bfloat16(float value);
__attribute__((const)) float narrow_to_odd(double value);

enum class Operand : uint8_t { kA, kB, kAccumulator };

// A WMMA fragment's type. `elements` is how many each lane holds.
struct FragmentType {
  Operand operand;
  Format format;
  uint8_t m, n, k, elements;
};

void wmma_load(FragmentType type, void* fragment, const void* tile, unsigned stride, bool by_rows);
void wmma_store(FragmentType type, const void* fragment, void* tile, unsigned stride, bool by_rows);
void wmma_multiply(FragmentType a_type, const void* a, FragmentType b_type, const void* b,
                   FragmentType c_type, const void* c, FragmentType d_type, void* d);

}  // namespace cuda_emulator
#pragma GCC visibility pop
