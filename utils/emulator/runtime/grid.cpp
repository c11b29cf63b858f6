// Runs a launch's blocks, in an order that the seed decides.
//
// A block keeps the CPU until it ends, all of its threads wait, or it yields at an atomic. Then
// another takes a turn: a new one if the card has room, or one that can go on. Races show without
// any such mixing, so most blocks need only one turn. The blocks of a cluster start together.
#include <numeric>
#include <random>

#include "fibers.h"
#include "threads.h"
#include "trace.h"

namespace cuda_emulator {
namespace {

constexpr uint64_t kYieldingBlocks = 32;    // the first of each launch
constexpr uint64_t kLatestYield = 8;        // in atomics
constexpr double kHopelessShare = 1.0 / 3;  // of a block's time limit, spent without any progress

constexpr uint64_t kMostRetries = 256;  // of a cluster's mbarrier waits, with nothing new

std::mt19937_64 generator;
bool is_seeded;
uint64_t blocks_ever;

std::deque<Cluster> pool;
std::vector<Cluster*> spare;
std::deque<Block*> resident;  // begun and not ended, the longest idle first
Block* in_place;              // the one whose stacks and shared memory are at their addresses

// Visits every cluster once, by steps of a size that has no factor in common with their number.
struct Order {
  uint64_t total, started, next, step;
  std::vector<uint64_t> sample;

  uint64_t take() {
    if (!sample.empty()) return sample[started++];
    ++started;
    return std::exchange(next, (next + step) % total);
  }
} order;

size_t room() {
  return resident_blocks(size_t(blockDim.x) * blockDim.y * blockDim.z, counts.shared_bytes);
}

void choose_order() {
  const dim3 shape = launched->clusters();
  const uint64_t total = uint64_t(shape.x) * shape.y * shape.z;
  order = {total, 0, 0, 1, {}};
  if (is_sampled()) {
    order.sample = is_traced() ? typical_clusters() : sample_clusters();
    order.total = order.sample.size();
    return;
  }
  if (total > 2) order.step = 2 + random_below(total - 2);
  while (std::gcd(order.step, total) != 1) ++order.step;
  if (settings.seed) {
    order.next = random_below(total);
  } else if (total * launched->cluster_size() > room()) {
    // Without a seed, block 0 is first, where a fault is the easiest to follow. But a grid that
    // does not fit the card ends with it, since blocks are apt to wait for lower ones. Backwards is
    // the quickest such order; scattered, it meets sooner what another stream has just written.
    if (viewpoint.horizon == viewpoint.began) order.step = total - 1;
    order.next = order.step;
  }
}

void make_way_for(Block& next) {
  if (in_place && in_place != &next) {
    save_shared_memory(*in_place);
    save_stacks(*in_place);
  }
  in_place = block = &next;
}

void start_block(Cluster& cluster, uint3 cluster_index, unsigned rank) {
  make_way_for(cluster.blocks[rank]);
  const dim3 shape = launched->cluster;
  const uint3 within = coordinates_of(rank, shape);
  block->cluster = &cluster;
  block->rank = rank;
  block->index = {cluster_index.x * shape.x + within.x, cluster_index.y * shape.y + within.y,
                  cluster_index.z * shape.z + within.z};
  block->yields_in = order.started == 1 ? 1 : 0;
  if (order.started > 1 && order.started <= kYieldingBlocks)
    block->yields_in = 1 + random_below(kLatestYield);
  block->serial = ++blocks_ever;
  block->has_begun = block->has_ended = block->has_waited = false;
  block->accesses = block->pages = block->loaded_bytes = block->stored_bytes = block->seconds = 0;
  order_new_block();
  begin_shared_memory();
  start_threads();
}

// Returns its first block, which is the last to be set up.
Block* start_cluster() {
  const unsigned size = launched->cluster_size();
  if (is_traced() && is_sampled() && has_traced_enough()) order.total = order.started;
  if (order.started == order.total || (!resident.empty() && resident.size() + size > room()))
    return nullptr;
  if (spare.empty()) spare.push_back(&pool.emplace_back());
  Cluster& cluster = *spare.back();
  spare.pop_back();
  cluster.blocks.resize(size);
  cluster.barrier = {int(size * blockDim.x * blockDim.y * blockDim.z)};
  cluster.operations.clear();
  cluster.retries = 0;
  const uint3 index = coordinates_of(order.take(), launched->clusters());
  for (unsigned rank = size; rank-- > 0;) start_block(cluster, index, rank);
  for (unsigned rank = 1; rank < size; ++rank) resident.push_back(&cluster.blocks[rank]);
  return block;
}

bool has_ready_thread(const Block& candidate) {
  const auto is_ready = [](const Warp& warp) { return warp.ready != 0; };
  return std::any_of(candidate.warps.begin(), candidate.warps.end(), is_ready);
}

template <typename Wake>
Block* resume_block(Wake wake) {
  const auto found =
      std::find_if(resident.begin(), resident.end(), [&](Block* one) { return wake(*one); });
  if (found == resident.end()) return nullptr;
  Block& next = **found;
  resident.erase(found);
  if (&next == in_place) return block;
  make_way_for(next);
  restore_shared_memory();
  restore_stacks(next);
  return block;
}

[[noreturn]] void report_hang() {
  const auto sleeps = [](const Block* one) { return !one->sleepers.empty(); };
  const Block& waiting = **std::find_if(resident.begin(), resident.end(), sleeps);
  const Place place{waiting.sleepers.front().thread, waiting.sleepers.front().code};
  blockIdx = waiting.index;
  if (order.started == order.total) {
    fail("deadlock", place,
         "this thread waits for a change in memory, but every other thread has ended or waits too. "
         "Neither the host nor a later launch can be counted on to run meanwhile");
  }
  fail("deadlock", place,
       "this thread waits for a block that cannot start. The %s holds %zu of these %zu blocks at a "
       "time, in any order, and all of those wait",
       settings.card, resident.size(), size_t(order.total * launched->cluster_size()));
}

// Ends a launch that would take too long, or for ever.
class Pace {
 public:
  // Once a second has passed, the blocks so far tell how long the rest would take.
  void check_length() const {
    const double elapsed = seconds_used - started_,
                 expected = elapsed / order.started * order.total;
    if (elapsed < std::min(1.0, settings.launch_seconds) || expected <= settings.launch_seconds)
      return;
    if (order.started == order.total && resident.empty()) return;
    fail("too-large", {nullptr, Address(launched->call.caller)},
         "its %zu blocks would take about %.0f s", size_t(order.total * launched->cluster_size()),
         expected);
  }

  // Every thread waits, and none has a reason to wake.
  void check_standstill() {
    if (std::exchange(progress_, progress) != progress) still_since_ = seconds_used;
    if (seconds_used - still_since_ > kHopelessShare * settings.block_seconds) report_hang();
    if (seconds_used - started_ > settings.launch_seconds) report_hang();
  }

 private:
  double started_ = seconds_used, still_since_ = seconds_used;
  uint64_t progress_ = progress - 1;
};

// Null when the launch is over.
Block* next_block(Pace& pace, bool is_retrying) {
  const auto can_go_on = [](Block& one) {
    return has_ready_thread(one) || wake_if_changed(one, false);
  };
  // One cluster at a time, as far as it can go: each that waits holds on to much memory.
  if ((launched->has_clusters || is_retrying) && !resident.empty()) {
    const auto is_mate = [](Block& one) {
      return one.cluster == block->cluster && has_ready_thread(one);
    };
    if (Block* mate = resume_block(is_mate)) return mate;
  }
  // A block that has just given way is not the first choice.
  const bool prefers_old = !resident.empty() && resident.back() != in_place && random_below(2);
  Block* next = prefers_old ? resume_block(can_go_on) : nullptr;
  if (!next) next = start_cluster();
  if (next || resident.empty()) return next;
  if (!prefers_old) next = resume_block(can_go_on);
  if (!next) next = resume_block([](Block& one) { return wake_held_back(one, false); });
  if (next) return next;
  if (!is_sampled()) pace.check_standstill();  // else a block's share of accesses ends its wait
  return resume_block([](Block& one) { return resume_mbarrier_waiters(one) | wake_waiters(one); });
}

void take_turn() {
  blockIdx = block->index;
  block->has_begun = true;
  if (launched->overlaps) order_overlapped_kernel(block->has_waited);
  block_started = seconds_used - block->seconds;
  order_new_turn(resident.empty());
  do {
    run_threads();
  } while (!has_ready_thread(*block) &&
           (wake_if_changed(*block, true) || wake_held_back(*block, true)));
  block->seconds = seconds_used - block_started;
  counts.shared_bytes = std::max<int64_t>(counts.shared_bytes, block->shared_bytes);
}

bool has_threads_left(const Block& one) {
  return has_ready_thread(one) || !one.sleepers.empty() || !one.suspended.empty();
}

// Of a sampled launch. The cluster's other blocks end here, and the running one after its turn.
void drop_cluster() {
  summary.is_cut_short = true;
  for (Block& member : block->cluster->blocks) {
    member.is_cut_short = true;
    for (Warp& warp : member.warps) warp.ready = 0;
    for (Thread& thread : member.threads) thread.copies.clear(), thread.async = {};
    member.sleepers.clear();
    member.suspended.clear();
    if (&member == block) continue;
    member.has_ended = true;
    resident.erase(std::remove(resident.begin(), resident.end(), &member), resident.end());
  }
}

// Only its own threads can end a cluster's waits at barriers, so if they all wait there, no other
// block need be tried. A thread whose try_wait fails may yet do something else.
bool retry_if_stuck() {
  Cluster& cluster = *block->cluster;
  bool any_waits = false;
  for (const Block& member : cluster.blocks) {
    if (has_ready_thread(member) || !member.sleepers.empty()) return false;
    any_waits |= !member.suspended.empty();
  }
  if (!any_waits) return false;
  cluster.retries = std::exchange(cluster.progress, progress) == progress ? cluster.retries + 1 : 0;
  bool retries = false;
  for (Block& member : cluster.blocks) {
    if (cluster.retries < kMostRetries) retries |= resume_mbarrier_waiters(member);
  }
  if (!retries) is_sampled() ? drop_cluster() : report_stuck_cluster(cluster);
  return retries;
}

void end_block() {
  report_unwritten_read();
  for (Thread& thread : block->threads) {
    if (!thread.copies.empty()) land_all_copies(thread);
    if (thread.async.store_reads.latest) end_bulk_stores(thread);
  }
  check_loads_are_over();
  if (is_sampled() && !block->is_cut_short) tally_lanes();
  block->has_ended = true;
  std::deque<Block>& members = block->cluster->blocks;
  if (std::all_of(members.begin(), members.end(), [](Block& one) { return one.has_ended; })) {
    spare.push_back(block->cluster);
  } else {
    save_shared_memory(*block);
  }
  in_place = nullptr;
  ++progress;
}

}  // namespace

void run_grid() {
  counts.shared_bytes = launched->dynamic_bytes;
  shared_windows.clear();
  choose_order();
  if (launched->overlaps) find_overlapped_kernel();
  Pace pace;
  for (bool is_retrying = false; next_block(pace, is_retrying);) {
    take_turn();
    is_retrying = retry_if_stuck();
    if (has_threads_left(*block)) {
      resident.push_back(block);
    } else {
      end_block();
      if (!is_sampled()) pace.check_length();
    }
  }
  block_started = seconds_used;
}

// Of a sampled launch: the rest of this block has nothing more to tell.
void abandon_block() {
  drop_cluster();
  end_turn();
  __builtin_unreachable();
}

// Its threads go on only when all the block's others have come as far as they can without it.
void ptx::wait_for_previous_launch() {
  if (!launched->overlaps || block->has_waited) return;
  sleep_thread({running, CALLER, {}, 0, true, true});
  if (!std::exchange(block->has_waited, true)) order_overlapped_kernel(true);
}

uint3 coordinates_of(uint64_t number, dim3 shape) {
  return {unsigned(number % shape.x), unsigned(number / shape.x % shape.y),
          unsigned(number / shape.x / shape.y)};
}

// The generator's output is fixed by the C++ standard, so a seed means the same everywhere.
uint64_t random_below(uint64_t bound) {
  if (!std::exchange(is_seeded, true)) generator.seed(settings.seed);
  return generator() % bound;
}

void forget_blocks() {
  is_seeded = false;
  in_place = nullptr;
  resident.clear();
  spare.clear();
  pool.clear();
}

}  // namespace cuda_emulator
