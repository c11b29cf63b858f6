// Compares each access with the earlier ones that shadow memory remembers.
//
// Two accesses conflict if one writes and neither happens before the other. That depends on the
// program's barriers, fences and waits, not on which thread chanced to run first.
#include "shadow.h"
#include "threads.h"

namespace cuda_emulator {
namespace {

// Everything that is older is ordered. That settles nearly every comparison.
template <bool kShared>
EMULATOR_INLINE Time horizon() {
  return kShared ? block->synced : viewpoint.horizon;
}

// `tolerated` is how far apart the two may lie without any order.
template <bool kShared>
EMULATOR_INLINE bool conflicts(Stamp earlier, const Thread& thread, Distance tolerated = kOrdered) {
  return earlier.time() >= horizon<kShared>() && distance<kShared>(earlier, thread) > tolerated &&
         !is_acquired(earlier, thread);
}

// Of the two earlier stamps, keeps the one that a later access is less likely to be ordered after.
template <bool kShared>
EMULATOR_INLINE void remember(Stamp* pair, Stamp stamp, const Thread& thread) {
  Stamp &last = pair[0], &farthest = pair[1];
  if (last.time() >= horizon<kShared>()) {
    const Distance far = distance<kShared>(last, thread);
    if (far != kOrdered && far >= distance<kShared>(farthest, thread)) farthest = last;
  }
  last = stamp;
}

// An atomic has seen all the earlier ones on its word. So the block that drew a counter's last
// ticket may reset it, and after a message may read it. Any other plain read of a running sum is a
// race, even where its block has chanced to come last.
bool drew_last_ticket(const MemoryEvent& event, Plane own, Stamp last, Stamp earlier) {
  const bool has_message = event.thread.messages.acquired || block->messages.acquired;
  return (own == kWrites || (own == kReads && has_message)) &&
         distance<false>(last, event.thread) == kOrdered &&
         distance<false>(earlier, event.thread) == kOtherBlock;
}

// Compares with the reads and the atomics of other threads.
template <bool kShared>
NOINLINE void check_crowds(const MemoryEvent& event, const Page& page, size_t cell, Plane own) {
  for (Plane plane : {kReads, kAtomics, kBlockAtomics}) {
    if (!page.planes[plane] || (plane == own && own != kBlockAtomics)) continue;
    // Two atomics exclude each other as far as the narrower scope reaches.
    const Distance tolerated = plane >= kAtomics && own >= kAtomics ? kOtherWarp : kOrdered;
    const Stamp last = page.stamps(plane, cell)[0], farthest = page.stamps(plane, cell)[1];
    if (conflicts<kShared>(last, event.thread, tolerated)) judge_conflict(event, last);
    if (!conflicts<kShared>(farthest, event.thread, tolerated)) continue;
    if (!kShared && plane == kAtomics && drew_last_ticket(event, own, last, farthest)) continue;
    judge_conflict(event, farthest);
  }
}

template <bool kShared>
EMULATOR_INLINE Plane plane_of(const MemoryEvent& event) {
  if (!is_atomic(event.access)) return is_read(event.access) ? kReads : kWrites;
  return !kShared && sites[event.site].scope == Scope::kBlock ? kBlockAtomics : kAtomics;
}

// The event lies within one page. Only rare paths get a copy of it, so it can stay in registers.
template <bool kShared>
EMULATOR_INLINE void check_page(const MemoryEvent& event) {
  const Thread& thread = event.thread;
  const Plane own = plane_of<kShared>(event);
  const Page& page = event.region.shadow->page_for(event.address, event.bytes, own);
  const Stamp stamp(event.access == Access::kAsyncWrite ? kNever : now, thread.id, event.site);
  const bool has_crowds =
      page.planes[kAtomics] || page.planes[kBlockAtomics] || (own != kReads && page.planes[kReads]);
  // Whatever the host has done happens before the work that it starts later: it needs no stamp.
  const bool is_kept = kShared || !is_hosts_turn();
  bool is_written = false;
  size_t cell = page.cell_of(event.address);
  for (const size_t end = cell + (event.bytes >> page.grain); cell < end; ++cell) {
    if (has_crowds) {
      check_crowds<kShared>(MemoryEvent(event), page, cell, own);
      is_written |= page.planes[kAtomics] && page.stamps(kAtomics, cell)->time() >= block->began;
    }
    if (page.planes[kWrites]) {
      const Stamp write = *page.stamps(kWrites, cell);
      is_written |= write.time() >= block->began;
      if (conflicts<kShared>(write, thread)) {
        if (own == kWrites && excuse_if_same_value(MemoryEvent(event), write)) continue;
        judge_conflict(MemoryEvent(event), write);
      }
    }
    if (is_kept && own == kWrites) *page.stamps(own, cell) = stamp;
    if (is_kept && own != kWrites) remember<kShared>(page.stamps(own, cell), stamp, thread);
  }
  // A struct's padding is never written, so one written byte excuses the rest. They hold NaNs.
  if (kShared && !is_written && own != kWrites && event.access != Access::kExchange) {
    note_unwritten_read(MemoryEvent(event));
  }
  if (!kShared && own == kWrites) ++progress;
}

NOINLINE void check_pages(MemoryEvent part) {
  for (const Address end = part.address + part.bytes; part.address < end;
       part.address += part.bytes) {
    part.bytes = std::min(end - part.address, kPageBytes - part.address % kPageBytes);
    part.region.space == Space::kShared ? check_page<true>(part) : check_page<false>(part);
  }
}

}  // namespace

EMULATOR_INLINE void check_race(const MemoryEvent& event) {
  if (event.address % kPageBytes + event.bytes > kPageBytes) return check_pages(event);
  event.region.space == Space::kShared ? check_page<true>(event) : check_page<false>(event);
}

// A read that the thread's own compare-and-swap follows is only a guess, which the atomic tests.
void excuse_guess(const MemoryEvent& atomic) {
  const Page& page = atomic.region.shadow->page_for(atomic.address, atomic.bytes, kAtomics);
  if (!page.planes[kReads]) return;
  const Stamp read = *page.stamps(kReads, page.cell_of(atomic.address));
  if (read.time() == now && read.thread() == atomic.thread.id) sites[read.site()].signals = true;
}

// From here on, it is an ordinary write by the thread that waited for it.
void land_async_write(const MemoryEvent& event) {
  const Page& page = event.region.shadow->page_for(event.address, event.bytes, kWrites);
  std::fill_n(page.stamps(kWrites, page.cell_of(event.address)), event.bytes >> page.grain,
              Stamp(now, event.thread.id, event.site));
}

}  // namespace cuda_emulator
