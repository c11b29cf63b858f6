// Runs one block's threads. Each is a fiber that runs until it must wait for others; the lowest
// ready lane of the same warp goes next, and then the next warp.
#include "fibers.h"
#include "threads.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace cuda_emulator {
namespace {

void* host_stack_pointer;

inline void switch_to(Thread* next, void** save) {
  if (next == running) return;
  running = next;
  running_stack = next->stack;
  threadIdx = next->index;
  switch_fiber(save, next->stack_pointer);
}

void excuse_finished_threads();

// No thread can run, yet `waiter` is not done. Names one of the threads that it waits for. Returns
// only if the program is to keep going, and that thread has ended.
void report_deadlock(const Thread& waiter) {
  const WarpOperation* operation = waiter.operation;
  const Thread* absent = nullptr;
  int missing = 0;
  for (const Thread& other : block->threads) {
    const Warp& warp = block->warps[other.warp()];
    const Lanes lane = 1u << other.lane();
    if (!(warp.present & lane)) continue;
    if (operation && (other.warp() != waiter.warp() || !(waiter.mask & lane))) continue;
    const bool same = other.operation == operation && (!operation || other.mask == waiter.mask);
    if (same && !(warp.finished & lane)) continue;
    if (missing++ == 0) absent = &other;
  }
  const bool finished = block->warps[absent->warp()].finished >> absent->lane() & 1;
  const auto report = finished ? report_finding : fail;
  report("divergence", {&waiter, waiter.code, finished ? 0 : absent->code},
         "%d of the threads that this %s waits for never reach it. Thread %s %s", missing,
         operation ? operation->name : "__syncthreads()", Coordinates(absent->index).text,
         finished ? "went past it, to the end of the kernel"
                  : "waits elsewhere, or with another mask");
}

void leave_warp(Thread& thread) {
  if (settings.on_launch) count_recorded_requests();
  const int warp_count = block->warps.size();
  for (int step = 1; step <= warp_count; ++step) {
    const Warp& warp = block->warps[(thread.warp() + step) % warp_count];
    if (warp.ready) {
      return switch_to(&warp.threads[__builtin_ctz(warp.ready)], &thread.stack_pointer);
    }
  }
  for (const Warp& warp : block->warps) {
    const Lanes waiting = warp.present & ~warp.finished;
    if (!waiting || !block->sleepers.empty() || !block->suspended.empty()) continue;
    report_deadlock(warp.threads[__builtin_ctz(waiting)]);
    excuse_finished_threads();
    return leave_warp(thread);
  }
  end_turn();
}

// Returns when the running thread has its next turn.
inline void run_next(Thread& thread, const Warp& warp) {
  compare_stored_values();
  if (!warp.ready) return leave_warp(thread);
  switch_to(&warp.threads[__builtin_ctz(warp.ready)], &thread.stack_pointer);
}

bool release_barrier_if_full() {
  Barrier& barrier = block->barrier;
  if (!barrier.first || barrier.votes.yes + barrier.votes.no < barrier.expected) return false;
  if (settings.on_launch) count_recorded_requests();
  compare_stored_values();
  report_unwritten_read();
  order_block();
  ++counts.barriers;
  barrier = {barrier.expected, {}, barrier.votes, 0, nullptr};
  for (Warp& warp : block->warps) warp.ready = warp.present;
  return true;
}

inline void release_lanes_if_gathered(Warp& warp, const Thread& waiter) {
  const Lanes lanes = waiter.mask & warp.present;
  if (lanes & ~warp.gathering) return;
  bool agree = true;
  for_each_lane(lanes, [&](int lane) {
    const Thread& other = warp.threads[lane];
    agree &= other.operation == waiter.operation && other.mask == waiter.mask;
  });
  if (!agree) return;
  compare_stored_values();
  if (block->has_messages) share_acquired(warp, lanes);
  waiter.operation->finish(warp, lanes);
  if (settings.on_launch && lanes == warp.present) count_recorded_requests();
  warp.gathering &= ~lanes;
  warp.ready |= lanes;
}

// Lets the first warp that has a thread left go first.
const Warp& first_present_warp() {
  return *std::find_if(block->warps.begin(), block->warps.end(),
                       [](const Warp& warp) { return warp.present; });
}

// They are left out of all that follows.
void excuse(Warp& warp, Lanes lanes) {
  warp.present &= ~lanes;
  block->barrier.expected -= __builtin_popcount(lanes);
  for_each_lane(warp.gathering, [&](int lane) {
    if (warp.gathering >> lane & 1) release_lanes_if_gathered(warp, warp.threads[lane]);
  });
  release_barrier_if_full();
}

void excuse_finished_threads() {
  for (Warp& warp : block->warps) excuse(warp, std::exchange(warp.finished, 0));
}

template <typename Choose>
bool resume_if(Block& waiting, Choose is_chosen) {
  std::vector<Thread*>& suspended = waiting.suspended;
  const auto resumed = std::remove_if(suspended.begin(), suspended.end(), [&](Thread* thread) {
    if (!is_chosen(thread->awaited)) return false;
    thread->awaited = {};
    waiting.warps[thread->warp()].ready |= 1u << thread->lane();
    return true;
  });
  const bool any = resumed != suspended.end();
  suspended.erase(resumed, suspended.end());
  return any;
}

void thread_main() {
  launched->call.run(launched->call.closure);
  end_thread();
}

}  // namespace

void ptx::exit_thread() {
  if (!running) fail("invalid-call", {nullptr, CALLER}, "host code uses PTX's exit");
  end_thread();
}

void end_thread() {
  Thread& thread = *running;
  Warp& warp = block->warps[thread.warp()];
  const Lanes self = 1u << thread.lane();
  warp.ready &= ~self;
  // A thread that returns early is excused, as on every GPU since Volta.
  if (!(warp.finished & self)) excuse(warp, self);
  leave_barriers(thread);
  run_next(thread, warp);
  __builtin_unreachable();
}

void start_threads() {
  const int count = blockDim.x * blockDim.y * blockDim.z;
  block->threads.resize(count);
  block->warps.resize((count + kWarpSize - 1) / kWarpSize);
  block->barrier = {count, {}, {}, 0, nullptr};
  for (int first = 0; first < count; first += kWarpSize) {
    const Lanes lanes = kAllLanes >> std::max(0, first + kWarpSize - count);
    block->warps[first / kWarpSize] = {&block->threads[first], lanes, 0, lanes, 0, 0, {}};
  }
  uint3 index{};
  unsigned id = 0;
  for (Thread& thread : block->threads) {
    thread.id = id++;
    thread.index = index;
    thread.signals = thread.rereads = thread.recorded = thread.asked_at = 0;
    thread.next_step = thread.accesses = 0;
    thread.has_returned = false;
    thread.messages = {};
    thread.lock.word = 0;
    thread.polls.clear();
    thread.registers.clear();
    thread.awaited = {};
    thread.busy = {};
    if (settings.capability >= 80) thread.async = {};
    start_fiber(thread, thread_main);
    if (++index.x == blockDim.x) index.x = 0, ++index.y;
    if (index.y == blockDim.y) index.y = 0, ++index.z;
  }
  block->is_cut_short = false;
  block->mbarriers.clear();
  block->named_barriers.clear();
  std::fill(std::begin(block->products_gathered), std::end(block->products_gathered), 0);
  block->registers_gained = block->bytes_in_flight = 0;
}

void run_threads() {
  const Warp& warp = *std::find_if(block->warps.begin(), block->warps.end(),
                                   [](const Warp& warp) { return warp.ready; });
  switch_to(&warp.threads[__builtin_ctz(warp.ready)], &host_stack_pointer);
  running = nullptr;
  running_stack = 0;
}

void end_turn() {
  if (settings.on_launch) count_recorded_requests();
  switch_fiber(&running->stack_pointer, host_stack_pointer);
}

void sleep_thread(const Sleeper& sleeper) {
  Thread& thread = *running;
  Warp& warp = block->warps[thread.warp()];
  block->sleepers.push_back(sleeper);
  warp.ready &= ~(1u << thread.lane());
  run_next(thread, warp);
}

void suspend(Awaited awaited, Address code) {
  Thread& thread = *running;
  Warp& warp = block->warps[thread.warp()];
  thread.awaited = awaited;
  thread.code = code;
  thread.has_returned = false;
  block->suspended.push_back(&thread);
  warp.ready &= ~(1u << thread.lane());
  run_next(thread, warp);
}

void resume(Block& waiting, Awaited awaited) {
  ++progress;
  resume_if(waiting,
            [=](Awaited one) { return one.what == awaited.what && one.which == awaited.which; });
}

// A try_wait may give up, and its thread may then have something else to do.
bool resume_mbarrier_waiters(Block& waiting) {
  return resume_if(waiting, [](Awaited one) { return one.what == Awaited::kMBarrier; });
}

void return_early() {
  if (running) running->has_returned = true;
}

void reach_closing_brace() {
  if (!running->has_returned) block->warps[running->warp()].finished |= 1u << running->lane();
}

Tally sync_block(int line, bool vote) {
  if (!running) fail("invalid-call", {nullptr, CALLER}, "host code calls __syncthreads()");
  return meet_block(line, vote, CALLER);
}

Tally meet_block(int line, bool vote, Address code) {
  Thread& thread = *running;
  Warp& warp = block->warps[thread.warp()];
  Barrier& barrier = block->barrier;
  thread.code = code;
  thread.operation = nullptr;
  thread.has_returned = false;
  if (!barrier.first) {
    barrier.first = &thread;
    barrier.line = line;
  } else if (line != barrier.line && std::min(line, barrier.line) != kAnyLine) {
    report_finding("divergence", {barrier.first, barrier.first->code, thread.code},
                   "thread %s never reaches this __syncthreads(): it waits at another one",
                   Coordinates(thread.index).text);
  }
  ++(vote ? barrier.votes.yes : barrier.votes.no);
  warp.ready &= ~(1u << thread.lane());
  run_next(thread, release_barrier_if_full() ? first_present_warp() : warp);
  return barrier.result;
}

// Waits for the lanes in `mask` to call the same operation, and for it to finish.
void gather(const WarpOperation& operation, Lanes mask, void* operands, Address code) {
  if (!running) fail("invalid-call", {nullptr, code}, "host code calls %s", operation.name);
  Thread& thread = *running;
  Warp& warp = block->warps[thread.warp()];
  const Lanes self = 1u << thread.lane();
  if (!(mask & self)) {
    fail("divergence", {&thread, code}, "lane %d calls this %s, but the mask 0x%08x leaves it out",
         thread.lane(), operation.name, mask);
  }
  thread.code = code;
  thread.operation = &operation;
  thread.has_returned = false;
  thread.mask = mask;
  thread.operands = operands;
  warp.ready &= ~self;
  warp.gathering |= self;
  release_lanes_if_gathered(warp, thread);
  run_next(thread, warp);
}

void let_others_run() {
  Thread& thread = *running;
  compare_stored_values();
  const Lanes later = block->warps[thread.warp()].ready & ~1u << thread.lane();
  if (!later) return leave_warp(thread);
  switch_to(&block->warps[thread.warp()].threads[__builtin_ctz(later)], &thread.stack_pointer);
}

// Warp-synchronous code counts on a warp's lanes making each volatile access together. So all of
// them come up to one, and then those that are furthest behind make theirs.
void keep_in_step(Address code) {
  Thread& thread = *running;
  const Warp& warp = block->warps[thread.warp()];
  thread.next_step = code;
  while (thread.next_step) {
    // A store that waits.cpp holds back holds up its whole warp.
    const auto held =
        std::find_if(block->sleepers.begin(), block->sleepers.end(), [&](const Sleeper& other) {
          return other.is_held_back && other.thread->warp() == thread.warp();
        });
    if (held != block->sleepers.end()) {
      sleep_thread({&thread, code, {}, 0, held->is_shared, true});
      continue;
    }
    Thread* earliest = &thread;
    for_each_lane(warp.ready, [&](int lane) {
      if (warp.threads[lane].next_step < earliest->next_step) earliest = &warp.threads[lane];
    });
    if (const Address step = earliest->next_step) {
      for_each_lane(warp.ready, [&](int lane) {
        if (warp.threads[lane].next_step == step) warp.threads[lane].next_step = 0;
      });
    }
    switch_to(earliest, &thread.stack_pointer);
  }
}

// The lanes that stand at this line once every ready lane of the warp has had a turn to get there.
unsigned active_lanes(int line) {
  Thread& thread = *running;
  const Warp& warp = block->warps[thread.warp()];
  compare_stored_values();
  thread.asked_at = line;
  while (thread.asked_at) {
    Lanes here = 0, on_their_way = 0;
    for_each_lane(warp.ready, [&](int lane) {
      here |= Lanes(warp.threads[lane].asked_at == line) << lane;
      on_their_way |= Lanes(warp.threads[lane].asked_at == 0) << lane;
    });
    if (on_their_way) {
      switch_to(&warp.threads[__builtin_ctz(on_their_way)], &thread.stack_pointer);
      continue;
    }
    for_each_lane(here, [&](int lane) {
      warp.threads[lane].active = here;
      warp.threads[lane].asked_at = 0;
    });
  }
  return thread.active;
}

}  // namespace cuda_emulator
