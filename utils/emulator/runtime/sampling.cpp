// A sampled launch runs a few blocks of a full-size grid, over memory that is mostly not there.
//
// That is enough to meet the card's limits, and the offsets of the farthest blocks. The values mean
// nothing, since the other blocks never run, so neither do races, unwritten reads and waits.
#include <sys/mman.h>

#include <set>
#include <unordered_set>

#include "threads.h"
#include "trace.h"

namespace cuda_emulator {
namespace {

// Before a lazy buffer lies as much unused address space as a negative 32-bit index can reach with
// 16-byte elements. So such an index lands in no other buffer. samples.py does the same.
constexpr size_t kLazyGap = size_t(16) << 31;
constexpr size_t kSystemPageBytes = 4096;
constexpr size_t kMostSavedBytes = 1 << 20;  // a larger variable is scratch space

// The grid's last block reaches the farthest, so it is given longer than the others.
constexpr int64_t kSharesOfOtherBlocks = 8;

// To touch a fresh page takes as long as a hundred accesses, so pages have an allowance too. A
// launch's first block may use it up, which lets one thread reach the end of a grid-stride loop.
constexpr int64_t kAccessesPerPage = 8;
constexpr int64_t kPagesOfEveryBlock = 1024;
constexpr int64_t kPagesBetweenDrops = 4096;

// A launcher may launch once for each of thousands of heads. Of the later launches, most meet the
// card's limits and run no block, and the others get a smaller allowance.
constexpr uint64_t kLaunchesInFull = 16, kLaunchStep = 1021;
constexpr uint64_t kLongLaunches = 4;
constexpr int64_t kSharesOfLaterLaunches = 16;

constexpr size_t kLargeBytes = size_t(1) << 31;  // a smaller buffer's reach is not reported

std::unordered_set<Address> touched_pages;  // since the last drop
Address last_page;
int64_t launch_pages;

void* map_zeros(void* where, size_t bytes, int protection) {
  const int flags = MAP_PRIVATE | MAP_ANON | MAP_NORESERVE | (where ? MAP_FIXED : 0);
  void* start = mmap(where, bytes, protection, flags, -1, 0);
#ifdef MADV_NOHUGEPAGE
  if (start != MAP_FAILED) madvise(start, bytes, MADV_NOHUGEPAGE);
#endif
  return start == MAP_FAILED ? nullptr : start;
}

bool is_last(uint3 index) {
  const dim3 cluster = launched->cluster;
  return index.x >= gridDim.x - cluster.x && index.y >= gridDim.y - cluster.y &&
         index.z >= gridDim.z - cluster.z;
}

void drop_pages(Span span) {
  map_zeros(reinterpret_cast<void*>(span.start), span.bytes, PROT_READ | PROT_WRITE);
}

}  // namespace

// The grid's corners, the last cluster first, and then some from between them.
std::vector<uint64_t> sample_clusters() {
  const dim3 shape = launched->clusters();
  const uint64_t x = shape.x, y = shape.y, z = shape.z, total = x * y * z;
  const size_t wanted = std::min<uint64_t>(total, settings.sampling.blocks);
  launch_pages = 0;
  std::vector<uint64_t> sample;
  summary.is_cut_short = launches_in_call > kLaunchesInFull && launches_in_call % kLaunchStep != 0;
  if (summary.is_cut_short) return sample;
  std::set<uint64_t> taken;
  const auto take = [&](uint64_t number) {
    if (sample.size() < wanted && taken.insert(number).second) sample.push_back(number);
  };
  for (int corner : {7, 0, 1, 2, 4, 3, 5, 6}) {
    take((corner & 1 ? x - 1 : 0) + (corner & 2 ? x * (y - 1) : 0) +
         (corner & 4 ? x * y * (z - 1) : 0));
  }
  while (sample.size() < wanted) take(random_below(total));
  return sample;
}

void spend_accesses(int64_t count) {
  if (is_traced()) return spend_work(count);
  const int64_t share = (is_last(block->index) ? 1 : kSharesOfOtherBlocks) *
                        (launches_in_call > kLongLaunches ? kSharesOfLaterLaunches : 1);
  if ((block->accesses += count) * share > settings.sampling.accesses) abandon_block();
}

NOINLINE void spend_sample(const MemoryEvent& event) {
  spend_accesses(1);
  if (event.region.space == Space::kShared) return;
  if (event.region.space != Space::kConstant) {
    (is_read(event.access) ? block->loaded_bytes : block->stored_bytes) += event.bytes;
    summary.loaded_bytes = std::max(summary.loaded_bytes, block->loaded_bytes);
    summary.stored_bytes = std::max(summary.stored_bytes, block->stored_bytes);
    size_t& farthest = is_read(event.access) ? event.region.read_to : event.region.written_to;
    farthest = std::max(farthest, event.address + event.bytes - event.region.start);
  }
  const Address page = event.address / kSystemPageBytes;
  if (std::exchange(last_page, page) == page || !touched_pages.insert(page).second) return;
  if (touched_pages.size() == kPagesBetweenDrops) drop_lazy_pages();
  const bool is_spent = ++launch_pages > settings.sampling.accesses / kAccessesPerPage;
  if (++block->pages > kPagesOfEveryBlock && is_spent) abandon_block();
}

void tally_lanes() {
  for (const Warp& warp : block->warps) {
    const Thread* end = std::min(warp.threads + kWarpSize, &block->threads.back() + 1);
    int64_t most = 0;
    for (const Thread* thread = warp.threads; thread < end; ++thread) {
      summary.accesses += thread->accesses;
      most = std::max(most, thread->accesses);
    }
    summary.busiest_lanes_accesses += most;
    summary.most_by_a_thread = std::max(summary.most_by_a_thread, most);
  }
}

void list_reaches() {
  static std::vector<Reach> reaches;
  reaches.clear();
  for (Region& buffer : buffers) {
    for (const bool is_read : {true, false}) {
      const size_t farthest = std::exchange(is_read ? buffer.read_to : buffer.written_to, 0);
      if (farthest == 0 || buffer.bytes < kLargeBytes) continue;
      reaches.push_back({buffer.name, buffer.start, buffer.bytes, farthest, is_read});
    }
  }
  summary.reaches = reaches.data();
  summary.reach_count = reaches.size();
}

// A sample would leave a `__device__` counter half counted, which the next launch relies on.
SavedVariables::SavedVariables() {
  if (!is_sampled()) return;
  for (const Region& variable : variables) {
    if (variable.space == Space::kShared || variable.bytes > kMostSavedBytes) continue;
    char* start = reinterpret_cast<char*>(variable.start);
    values.emplace_back(start, std::vector<char>(start, start + variable.bytes));
  }
}

SavedVariables::~SavedVariables() {
  for (auto& [start, bytes] : values) {
    // A constant may lie in memory that cannot be written.
    if (memcmp(start, bytes.data(), bytes.size()) != 0) memcpy(start, bytes.data(), bytes.size());
  }
}

bool is_lazy(const Region& region) {
  if (region.has_values) return false;
  const Span* lazy = settings.sampling.lazy;
  return region.is_lazy || std::any_of(lazy, lazy + settings.sampling.lazy_count, [&](Span span) {
           return region.start - span.start < span.bytes;
         });
}

// Null if there is no room.
void* map_lazily(size_t bytes) {
  char* gap = static_cast<char*>(map_zeros(nullptr, kLazyGap + bytes + kAllocationGap, PROT_NONE));
  return gap ? map_zeros(gap + kLazyGap, bytes, PROT_READ | PROT_WRITE) : nullptr;
}

void unmap_lazily(void* start, size_t bytes) {
  munmap(static_cast<char*>(start) - kLazyGap, kLazyGap + bytes + kAllocationGap);
}

// Gives back the memory that writes have claimed. It then reads as zeros again.
void drop_lazy_pages() {
  touched_pages.clear();
  std::for_each(settings.sampling.lazy, settings.sampling.lazy + settings.sampling.lazy_count,
                drop_pages);
  for (const Region& buffer : buffers) {
    if (buffer.is_lazy && !buffer.has_values) drop_pages({buffer.start, buffer.bytes});
  }
}

}  // namespace cuda_emulator
