// What the runtime's files share. One GPU thread runs at a time, so all of it is plain globals.
#pragma once

#include <algorithm>
#include <cstring>
#include <list>
#include <map>
#include <vector>

#include "../include/emulator/interface.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

// The instruction that called the enclosing function. Python turns it into a file and a line.
#define CALLER reinterpret_cast<uintptr_t>(__builtin_return_address(0))

namespace cuda_emulator {

using Address = uintptr_t;
using Lanes = uint32_t;  // one bit for each lane of a warp

constexpr int kWarpSize = 32;
constexpr int kMostThreads = 1024;
constexpr Lanes kAllLanes = ~0u;
constexpr size_t kDefaultSharedBytes = 48 << 10;

template <typename Visit>
inline void for_each_lane(Lanes lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}

// ---- Shared with Python: native.py mirrors these three ----

struct Counts {
  int64_t shared_bytes;
  int64_t global_load_bytes, global_store_bytes, global_load_sectors, global_store_sectors;
  int64_t global_load_requests, global_store_requests, shared_requests, bank_conflicts;
  int64_t atomics, barriers, shuffles, tensor_core_ops, tensor_core_flops;
};

struct Settings {
  const char* card;
  int64_t capability, shared_memory, multiprocessors, max_threads;
  double launch_seconds, block_seconds;
  // Null if nobody is counting.
  void (*on_launch)(const char* kernel, const dim3* grid, const dim3* block, const Counts* counts);
};

struct Report {
  const char* kind;
  const char* kernel;                      // null in host code
  uint64_t code, other_code, kernel_code;  // offsets into the library, or 0
  bool has_thread;
  uint3 block, thread;
  char message[512];
};

inline Settings settings;
inline Counts counts;

// ---- Threads (scheduler.cpp) ----

struct Warp;

// Something that several lanes do together. `finish` runs once, when the last of them arrives.
struct WarpOperation {
  const char* name;
  void (*finish)(Warp& warp, Lanes lanes);
};

struct AsyncCopy {
  Address to;
  size_t bytes;
  Address code;
  int group;
};

struct Thread {
  void* stack_pointer;
  Address stack;
  uint3 index;
  unsigned id;

  // While it waits: where, for which lanes, and what it brings. No operation means a barrier.
  Address code;
  const WarpOperation* operation;
  Lanes mask;
  void* operands;
  bool has_returned;  // from the kernel or a device function, since it last waited

  Address polled;  // the address of its latest atomics, and how many they were
  int polls;
  uint16_t recorded;  // accesses, while counting
  int asked_at;       // the line of the __activemask() that it waits in, or 0
  Lanes active;       // and the answer
  int copy_groups;
  std::vector<AsyncCopy> copies;

  int lane() const { return id % kWarpSize; }
  int warp() const { return id / kWarpSize; }
};

struct Warp {
  Thread* threads;
  Lanes present;   // these exist, and have not left by `return`
  Lanes finished;  // these ran to the kernel's closing brace
  Lanes ready;
  Lanes gathering;  // these wait in a warp operation

  template <typename T>
  T& operands(int lane) const {
    return *static_cast<T*>(threads[lane].operands);
  }
};

inline Thread threads[kMostThreads];
inline Warp warps[kMostThreads / kWarpSize];
inline Thread* running;           // null in host code
inline Address running_stack;     // its stack's lowest address
inline const char* running_name;  // the kernel's

void run_block(const KernelCall& call, dim3 shape);
void gather(const WarpOperation& operation, Lanes mask, void* operands, Address code);
void note_poll(Address address);
void report_undefined_shuffle();
void forget_undefined_shuffle();

// ---- Memory (memory.cpp, races.cpp) ----

enum class Access : uint8_t { kRead, kWrite, kAsyncWrite, kAtomic, kExchange };

constexpr bool is_atomic(Access access) { return access >= Access::kAtomic; }

// An access to shared memory, as the race detector remembers it.
struct Stamp {
  uint64_t packed;
  Address code;

  Stamp() = default;
  Stamp(uint64_t time, Access access, int thread, Address code)
      : packed(time << 13 | uint64_t(access) << 10 | thread), code(code) {}

  uint64_t time() const { return packed >> 13; }
  Access access() const { return Access(packed >> 10 & 7); }
  int thread() const { return packed % kMostThreads; }
  int warp() const { return thread() / kWarpSize; }
};

// Stands for any number of accesses that do not race with each other: the last, and one more.
struct Crowd {
  Stamp last, other;
};

struct History {
  Stamp write;
  Crowd reads, atomics;
};

// A stretch of memory that kernels may use.
struct Region {
  Address start;
  size_t bytes;
  Space space;
  const char* name;
  Address allocated_at = 0;  // the call of cudaMalloc, if that made it
  Address freed_at = 0;
  bool host_has_address = false;  // of a variable: cudaGetSymbolAddress has given it out

  // Shared memory only. One History stands for 2^grain bytes: the narrowest access so far.
  uint64_t declared_at = 0;
  int grain = 2;
  std::vector<History> histories = {};

  bool holds(Address address, size_t count) const {
    return address - start < bytes && count <= bytes - (address - start);
  }
};

inline std::list<Region> buffers;  // tensors and allocations: they last until Python's call ends
inline std::list<Region> freed_buffers;  // the latest, whose addresses are kept out of use
inline size_t block_shared_bytes;        // static and dynamic, so far

Region* find_device_region(Address address, size_t bytes);
void begin_launch_memory(const KernelCall& call, size_t dynamic_bytes);
void begin_block_memory();
void end_launch_memory();
void forget_recent_regions();
Region* find_variable(const void* address);
void require_device_range(const void* pointer, size_t bytes, const char* action, Address code);
void check_host_access(Address address, size_t bytes, Access access, Address code);
inline void check_thread_access(Thread& thread, Address address, size_t bytes, Access access,
                                Address code);
inline void check_alignment(Thread& thread, Address address, size_t alignment, const char* what,
                            Address code);
// Both of the above, for an instruction that the runtime carries out itself.
void check_access(Thread& thread, Address address, size_t bytes, Access access, Address code);
void require_shared(Thread& thread, Address address, const char* instruction, Address code);

inline void check_race(Thread& thread, Region& region, Address address, size_t bytes, Access access,
                       Address code);
void order_new_block();
void order_block();
void order_lanes(Warp& warp, Lanes lanes);
void settle_twin_write();
void report_unwritten_read();

// ---- Allocations (allocations.cpp) ----

constexpr size_t kDeviceBytes = size_t(4) << 30;
constexpr size_t kAllocationGap = 4096;  // on both sides, so that an overrun hits no other buffer

void* allocate_buffer(size_t bytes, Space space, const char* name, Address code);
void* allocate_in_kernel(size_t bytes, Address code);
void free_buffer(void* pointer, const char* action, Address code);
void check_host_free(const void* pointer, Address code);
void release_buffers();
void forget_host_calls();  // host_api.cpp

// ---- Launches (launch.cpp) ----

inline std::map<const void*, size_t> allowed_shared_bytes;  // by kernel: cudaFuncSetAttribute

inline const void* prepared_kernel;  // the function that was called last
inline cudaStream_t torch_stream;    // what a launcher is given; null in a program with a main()

void check_shared_total(Address declaration);
void check_nothing_prepared();
void forget_launch();

// ---- Counts (counts.cpp) ----

void record_access(const Thread& thread, Space space, Address address, size_t bytes, Access access,
                   Address code);
void count_recorded_requests();

// ---- Faults and limits (session.cpp) ----

// Where a fault happened. `other_code` is a second place that the message speaks of.
struct Place {
  const Thread* thread;
  Address code;
  Address other_code = 0;
};

// Abandons the program or the launcher, and returns to Python.
[[noreturn]] __attribute__((format(printf, 3, 4), cold)) void fail(const char* kind, Place place,
                                                                   const char* format, ...);
void require_capability(int capability, const char* feature, Address code);

inline bool in_program;  // false while static constructors and destructors run

inline volatile double seconds_used;  // CPU time, kept by a timer
inline volatile double block_started;

// "(x, y, z)", for messages.
struct Coordinates {
  char text[40];
  explicit Coordinates(uint3 index);
};

}  // namespace cuda_emulator

// Kernels see these four as constants.
#pragma GCC visibility push(default)
extern "C" uint3 threadIdx, blockIdx, blockDim, gridDim;
#pragma GCC visibility pop
