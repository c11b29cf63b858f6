// Knows what memory the device has, and checks that each access lies within one piece of it.
#include <dlfcn.h>
#include <unistd.h>

#include "runtime.h"

namespace cuda_emulator {

Shared<char[kMostSharedBytes]> dynamic_shared;

namespace {

std::list<Region> variables;  // __device__ and __constant__, and __shared__ outside functions
std::list<Region> launch_constants;  // the arguments, and the pages of literals read so far
std::vector<Region*> block_shared;   // what this block has declared
Region dynamic_region{Address(dynamic_shared.value), 0, Space::kShared,
                      "the dynamic shared memory"};
uint64_t block_number;

// The region that each instruction used last, which is nearly always the one that it uses next.
constexpr size_t kRecentSlots = 1024;
Region* recent[kRecentSlots];
Region nowhere{};

const char* verb(Access access) { return access == Access::kRead ? "reads" : "writes"; }

template <typename Visit>
void for_each_region(Visit visit) {
  for (Region* region : block_shared) visit(*region);
  for (Region& region : buffers) visit(region);
  for (Region& region : variables) visit(region);
}

// Whether a library keeps constants at this address. The system refuses to read from an unmapped
// page and to write to a read-only one, so passing a byte through a pipe asks without crashing.
bool is_literal(Address address) {
  void* byte = reinterpret_cast<void*>(address);
  Dl_info library;
  int ends[2];
  if (!dladdr(byte, &library) || pipe(ends) != 0) return false;
  const bool read_only = write(ends[1], byte, 1) == 1 && read(ends[0], byte, 1) != 1;
  close(ends[0]);
  close(ends[1]);
  return read_only;
}

[[noreturn]] void report_out_of_bounds(Place place, Address address, size_t bytes,
                                       const char* action) {
  for (const Region& freed : freed_buffers) {
    if (!freed.holds(address, 1)) continue;
    place.other_code = freed.freed_at;
    fail("out-of-bounds", place, "%s %s, after it was freed", action, freed.name);
  }
  const Region* nearest = nullptr;
  size_t distance = 1 << 16;
  for_each_region([&](const Region& region) {
    const Address end = region.start + region.bytes;
    const size_t gap =
        address < region.start ? region.start - address : std::max(address, end) - end;
    if (gap < distance) nearest = &region, distance = gap;
  });
  if (!nearest) {
    fail("out-of-bounds", place,
         "%s %zu bytes at %#zx, far from any device memory. Is the index wild, or the pointer "
         "null, freed or the host's?",
         action, bytes, size_t(address));
  }
  place.other_code = nearest->allocated_at;
  // The linker puts the host's variables right beside the device's.
  const bool may_be_hosts = nearest->space != Space::kShared && !nearest->holds(address, 1) &&
                            find_variable(reinterpret_cast<void*>(nearest->start));
  fail("out-of-bounds", place, "%s %zu bytes at offset %td of %s, which has %zu bytes%s", action,
       bytes, ptrdiff_t(address - nearest->start), nearest->name, nearest->bytes,
       may_be_hosts ? ". Or is this a host variable, which lacks __device__?" : "");
}

__attribute__((noinline)) Region* find_region(Thread& thread, Address address, size_t bytes,
                                              Access access, Address code) {
  if (Region* region = find_device_region(address, bytes)) return region;
  for (Region& region : launch_constants) {
    if (region.holds(address, bytes)) return &region;
  }
  if (is_literal(address) && is_literal(address + bytes - 1)) {
    constexpr Address kPage = 4096;
    const Address start = address & -kPage, end = (address + bytes + kPage - 1) & -kPage;
    return &launch_constants.emplace_back(
        Region{start, end - start, Space::kConstant, "a literal"});
  }
  report_out_of_bounds({&thread, code}, address, bytes,
                       access == Access::kRead ? "this thread reads" : "this thread writes");
}

void add_to_block(Region& region) {
  region.declared_at = block_number;
  region.histories.resize(std::max(region.histories.size(), (region.bytes >> region.grain) + 1));
  memset(reinterpret_cast<void*>(region.start), 0xff, region.bytes);  // NaN, in every format
  block_shared.push_back(&region);
  block_shared_bytes += region.bytes;
}

}  // namespace

__attribute__((noinline)) void check_host_access(Address address, size_t bytes, Access access,
                                                 Address code) {
  for_each_region([&](const Region& region) {
    const bool overlaps = address < region.start + region.bytes && region.start < address + bytes;
    if (overlaps && region.space != Space::kManaged) {
      fail("host-access", {nullptr, code, region.allocated_at},
           "host code %s %s, which is device memory. Only kernels and cudaMemcpy can reach it",
           verb(access), region.name);
    }
    const size_t padded_offset = address - (region.start - kAllocationGap);
    if (region.allocated_at && padded_offset < region.bytes + 2 * kAllocationGap &&
        !region.holds(address, bytes)) {
      report_out_of_bounds({nullptr, code}, address, bytes,
                           access == Access::kRead ? "host code reads" : "host code writes");
    }
  });
}

__attribute__((always_inline)) inline void check_thread_access(Thread& thread, Address address,
                                                               size_t bytes, Access access,
                                                               Address code) {
  Region*& slot = recent[code % kRecentSlots];
  if (!slot->holds(address, bytes)) slot = find_region(thread, address, bytes, access, code);
  Region& region = *slot;
  if (region.space == Space::kConstant) {
    if (access == Access::kRead) return;
    fail("out-of-bounds", {&thread, code}, "this thread writes %s, which is constant", region.name);
  }
  if (region.space == Space::kShared) check_race(thread, region, address, bytes, access, code);
  if (settings.on_launch) record_access(thread, region.space, address, bytes, access, code);
}

inline void check_alignment(Thread& thread, Address address, size_t alignment, const char* what,
                            Address code) {
  if ((address & (alignment - 1)) == 0) return;
  // A local array has no alignment to keep: on a GPU it would be in registers.
  const Region* region = find_device_region(address, 1);
  if (!region) return;
  fail("misaligned", {&thread, code},
       "%s needs an address that is a multiple of %zu, but byte %zu of %s is %zu past one", what,
       alignment, size_t(address - region->start), region->name, size_t(address % alignment));
}

Region* find_device_region(Address address, size_t bytes) {
  Region* found = nullptr;
  for_each_region([&](Region& region) {
    if (!found && region.holds(address, bytes)) found = &region;
  });
  return found;
}

Region* find_variable(const void* address) {
  for (Region& variable : variables) {
    if (variable.holds(Address(address), 1)) return &variable;
  }
  return nullptr;
}

void forget_recent_regions() { std::fill_n(recent, kRecentSlots, &nowhere); }

// One side of a cudaMemcpy or cudaMemset, which must lie within one piece of device memory.
void require_device_range(const void* pointer, size_t bytes, const char* action, Address code) {
  if (find_device_region(Address(pointer), bytes)) return;
  report_out_of_bounds({nullptr, code}, Address(pointer), bytes, action);
}

void begin_launch_memory(const KernelCall& call, size_t dynamic_bytes) {
  forget_recent_regions();
  launch_constants = {{Address(call.closure), call.closure_bytes, Space::kConstant, "an argument"}};
  for (const uint3* index : {&threadIdx, &blockIdx, &blockDim, &gridDim}) {
    launch_constants.push_back({Address(index), sizeof(uint3), Space::kConstant, "an index"});
  }
  dynamic_region.bytes = dynamic_bytes;
}

void begin_block_memory() {
  ++block_number;
  block_shared.clear();
  block_shared_bytes = 0;
  add_to_block(dynamic_region);
  order_new_block();
}

void end_launch_memory() { block_shared.clear(); }

void check_access(Thread& thread, Address address, size_t bytes, Access access, Address code) {
  check_alignment(thread, address, bytes, "this access", code);
  check_thread_access(thread, address, bytes, access, code);
}

// Call it just after check_access, which has found the region.
void require_shared(Thread& thread, Address address, const char* instruction, Address code) {
  if (recent[code % kRecentSlots]->space == Space::kShared) return;
  fail("out-of-bounds", {&thread, code}, "%s needs an address in shared memory, not %#zx",
       instruction, size_t(address));
}

bool declare_shared(void** slot, const volatile void* start, size_t bytes, const char* name) {
  if (!*slot) *slot = new Region{Address(start), bytes, Space::kShared, name};
  Region& region = *static_cast<Region*>(*slot);
  if (!running) {  // declared outside any function
    region.histories.resize((bytes >> region.grain) + 1);
    variables.push_back(region);
  } else if (region.declared_at != block_number) {
    add_to_block(region);
    const size_t static_bytes = block_shared_bytes - dynamic_region.bytes;
    if (static_bytes > kDefaultSharedBytes) {
      fail("launch", {running, CALLER},
           "with %s, the kernel declares %zu bytes of shared memory. Beyond 48 KiB it must be "
           "dynamic (extern __shared__)",
           name, static_bytes);
    }
    check_shared_total(CALLER);
  }
  return true;
}

bool declare_variable(const volatile void* start, size_t bytes, const char* name, Space space) {
  variables.push_back({Address(start), bytes, space, name});
  return true;
}

uint64_t begin_atomic(const void* pointer, size_t bytes, bool is_exchange) {
  if (!running) fail("invalid-call", {nullptr, CALLER}, "host code calls an atomic function");
  note_poll(Address(pointer));
  check_access(*running, Address(pointer), bytes, is_exchange ? Access::kExchange : Access::kAtomic,
               CALLER);
  ++counts.atomics;
  uint64_t value = 0;
  memcpy(&value, pointer, bytes);
  return value;
}

void end_atomic(void* pointer, size_t bytes, uint64_t value) { memcpy(pointer, &value, bytes); }

}  // namespace cuda_emulator
