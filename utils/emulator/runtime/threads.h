// Threads, warps, blocks and clusters.
#pragma once

#include <array>

#include "asynchronous.h"

namespace cuda_emulator {

// Something that several lanes do together. `finish` runs once, when the last of them arrives.
struct WarpOperation {
  const char* name;
  void (*finish)(Warp& warp, Lanes lanes);
};

struct AsyncCopy {
  Address to;
  size_t bytes;
  Address code;
  int group;
};

// What a thread last saw with one atomic or volatile instruction.
struct Poll {
  unsigned site;
  Address address;
  uint64_t value, progress;
  uint64_t misses, repeats;  // reads of other words; reads of this one with no progress between
};

struct HeldLock {
  Address word;  // 0 if there is none
  uint64_t free_value;
  Knowledge before, after;  // what the thread had acquired, around taking it
  bool order_matters;       // it may have seen what an earlier holder did
};

// What a suspended thread waits for. `which` tells the barriers, or the warpgroups, apart.
struct Awaited {
  enum : uint8_t { kNothing, kMBarrier, kNamedBarrier, kCluster, kWarpgroup, kRegisters } what;
  unsigned which;
};

struct Thread {
  void* stack_pointer;
  Address stack;
  uint3 index;
  unsigned id;

  // While it waits: where, for which lanes, and what it brings. No operation means a barrier.
  Address code;
  const WarpOperation* operation;
  Lanes mask;
  void* operands;
  Awaited awaited;
  Span busy;          // of its stack: all accumulators that a wgmma may be writing lie within
  bool has_returned;  // from the kernel or a device function, since it last waited

  int64_t accesses;   // to global memory, while sampling
  uint16_t recorded;  // accesses, while counting
  int asked_at;       // the line of the __activemask() that it waits in, or 0
  Lanes active;       // and the answer
  Address next_step;  // the volatile access that it waits to make in step with its warp, or 0
  unsigned signals;   // its atomics, fences and volatile accesses so far
  unsigned rereads;   // of a plain word, by the instruction that read it last
  Messages messages;
  HeldLock lock;
  int copy_groups;
  std::vector<AsyncCopy> copies;
  std::vector<Poll> polls;
  std::map<std::string_view, uint64_t> registers;  // of PTX, that outlast their statement
  AsyncState async;

  int lane() const { return id % kWarpSize; }
  int warp() const { return id / kWarpSize; }
};

using LaneTimes = std::array<Time, kWarpSize>;

struct Warp {
  Thread* threads;
  Lanes present;   // these exist, and have not left by `return`
  Lanes finished;  // these ran to the kernel's closing brace
  Lanes ready;
  Lanes gathering;                      // these wait in a warp operation
  Time synced;                          // when all of its lanes last met
  std::vector<LaneTimes> lanes_synced;  // and each two; empty until a mask has left some out

  template <typename T>
  T& operands(int lane) const {
    return *static_cast<T*>(threads[lane].operands);
  }
};

struct Barrier {
  int expected;  // the threads that have not left by `return`
  Tally votes, result;
  int line;
  const Thread* first;
};

// A thread that has stepped aside until a word changes, or else until nothing else can run.
struct Sleeper {
  Thread* thread;
  Address code;
  Span word;  // empty if it watches none
  uint64_t value;
  bool is_shared, is_held_back;
};

// A block's own instance of a shared variable.
struct SharedInstance {
  std::shared_ptr<Shadow> shadow;
  std::vector<char> storage;
  std::string name;
  Region kept{};  // in `storage`: its values, while another block runs
};

// A read of shared memory that nothing had written. It is reported at the next barrier, since if a
// write arrives first, the true fault is the race between the two.
struct UnwrittenRead {
  const Region* region;  // null if there is none
  Address address;
  Place place;
};

struct Cluster;

struct Block {
  Cluster* cluster;
  unsigned rank;
  uint3 index;
  uint64_t serial;  // no other block of this process has it
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  Barrier barrier;
  std::vector<Sleeper> sleepers;
  std::vector<Thread*> suspended;
  bool has_begun, has_ended, is_cut_short;
  bool has_waited;  // for the kernel before this one
  int yields_in;    // this many atomics from now, it lets another block run
  int64_t accesses, pages, loaded_bytes, stored_bytes;  // while sampling
  double seconds;
  std::vector<char> saved_stacks;  // while another block runs

  std::vector<Region*> shared;  // what it has declared
  size_t shared_bytes;          // static and dynamic
  std::map<const Region*, SharedInstance> instances;
  UnwrittenRead unwritten_read;

  AsyncShadow async_shadow;
  std::deque<MBarrier> mbarriers;
  std::vector<NamedBarrier> named_barriers;
  int products_gathered[kMostThreads / kWarpgroupSize];  // threads at each warpgroup's next wgmma
  int64_t registers_gained, bytes_in_flight;

  Time began = kNever, synced;  // `synced` is its latest barrier
  Time settled;                 // all that it did to shared memory before is over, for everyone
  Messages messages;            // of all its threads, up to that barrier
  Knowledge released;           // all that happens before that barrier, once a fence has asked
  bool has_messages;            // some thread has, since then
};

// Blocks that start together and can reach each other's shared memory. Most are of one block.
struct Cluster {
  std::deque<Block> blocks;
  ClusterBarrier barrier;
  std::deque<AsyncOperation> operations;
  uint64_t progress, retries;  // as all its threads last waited; how often, with none since
};

inline Thread host_thread;
inline Block host_block;

inline Block* block = &host_block;  // whose turn it is
inline Thread* running;             // null in host code
inline Address running_stack;       // its stack's lowest address

// ---- One block's threads (scheduler.cpp) ----

void start_threads();
void run_threads();  // until none is ready, or one ends the turn
[[noreturn]] void end_thread();
void end_turn();
void let_others_run();
void keep_in_step(Address code);
void sleep_thread(const Sleeper& sleeper);
// The running thread stands still until some other resumes all that wait for this.
void suspend(Awaited awaited, Address code);
void resume(Block& waiting, Awaited awaited);
bool resume_mbarrier_waiters(Block& waiting);
constexpr int kAnyLine = -1;  // PTX lets threads meet from different instructions
Tally meet_block(int line, bool vote, Address code);
void gather(const WarpOperation& operation, Lanes mask, void* operands, Address code);

// ---- A launch's blocks (grid.cpp, deadlocks.cpp, shared_memory.cpp) ----

void run_grid();
[[noreturn]] void abandon_block();
[[noreturn]] void report_stuck_cluster(const Cluster& cluster);
uint3 coordinates_of(uint64_t number, dim3 shape);
uint64_t random_below(uint64_t bound);
void forget_blocks();

// The launch's shared variables, in the order of their windows. The dynamic memory comes first.
inline std::vector<Region*> shared_windows;

void begin_shared_memory();
void save_shared_memory(Block& leaving);
void restore_shared_memory();
Region& window_at(uint32_t offset);
std::string shared_place_name(uint32_t offset);
void check_owner_runs(const Region& region, Place place);

// ---- Threads that wait for a word (waits.cpp) ----

inline uint64_t progress;  // grows whenever something happens that a thread could be waiting for

constexpr unsigned kMostRereads = 1 << 20;

void take_turns(const MemoryEvent& event);
void keep_from_spinning(Address code);
bool wake_if_changed(Block& waiting, bool is_in_place);
bool wake_held_back(Block& waiting, bool only_in_shared);
bool wake_waiters(Block& waiting);

// ---- Shuffles (warp.cpp) and cp.async (async_copies.cpp) ----

void report_undefined_shuffle();
void forget_undefined_shuffle();
void land_all_copies(Thread& thread);

}  // namespace cuda_emulator
