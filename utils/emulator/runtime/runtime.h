// What the runtime's files share. One GPU thread runs at a time, so all of it is plain globals.
#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "../include/emulator/instructions.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define NOINLINE __attribute__((noinline))

// The instruction that called the enclosing function. Python turns it into a file and a line.
#define CALLER reinterpret_cast<uintptr_t>(__builtin_return_address(0))

namespace cuda_emulator {

using Address = uintptr_t;
using Lanes = uint32_t;  // one bit for each lane of a warp

constexpr int kWarpSize = 32;
constexpr int kMostThreads = 1024;
constexpr Lanes kAllLanes = ~0u;
constexpr size_t kDefaultSharedBytes = 48 << 10;
constexpr size_t kStackBytes = 1 << 20;  // twice the local memory that a GPU thread may have

template <typename Visit>
inline void for_each_lane(Lanes lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}

// FP32 atomics and reductions in global memory flush subnormal inputs and results to zero.
inline float global_sum(float old, float value) {
  const auto flushed = [](float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; };
  return flushed(flushed(old) + flushed(value));
}

// ---- Shared with Python: native.py mirrors these ----

struct Counts {
  int64_t shared_bytes;
  int64_t global_load_bytes, global_store_bytes, global_load_sectors, global_store_sectors;
  int64_t global_load_requests, global_store_requests, shared_requests, bank_conflicts;
  int64_t atomics, barriers, shuffles, tensor_core_ops, tensor_core_flops;
  int64_t bulk_load_bytes, bulk_store_bytes, bulk_bytes_in_flight, global_atomics;
  int64_t global_asked_bytes;
};

struct Span {
  Address start;
  size_t bytes;
};

struct Sampling {
  int64_t blocks;    // of each launch; 0 if every block runs
  int64_t accesses;  // of each block
  const Span* lazy;  // the tensors that have no memory behind them
  int64_t lazy_count;
};

// How far into a large buffer the sampled blocks have read, or written.
struct Reach {
  const char* name;
  uint64_t start, bytes, farthest;
  bool is_read;
};

// What is known of every launch, counted or not.
struct LaunchSummary {
  const char* kernel;
  uint64_t kernel_code, code;  // offsets into the library: the kernel's, and its launch's
  dim3 grid, block;
  int64_t loaded_bytes, stored_bytes;  // of global memory: the most by one sampled block
  bool is_cut_short;                   // a sampled block did not run to its end
  // The global accesses of the sampled blocks that did: all, and those of each warp's busiest lane.
  int64_t accesses, busiest_lanes_accesses, most_by_a_thread;
  const Reach* reaches;
  size_t reach_count;
};

struct Report;
struct Trace;

struct Settings {
  const char* card;
  int64_t capability, shared_memory, multiprocessors, max_threads;
  double launch_seconds, block_seconds;
  uint64_t seed;
  Sampling sampling;
  // Null if nobody is counting.
  void (*on_launch)(const char* kernel, const dim3* grid, const dim3* block, const Counts* counts);
  void (*after_launch)(const LaunchSummary* summary);  // or null
  void (*on_finding)(const Report* report);            // null, unless the program is to keep going
  void (*on_trace)(const LaunchSummary* summary, const Trace* trace);  // or null
};

struct Report {
  const char* kind;
  const char* kernel;                      // null in host code
  uint64_t code, other_code, kernel_code;  // offsets into the library, or 0
  bool has_thread;
  uint3 block, thread;
  char message[2048];
};

inline Settings settings;
inline Counts counts;
inline LaunchSummary summary;
inline uint64_t launches_in_call;

inline bool keeps_going() { return settings.on_finding; }
inline bool is_traced() { return settings.on_trace; }
inline bool is_sampled() { return settings.sampling.blocks != 0; }

// ---- Faults and limits (session.cpp) ----

struct Thread;

// Where a fault happened. `other_code` is a second place that the message speaks of.
struct Place {
  const Thread* thread;
  Address code;
  Address other_code = 0;
};

// Abandons the program or the launcher, and returns to Python.
[[noreturn]] __attribute__((format(printf, 3, 4), cold)) void fail(const char* kind, Place place,
                                                                   const char* format, ...);
// The same for a fault that a program can outlive: if it is to keep going, this returns.
__attribute__((format(printf, 3, 4), cold)) void report_finding(const char* kind, Place place,
                                                                const char* format, ...);
uint64_t library_offset(Address code);
void require_capability(int capability, const char* feature, Address code);

inline bool in_program;  // false while static constructors and destructors run

inline volatile double seconds_used;  // CPU time, kept by a timer
inline volatile double block_started;

// "(x, y, z)", for messages.
struct Coordinates {
  char text[40];
  explicit Coordinates(uint3 index);
};

// Stands in a message for this instruction's file and line, which Python fills in.
inline std::string line_of(Address code) {
  return "{line " + std::to_string(library_offset(code)) + "}";
}

// ---- Launches (launch.cpp) ----

struct Launch {
  KernelCall call;
  const void* kernel;  // the __global__ function
  dim3 grid, block;
  size_t dynamic_bytes;
  bool is_cooperative;
  dim3 cluster;  // (1, 1, 1) unless it has clusters
  bool has_clusters, overlaps;
  bool is_trusted;  // its threads are not checked against each other

  unsigned cluster_size() const { return cluster.x * cluster.y * cluster.z; }
  dim3 clusters() const { return {grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z}; }
};

inline const Launch* launched;     // the one that is being checked or run, or null
inline cudaStream_t torch_stream;  // what a launcher is given; null in a program with a main()

inline std::map<const void*, size_t> allowed_shared_bytes;  // by kernel: cudaFuncSetAttribute
inline std::set<const void*> allowed_large_clusters;

void check_shared_total(size_t bytes, Address declaration);
void check_nothing_prepared();
void forget_launch();

// ---- The card (device.cpp, host_api.cpp) ----

size_t resident_blocks(size_t threads, size_t shared_bytes);  // the most that it runs at once
void forget_host_calls();

}  // namespace cuda_emulator

// Kernels see these four as constants.
#pragma GCC visibility push(default)
extern "C" uint3 threadIdx, blockIdx, blockDim, gridDim;
#pragma GCC visibility pop
