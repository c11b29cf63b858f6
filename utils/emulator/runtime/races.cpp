// Finds races in shared memory, and reads of what nothing wrote.
//
// A clock ticks at every barrier, and each word remembers its last write and two of its readers.
// Two accesses race if one writes and no barrier that both threads took part in lies between them.
// That depends on the barriers alone, not on which thread happened to run first.
#include "runtime.h"

namespace cuda_emulator {
namespace {

uint64_t now = 1;
uint64_t block_began, block_synced;

// When each lane last synchronised with all of its warp, and with each other lane.
struct WarpClock {
  uint64_t all;
  uint64_t pair[kWarpSize][kWarpSize];
} warp_clocks[kMostThreads / kWarpSize];

// A read of unwritten memory is held back until the next barrier. If a write arrives first, the
// true fault is the race between the two.
struct SharedAccess {
  const Region* region;  // null if there is none
  Address address;
  size_t bytes;
  Stamp stamp;
} unwritten_read;

// Many threads may store one value with one instruction, as in `if (hit) found = true`. Hooks run
// before the store, so the two values are compared a little later.
struct TwinWrite {
  SharedAccess second;
  Stamp first;
  char value[16];
} twin_write;

inline bool is_ordered(const Stamp& earlier, const Thread& thread) {
  if (earlier.time < block_synced || earlier.thread == thread.id) return true;
  if (earlier.thread / kWarpSize != thread.warp()) return false;
  const WarpClock& clock = warp_clocks[thread.warp()];
  return earlier.time < std::max(clock.all, clock.pair[thread.lane()][earlier.thread % kWarpSize]);
}

[[noreturn]] void report_race(const SharedAccess& access, Stamp earlier) {
  constexpr const char* kDoes[] = {"reads", "writes", "updates", "starts a cp.async to"};
  constexpr const char* kDid[] = {"read", "wrote", "updated atomically", "is still filling"};
  const Thread &thread = threads[access.stamp.thread], &other = threads[earlier.thread];
  unwritten_read.region = nullptr;
  fail("race", {&thread, access.stamp.code, earlier.code},
       "this thread %s byte %zu of the shared `%s`, which thread %s %s%s",
       kDoes[access.stamp.access], size_t(access.address - access.region->start),
       access.region->name, Coordinates(other.index).text, kDid[earlier.access],
       Access(earlier.access) == Access::kAsyncWrite
           ? " with cp.async: no cp_async_wait() of that thread has covered the copy"
       : thread.warp() == other.warp() ? ", with no __syncthreads() or __syncwarp() in between"
                                       : ", with no __syncthreads() in between");
}

inline bool is_in_flight(const Stamp& write) {
  return Access(write.access) == Access::kAsyncWrite && write.time >= block_began;
}

// Gives each History to fewer bytes, so that neighbouring narrow writes are not taken for a race.
void refine(Region& region, int grain) {
  std::vector<History> finer(region.histories.size() << (region.grain - grain));
  for (size_t i = 0; i < finer.size(); ++i)
    finer[i] = region.histories[i >> (region.grain - grain)];
  region.histories.swap(finer);
  region.grain = grain;
}

inline void check_read(const Thread& thread, History* first, History* last,
                       const SharedAccess& access) {
  bool written = false;
  for (History* history = first; history <= last; ++history) {
    const Stamp& write = history->write;
    if (is_in_flight(write) || !is_ordered(write, thread)) report_race(access, write);
    written |= write.time >= block_began;
    // Of the earlier readers, keep one that a later write is least likely to be ordered after.
    if (!is_ordered(history->read, thread)) {
      const Stamp& other = history->other_read;
      if (history->read.thread / kWarpSize != thread.warp() || other.time < block_synced ||
          other.thread / kWarpSize == thread.warp()) {
        history->other_read = history->read;
      }
    }
    history->read = access.stamp;
  }
  // A struct's padding is never written, so one written byte excuses the rest. They hold NaNs.
  if (!written && !unwritten_read.region) unwritten_read = access;
}

void check_write(const Thread& thread, History* first, History* last, const SharedAccess& access) {
  const Access kind = Access(access.stamp.access);
  settle_twin_write();
  for (History* history = first; history <= last; ++history) {
    const Stamp& write = history->write;
    if (!is_ordered(history->read, thread)) report_race(access, history->read);
    if (!is_ordered(history->other_read, thread)) report_race(access, history->other_read);
    if (is_in_flight(write)) report_race(access, write);
    if (kind == Access::kAtomic && write.time < block_began && !unwritten_read.region) {
      unwritten_read = access;
    }
    if (!is_ordered(write, thread)) {
      if (Access(write.access) != kind) report_race(access, write);
      if (kind == Access::kWrite) {
        if (access.bytes > sizeof(twin_write.value)) report_race(access, write);
        twin_write = {access, write, {}};
        memcpy(twin_write.value, reinterpret_cast<void*>(access.address), access.bytes);
      }
      continue;  // the first writer stays on record, so that later readers are checked against it
    }
    history->write = access.stamp;
  }
}

}  // namespace

inline void check_race(Thread& thread, Region& region, Address address, size_t bytes, Access kind,
                       Address code) {
  const size_t offset = address - region.start;
  if ((offset | bytes) & ((1 << region.grain) - 1)) refine(region, __builtin_ctzll(offset | bytes));
  History* first = &region.histories[offset >> region.grain];
  History* last = &region.histories[(offset + bytes - 1) >> region.grain];
  const SharedAccess access{
      &region, address, bytes, {now, uint64_t(kind), uint64_t(thread.id), code}};
  if (kind == Access::kRead) {
    check_read(thread, first, last, access);
  } else {
    check_write(thread, first, last, access);
  }
}

inline void settle_twin_write() {
  if (!twin_write.second.region) return;
  const SharedAccess second = twin_write.second;
  twin_write.second.region = nullptr;
  if (second.stamp.code != twin_write.first.code ||
      memcmp(twin_write.value, reinterpret_cast<void*>(second.address), second.bytes) != 0) {
    report_race(second, twin_write.first);
  }
}

void report_unwritten_read() {
  if (!unwritten_read.region) return;
  const SharedAccess read = unwritten_read;
  unwritten_read.region = nullptr;
  fail("uninitialized", {&threads[read.stamp.thread], read.stamp.code},
       "this thread reads byte %zu of the shared `%s`, which nothing in this block has written",
       size_t(read.address - read.region->start), read.region->name);
}

void order_new_block() {
  twin_write.second.region = unwritten_read.region = nullptr;
  block_began = block_synced = ++now;
}

void order_block() {
  settle_twin_write();
  report_unwritten_read();
  block_synced = ++now;
}

void order_lanes(Warp& warp, Lanes lanes) {
  WarpClock& clock = warp_clocks[&warp - warps];
  ++now;
  if (lanes == warp.present) {
    clock.all = now;
    return;
  }
  // Each of these lanes now comes after the others, and after all that any of them came after.
  uint64_t known[kWarpSize] = {};
  for_each_lane(lanes, [&](int lane) {
    for (int other = 0; other < kWarpSize; ++other) {
      known[other] = lanes >> other & 1 ? now : std::max(known[other], clock.pair[lane][other]);
    }
  });
  for_each_lane(lanes, [&](int lane) { std::copy_n(known, kWarpSize, clock.pair[lane]); });
}

// ---- cp.async. The bytes move at once, but to touch them before the wait is a race. ----

void start_async_copy(void* shared, const void* global, size_t bytes, size_t source_bytes) {
  require_capability(80, "cp.async", CALLER);
  Thread& thread = *running;
  const Address to = Address(shared);
  if (source_bytes > 0) check_access(thread, Address(global), source_bytes, Access::kRead, CALLER);
  check_access(thread, to, bytes, Access::kAsyncWrite, CALLER);
  require_shared(thread, to, "cp.async", CALLER);
  memset(shared, 0, bytes);
  if (source_bytes > 0) memcpy(shared, global, source_bytes);
  thread.copies.push_back({to, bytes, CALLER, thread.copy_groups});
}

void commit_async_copies() { ++running->copy_groups; }

void wait_async_copies(int pending_groups) {
  Thread& thread = *running;
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group < thread.copy_groups - pending_groups; ++copy) {
    Region& region = *find_device_region(copy->to, copy->bytes);
    History* history = &region.histories[(copy->to - region.start) >> region.grain];
    for (size_t i = 0; i < copy->bytes >> region.grain; ++i) {
      history[i].write = {now, uint64_t(Access::kWrite), uint64_t(thread.id), copy->code};
    }
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

}  // namespace cuda_emulator
