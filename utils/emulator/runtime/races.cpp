// Finds races in shared memory, and reads of what nothing wrote.
//
// A clock ticks at every barrier, and each word remembers its last write, reads and atomics.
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
  if (earlier.time() < block_synced || earlier.thread() == int(thread.id)) return true;
  if (earlier.warp() != thread.warp()) return false;
  const WarpClock& clock = warp_clocks[thread.warp()];
  return earlier.time() < clock.all ||
         earlier.time() < clock.pair[thread.lane()][earlier.thread() % kWarpSize];
}

inline bool is_in_flight(const Stamp& write) {
  return write.access() == Access::kAsyncWrite && write.time() >= block_began;
}

[[noreturn]] void report_race(const Region& region, Address address, Stamp later, Stamp earlier) {
  constexpr const char* kDoes[] = {"reads", "writes", "starts a cp.async to", "updates", "sets"};
  constexpr const char* kDid[] = {"read", "wrote", "is still filling", "updated", "set"};
  const char* lack = is_in_flight(earlier) ? "its cp.async has not been committed and waited for"
                     : later.warp() == earlier.warp()
                         ? "no __syncthreads() or __syncwarp() lies between the two"
                         : "no __syncthreads() lies between the two";
  unwritten_read.region = nullptr;
  fail("race", {&threads[later.thread()], later.code, earlier.code},
       "this thread %s byte %zu of %s, which thread %s %s, and %s", kDoes[int(later.access())],
       size_t(address - region.start), region.name,
       Coordinates(threads[earlier.thread()].index).text, kDid[int(earlier.access())], lack);
}

// Gives each History to fewer bytes, so that neighbouring narrow writes are not taken for a race.
void refine(Region& region, int grain) {
  std::vector<History> finer(region.histories.size() << (region.grain - grain));
  for (size_t i = 0; i < finer.size(); ++i)
    finer[i] = region.histories[i >> (region.grain - grain)];
  region.histories.swap(finer);
  region.grain = grain;
}

// Of two earlier members, keeps the one that a later access is less likely to be ordered after.
inline void join(Crowd& crowd, const Thread& thread, Stamp stamp) {
  const Stamp &last = crowd.last, &other = crowd.other;
  if (last.time() >= block_synced) {
    const bool other_is_foreign = other.time() >= block_synced && other.warp() != thread.warp();
    if (last.warp() != thread.warp() || (!other_is_foreign && !is_ordered(last, thread))) {
      crowd.other = last;
    }
  }
  crowd.last = stamp;
}

// A member that this thread is not ordered after, or null.
inline const Stamp* unordered_member(const Crowd& crowd, const Thread& thread) {
  if (crowd.last.time() < block_synced) return nullptr;
  if (!is_ordered(crowd.last, thread)) return &crowd.last;
  return is_ordered(crowd.other, thread) ? nullptr : &crowd.other;
}

inline History* first_history(Region& region, Address address, size_t bytes) {
  const size_t offset = address - region.start;
  if ((offset | bytes) & ((1 << region.grain) - 1)) refine(region, __builtin_ctzll(offset | bytes));
  return &region.histories[offset >> region.grain];
}

// Reads race with writes and atomics, and atomics with writes and reads.
template <Crowd History::* kOwn, Crowd History::* kRivals>
__attribute__((always_inline)) inline void check_read(const Thread& thread, Region& region,
                                                      Address address, size_t bytes, Stamp stamp) {
  History* history = first_history(region, address, bytes);
  bool written = false;
  for (const History* end = history + (bytes >> region.grain); history < end; ++history) {
    const Stamp& write = history->write;
    const Stamp* rival = is_in_flight(write) || !is_ordered(write, thread)
                             ? &write
                             : unordered_member(history->*kRivals, thread);
    if (rival) report_race(region, address, stamp, *rival);
    written |= write.time() >= block_began || history->atomics.last.time() >= block_began;
    join(history->*kOwn, thread, stamp);
  }
  // A struct's padding is never written, so one written byte excuses the rest. They hold NaNs.
  if (!written && !unwritten_read.region && stamp.access() != Access::kExchange) {
    unwritten_read = {&region, address, bytes, stamp};
  }
}

void check_atomic(const Thread& thread, Region& region, Address address, size_t bytes,
                  Stamp stamp) {
  settle_twin_write();
  check_read<&History::atomics, &History::reads>(thread, region, address, bytes, stamp);
}

void check_write(const Thread& thread, Region& region, Address address, size_t bytes, Stamp stamp) {
  settle_twin_write();
  History* history = first_history(region, address, bytes);
  for (const History* end = history + (bytes >> region.grain); history < end; ++history) {
    for (const Crowd* crowd : {&history->reads, &history->atomics}) {
      const Stamp* rival = unordered_member(*crowd, thread);
      if (rival) report_race(region, address, stamp, *rival);
    }
    const Stamp& write = history->write;
    if (is_in_flight(write)) report_race(region, address, stamp, write);
    if (is_ordered(write, thread)) {
      history->write = stamp;
    } else if (stamp.code == write.code && stamp.access() == Access::kWrite &&
               bytes <= sizeof(twin_write.value)) {
      twin_write = {{&region, address, bytes, stamp}, write, {}};  // the first stays on record
      memcpy(twin_write.value, reinterpret_cast<void*>(address), bytes);
    } else {
      report_race(region, address, stamp, write);
    }
  }
}

}  // namespace

__attribute__((always_inline)) inline void check_race(Thread& thread, Region& region,
                                                      Address address, size_t bytes, Access access,
                                                      Address code) {
  const Stamp stamp(now, access, thread.id, code);
  if (access == Access::kRead) {
    check_read<&History::reads, &History::atomics>(thread, region, address, bytes, stamp);
  } else {
    (is_atomic(access) ? check_atomic : check_write)(thread, region, address, bytes, stamp);
  }
}

inline void settle_twin_write() {
  const SharedAccess& second = twin_write.second;
  if (!second.region) return;
  if (memcmp(twin_write.value, reinterpret_cast<void*>(second.address), second.bytes) != 0) {
    report_race(*second.region, second.address, second.stamp, twin_write.first);
  }
  twin_write.second.region = nullptr;
}

void report_unwritten_read() {
  if (!unwritten_read.region) return;
  const SharedAccess read = unwritten_read;
  unwritten_read.region = nullptr;
  fail("uninitialized", {&threads[read.stamp.thread()], read.stamp.code},
       "this thread reads byte %zu of %s, which nothing in this block has written",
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
    History* history = first_history(region, copy->to, copy->bytes);
    for (size_t i = 0; i < copy->bytes >> region.grain; ++i) {
      history[i].write = Stamp(now, Access::kWrite, thread.id, copy->code);
    }
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

}  // namespace cuda_emulator
