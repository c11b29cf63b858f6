// The device's memory, and the stream of accesses to it.
//
// Every access, whoever makes it, becomes a MemoryEvent in memory.cpp. That checks its bounds, and
// hands it to the race detector and to the counts.
#pragma once

#include "order.h"

namespace cuda_emulator {

enum class Access : uint8_t {
  kRead,
  kVolatileRead,
  kWrite,
  kVolatileWrite,
  kAsyncWrite,
  kBulkWrite,
  kUpdate,  // the atomics, in the order of `Atomic`
  kExchange,
  kCompare,
};

constexpr bool is_read(Access access) { return access <= Access::kVolatileRead; }
constexpr bool is_atomic(Access access) { return access >= Access::kUpdate; }
constexpr bool is_store(Access access) { return !is_read(access) && !is_atomic(access); }
constexpr bool is_volatile(Access access) {
  return access == Access::kVolatileRead || access == Access::kVolatileWrite;
}

class Shadow;
struct Block;
struct Page;

// A stretch of memory that kernels may use.
struct Region {
  Address start;
  size_t bytes;
  Space space;
  const char* name;
  Address allocated_at = 0;  // the call of cudaMalloc, if that made it
  Address freed_at = 0;
  bool host_has_address = false;        // of a variable: cudaGetSymbolAddress has given it out
  bool is_lazy = false;                 // of an allocation: made while launches were sampled
  bool has_values = false;              // of a lazy one: the host has filled it, for a trace
  bool is_padding = false;              // it lies beside a buffer, and a program kept going into it
  uint64_t declared_by = 0;             // of shared memory: the block whose values it holds
  std::shared_ptr<Shadow> shadow = {};  // who has used it
  uint32_t window = 0;                  // of shared memory: where it lies among those addresses
  Block* owner = nullptr;               // of shared memory, unless it is the running block's
  size_t read_to = 0, written_to = 0;   // by sampled blocks: the farthest bytes

  bool holds(Address address, size_t count) const {
    return address - start < bytes && count <= bytes - (address - start);
  }
};

// An instruction that accesses memory.
struct alignas(64) Site {
  uint64_t key;  // 0 if the slot is free
  // Where its hook may take the shortcut of races.h: nowhere, if anyone else watches the events.
  Span shortcut;
  Page* pages;  // of the shadow, by an address's page number; null for a constant
  bool is_shared;

  Access access;
  Scope scope;
  bool signals;  // it has been seen to wait for, or to change, a word that threads signal with
  bool changed;  // its latest atomic changed the word
  Address code;
  Region* region;  // the one that it used last, which is nearly always the one that it uses next
  Time held_back;  // the launch in which that last happened to it (waits.cpp)
};

constexpr size_t kSites = 1 << 16;

inline Site sites[kSites];  // a hash table

constexpr uint64_t site_key(Address code, Access access, Scope scope = Scope::kSystem) {
  return code << 6 | int(access) << 2 | int(scope);
}

// Calls lie at least four bytes apart, and one call may both read and write.
constexpr unsigned home_slot(Address code, Access access) {
  return (code / 4 * 2 + is_read(access)) % kSites;
}

struct MemoryEvent {
  Thread& thread;  // host_thread, outside kernels
  Region& region;
  Address address;
  size_t bytes;
  Access access;
  unsigned site;
};

// The first eight bytes, or as many as there are.
inline uint64_t value_at(Span word) {
  if (word.bytes == 4) return *reinterpret_cast<const uint32_t*>(word.start);
  uint64_t value = 0;
  memcpy(&value, reinterpret_cast<const void*>(word.start), std::min(word.bytes, sizeof(value)));
  return value;
}

// ---- Regions and bounds (regions.cpp) ----

inline std::list<Region> buffers;  // tensors and allocations: they last until Python's call ends
inline std::list<Region> freed_buffers;  // the latest, whose addresses are kept out of use
inline std::list<Region> variables;  // __device__, __constant__, and __shared__ outside functions

Region* find_device_region(Address address, size_t bytes);
Region* find_variable(const void* address);
Region& require_region(Place place, Address address, size_t bytes, Access access);
Region& require_device_range(const void* pointer, size_t bytes, const char* action, Address code);
Region* require_host_may_access(Address address, size_t bytes, Access access, Address code);
void begin_launch_memory();

// ---- Events (memory.cpp) ----

inline MemoryEvent locate(Thread& thread, Address address, size_t bytes, Access access,
                          Address code, Scope scope = Scope::kSystem);
inline void observe(const MemoryEvent& event);
inline void check_alignment(Thread& thread, Address address, size_t alignment, const char* what,
                            Address code);
// All three of the above, for an instruction that the runtime carries out itself. Unless an
// alignment is given, it is the access's size.
Region& check_access(Thread& thread, Address address, size_t bytes, Access access, Address code,
                     size_t alignment = 0);
// The same for the global side of a bulk copy, which is no request of a warp.
void check_bulk_access(Span span, Access access, Address code);
void require_shared(const Region& region, Place place, const char* instruction);
void check_host_access(Address address, size_t bytes, Access access, Address code);
// What host code or a copy does to a region whose bounds are already checked.
void observe_from_host(Region& region, Address address, size_t bytes, Access access, Address code);
void forget_recent_regions();
void forget_sites();

// ---- Races (races.cpp, conflicts.cpp) ----

void check_race(const MemoryEvent& event);
void excuse_guess(const MemoryEvent& atomic);
void land_async_write(Thread& thread, Span bytes, Access access, Address code);
void judge_conflict(const MemoryEvent& event, Stamp earlier);
bool excuse_if_same_value(const MemoryEvent& event, Stamp earlier);
void compare_second_stores();
inline bool has_values_to_compare;
inline void compare_stored_values() {
  if (has_values_to_compare) compare_second_stores();
}
void note_unwritten_read(const MemoryEvent& event);
void report_unwritten_read();
void report_suspects();
void forget_conflicts();

// ---- Atomics, volatile accesses and fences (atomics.cpp, locks.cpp) ----

void check_volatile_access(Address address, size_t bytes, Access access, Address code);
bool host_has_mail();
void forget_mailboxes();
void follow_locks(const MemoryEvent& event, uint64_t old, uint64_t value, Knowledge before);
void forget_locks();

// ---- Allocations (allocations.cpp) ----

constexpr size_t kDeviceBytes = size_t(4) << 30;
constexpr size_t kAllocationGap = 4096;  // on both sides, so that an overrun hits no other buffer

void* allocate_buffer(size_t bytes, Space space, const char* name, Address code);
void* allocate_in_kernel(size_t bytes, Address code);
void free_buffer(void* pointer, const char* action, Address code);
void check_host_free(const void* pointer, Address code);
void release_buffers();

// ---- Sampled launches (sampling.cpp) ----

std::vector<uint64_t> sample_clusters();
void spend_accesses(int64_t count);
void spend_sample(const MemoryEvent& event);
void tally_lanes();
void list_reaches();
bool is_lazy(const Region& region);
void* map_lazily(size_t bytes);
void unmap_lazily(void* start, size_t bytes);
void drop_lazy_pages();

// While launches are sampled, it puts the device's variables back as they were.
struct SavedVariables {
  SavedVariables();
  ~SavedVariables();
  std::vector<std::pair<char*, std::vector<char>>> values;
};

// ---- Counts (counts.cpp) ----

void record_access(const MemoryEvent& event);
void count_recorded_requests();

}  // namespace cuda_emulator
