// Keeps a lock from hiding a race outside it.
//
// Who takes a lock first is luck. If a thread reads nothing under it that earlier holders wrote,
// and writes nothing that they read, it might as well have come before them. So it gives back what
// it acquired with the lock, and an access after the unlock is judged as in that other order.
//
// A lock is a word that a thread swaps, and then itself sets back.
#include <set>

#include "threads.h"

namespace cuda_emulator {
namespace {

std::set<Address> free_locks;  // their latest change was an unlock

}  // namespace

// After an atomic or a volatile store has changed a word from `old`. The thread knew `before` then.
void follow_locks(const MemoryEvent& event, uint64_t old, uint64_t value, Knowledge before) {
  HeldLock& lock = event.thread.lock;
  Knowledge& acquired = event.thread.messages.acquired;
  const bool was_free = !free_locks.empty() && free_locks.erase(event.address);
  if (lock.word == event.address && (value == lock.free_value || !is_atomic(event.access))) {
    if (!lock.order_matters && before == lock.after) acquired = lock.before;
    lock.word = 0;
    if (event.thread.messages.fenced[0]) free_locks.insert(event.address);
  } else if (event.access == Access::kExchange || event.access == Access::kCompare) {
    lock = {event.address, old, before, acquired, !was_free};
  }
}

void forget_locks() { free_locks.clear(); }

}  // namespace cuda_emulator
