// How threads and blocks share memory, rightly and wrongly.
#include <mma.h>

#include "scenarios.cuh"

// ---- Plain accesses and atomics ----

__global__ void add_one(int* total, bool flawed) {
  if (!flawed) return void(atomicAdd(total, 1));
  *total += 1;  // AT lanes_add, blocks_add
}

SCENARIO(lanes_add) {
  int* total = zeros(1);
  add_one<<<1, 32>>>(total, flawed);
  expect(total, 32);
}

SCENARIO(blocks_add) {
  int* total = zeros(1);
  add_one<<<dim3(2, 3, 4), 1>>>(total, flawed);
  expect(total, 24);
}

__global__ void reverse(int* values, bool flawed) {
  const int value = values[63 - threadIdx.x];  // AT reverse_in_place
  if (!flawed) __syncthreads();
  values[threadIdx.x] = value + 1;  // AT reverse_in_place
}

SCENARIO(reverse_in_place) {
  int* values = zeros(64);
  reverse<<<1, 64>>>(values, flawed);
  expect(values + 63, 1);
}

__global__ void flag_hit(int* found, bool flawed) {
  *found = flawed ? blockIdx.x : 1;  // AT one_value
}

SCENARIO(one_value) {
  int* found = zeros(1);
  flag_hit<<<4, 64>>>(found, flawed);
  expect(found, 1);
}

__global__ void store_bytes(char* bytes, bool flawed) {
  bytes[blockIdx.x / (1 + flawed)] = blockIdx.x;  // AT neighbouring_bytes
}

SCENARIO(neighbouring_bytes) {
  int* word = zeros(1);
  store_bytes<<<4, 1>>>((char*)word, flawed);
  expect(word, 0x03020100);
}

__global__ void store_tiles(float* tiles, bool flawed) {
  using namespace nvcuda::wmma;
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, blockIdx.x);
  store_matrix_sync(tiles + 256 * blockIdx.x * !flawed, sums, 16, mem_row_major);  // AT tiles
}

SCENARIO(tiles) {
  int* values = zeros(512);
  store_tiles<<<2, 32>>>((float*)values, flawed);
  expect(values + 256, 0x3f800000);
}

__global__ void clear_and_add(int* total, bool flawed) {
  if (flawed && blockIdx.x == 0) *total = 0;  // AT first_block_clears
  atomicAdd(total, 1);                        // AT first_block_clears
}

SCENARIO(first_block_clears) {
  int* total = zeros(1);
  clear_and_add<<<8, 1>>>(total, flawed);
  expect(total, 8);
}

__global__ void add_then_read(int* total, int* seen, bool flawed) {
  atomicAdd(total, 1);  // AT read_a_running_sum
  if (!flawed) __syncthreads();
  seen[threadIdx.x] = *total;  // AT read_a_running_sum
}

SCENARIO(read_a_running_sum) {
  int* seen = zeros(64);
  add_then_read<<<1, 64>>>(zeros(1), seen, flawed);
  expect(seen, 64);
}

__global__ void count_in_block(int* counts, bool flawed) {
  atomicAdd_block(&counts[flawed ? 0 : blockIdx.x], 1);  // AT block_scope
}

SCENARIO(block_scope) {
  int* counts = zeros(2);
  count_in_block<<<2, 64>>>(counts, flawed);
  expect(counts + 1, 64);
}

__global__ void mix_scopes(int* count, bool flawed) {
  if (blockIdx.x == 0 && flawed) atomicOr_block(count, 0);             // AT mixed_scopes
  blockIdx.x == 0 ? atomicAdd_system(count, 1) : atomicAdd(count, 1);  // AT mixed_scopes
}

SCENARIO(mixed_scopes) {
  int* count = zeros(1);
  mix_scopes<<<2, 64>>>(count, flawed);
  expect(count, 128);
}

__global__ void add_by_swapping(int* total, bool flawed) {
  int seen = *total, guess;                 // AT swap_loop
  if (flawed) atomicExch(total, seen + 2);  // AT swap_loop
  while (!flawed) {
    seen = atomicCAS(total, guess = seen, seen + 2);
    if (seen == guess) break;
  }
}

SCENARIO(swap_loop) {
  int* total = zeros(1);
  add_by_swapping<<<6, 64>>>(total, flawed);
  expect(total, 768);
}

__global__ void raise_maximum(int* top, bool flawed) {
  const int mine = (blockIdx.x * 64 + threadIdx.x) % 100;
  if (mine <= *top) return;  // AT test_before_maximum
  if (!flawed) return void(atomicMax(top, mine));
  *top = mine;  // AT test_before_maximum
}

SCENARIO(test_before_maximum) {
  int* top = zeros(1);
  raise_maximum<<<6, 64>>>(top, flawed);
  expect(top, 99);
}

// ---- Fences ----

// The writers fence, and the reader does not.
template <typename Word>
__global__ void sum_in_last_block(Word* parts, unsigned* done, int* total, bool flawed) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    parts[blockIdx.x] = blockIdx.x;  // AT last_block, last_block_volatile
    flawed ? __threadfence_block() : __threadfence();
    is_last = atomicInc(done, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  for (int i = threadIdx.x; i < gridDim.x; i += blockDim.x) {
    atomicAdd(total, parts[i]);  // AT last_block, last_block_volatile
  }
  if (threadIdx.x == 0) *done = 0;
}

SCENARIO(last_block) {
  int *parts = zeros(2000), *total = zeros(1), *done = zeros(1);
  for (int i = 0; i < 2; ++i)
    sum_in_last_block<<<2000, 32>>>(parts, (unsigned*)done, total, flawed);
  expect(total, 2000 * 1999);
}

SCENARIO(last_block_volatile) {
  int* total = zeros(1);
  sum_in_last_block<volatile int><<<50, 64>>>(zeros(50), (unsigned*)zeros(1), total, flawed);
  expect(total, 50 * 49 / 2);
}

// Every thread fences its own store, and one raises the flag for all.
__global__ void hand_over_rows(int* rows, int* done, int* total, bool flawed) {
  rows[blockIdx.x * blockDim.x + threadIdx.x] = 1;  // AT all_fence_one_signals
  __threadfence();
  if (!flawed) __syncthreads();
  const int ticket = threadIdx.x == 0 ? atomicAdd(done, 1) : 0;
  if (threadIdx.x >= 32 || __shfl_sync(~0u, ticket, 0) < gridDim.x - 1) return;
  for (int i = threadIdx.x; i < gridDim.x * blockDim.x; i += 32) {
    atomicAdd(total, rows[i]);  // AT all_fence_one_signals
  }
}

SCENARIO(all_fence_one_signals) {
  int* total = zeros(1);
  hand_over_rows<<<5, 96>>>(zeros(480), zeros(1), total, flawed);
  expect(total, 480);
}

__global__ void store_then_signal(int* data, int* flag, bool flawed) {
  if (blockIdx.x == 0) {
    if (flawed) __threadfence();
    data[0] = 7;  // AT fence_before_the_store
    if (!flawed) __threadfence();
    atomicExch(flag, 1);
  } else {
    while (atomicAdd(flag, 0) == 0) __nanosleep(20);
    data[1] = data[0];  // AT fence_before_the_store
  }
}

SCENARIO(fence_before_the_store) {
  int* data = zeros(2);
  store_then_signal<<<2, 1>>>(data, zeros(1), flawed);
  expect(data + 1, 7);
}

// ---- Locks ----

__global__ void add_under_lock(int* lock, int* total, bool flawed) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  __threadfence();
  *total += 1;  // AT lock
  if (!flawed) __threadfence();
  atomicExch(lock, 0);
}

SCENARIO(lock) {
  int* total = zeros(1);
  add_under_lock<<<20, 64>>>(zeros(1), total, flawed);
  expect(total, 1280);
}

__global__ void add_under_own_lock(int* locks, int* total, bool flawed) {
  int* lock = &locks[flawed ? blockIdx.x : 0];
  while (atomicExch(lock, 1) != 0) continue;
  *total += 1;  // AT two_locks
  __threadfence();
  *(volatile int*)lock = 0;
}

SCENARIO(two_locks) {
  int* total = zeros(1);
  add_under_own_lock<<<2, 64>>>(zeros(2), total, flawed);
  expect(total, 128);
}

// Both blocks read under the lock. One also writes, which the flaw does just after it.
__global__ void write_beside_lock(int* lock, int* value, int* seen, int writer, bool flawed) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  __threadfence();
  *seen = *value + blockIdx.x;  // AT first_after_unlock, second_after_unlock
  if (blockIdx.x == writer && !flawed) *value = 1;
  __threadfence();
  atomicExch(lock, 0);
  if (blockIdx.x == writer && flawed) *value = 1;  // AT first_after_unlock, second_after_unlock
}

SCENARIO(first_after_unlock) {
  write_beside_lock<<<2, 1>>>(zeros(1), zeros(1), zeros(1), 0, flawed);
}

SCENARIO(second_after_unlock) {
  write_beside_lock<<<2, 1>>>(zeros(1), zeros(1), zeros(1), 1, flawed);
}

// What the lock guards tells the last block that the parts outside it are ready.
__global__ void count_under_lock(int* lock, int* count, int* parts, int* total, bool flawed) {
  if (!flawed) parts[blockIdx.x] = 1;
  while (atomicCAS(lock, 0, 1) != 0) continue;
  const bool is_last = ++*count == gridDim.x;
  __threadfence();
  atomicExch(lock, 0);
  if (flawed) parts[blockIdx.x] = 1;                                  // AT published_by_lock
  for (int i = 0; is_last && i < gridDim.x; ++i) *total += parts[i];  // AT published_by_lock
}

SCENARIO(published_by_lock) {
  int* total = zeros(1);
  count_under_lock<<<9, 1>>>(zeros(1), zeros(1), zeros(9), total, flawed);
  expect(total, 9);
}

__global__ void add_under_shared_lock(int* out, bool flawed) {
  __shared__ int next, serving, total;
  if (threadIdx.x == 0) next = serving = total = 0;
  __syncthreads();
  const int ticket = atomicAdd_block(&next, 1);
  while (atomicAdd_block(&serving, 0) != ticket) continue;
  total += 1;  // AT ticket_lock_in_shared
  if (!flawed) __threadfence_block();
  atomicAdd_block(&serving, 1);
  __syncthreads();
  out[blockIdx.x] = total;
}

SCENARIO(ticket_lock_in_shared) {
  int* out = zeros(3);
  add_under_shared_lock<<<3, 96>>>(out, flawed);
  expect(out + 2, 96);
}

// ---- Waits ----

// Each block waits for the next one, so the last has to go first.
__global__ void pass_down(int* sums, volatile int* ready, bool flawed) {
  const int me = blockIdx.x;
  while (me + 1 < gridDim.x && !ready[me + 1]) continue;
  sums[me] = sums[me + 1] + 1;  // AT volatile_chain
  if (!flawed) __threadfence();
  ready[me] = 1;
}

SCENARIO(volatile_chain) {
  int* sums = zeros(101);
  pass_down<<<100, 1>>>(sums, zeros(100), flawed);
  expect(sums, 100);
}

// The word is its own flag, so it needs no fence.
__global__ void look_back(volatile int* sums, bool flawed) {
  int before = 1;
  do {
    if (blockIdx.x > 0) before = sums[blockIdx.x - 1];  // AT value_as_flag
  } while (before == 0 && !flawed);
  sums[blockIdx.x] = before + 1;  // AT value_as_flag
}

SCENARIO(value_as_flag) {
  int* sums = zeros(30);
  look_back<<<30, 1>>>(sums, flawed);
  expect(sums + 29, 31);
}

// nvcc may load a plain word once, and spin on the register.
template <typename Word>
__global__ void wait_in_a_loop(Word* flag) {
  while (blockIdx.x == 0 && *flag == 0) continue;  // AT plain_flag
  if (blockIdx.x == 1) *flag = 1;                  // AT plain_flag
}

SCENARIO(plain_flag) {
  int* flag = zeros(1);
  flawed ? (wait_in_a_loop<int><<<2, 1>>>(flag)) : (wait_in_a_loop<volatile int><<<2, 1>>>(flag));
  expect(flag, 1);
}

__global__ void signal_a_warp(int* out, bool flawed) {
  __shared__ volatile int flag;
  __shared__ int value;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x == 0) {
    value = 5;  // AT flag_in_shared
    if (!flawed) __threadfence_block();
    flag = 1;
  } else if (threadIdx.x >= 32) {
    while (__any_sync(~0u, flag == 0)) continue;
    *out = value;  // AT flag_in_shared
  }
}

SCENARIO(flag_in_shared) {
  int* out = zeros(1);
  signal_a_warp<<<1, 64>>>(out, flawed);
  expect(out, 5);
}

// Each block's locals and shared memory must outlast the other blocks' turns.
__global__ void rotate(int* values, volatile int* arrived, int rounds) {
  __shared__ int own[256];
  own[threadIdx.x] = blockIdx.x;
  int value = blockIdx.x;
  for (int round = 1; round <= rounds; ++round) {
    int* row = values + round % 2 * gridDim.x;
    if (threadIdx.x == 255) row[blockIdx.x] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd((int*)arrived, 1);
      while (*arrived < round * gridDim.x) continue;  // AT grid_barrier
    }
    __syncthreads();
    value = row[(blockIdx.x + 1) % gridDim.x];
  }
  assert(value == (own[255 - threadIdx.x] + rounds) % gridDim.x);
}

SCENARIO(grid_barrier) {
  const int blocks = 40 * 4 + flawed;  // a T4 has 40 multiprocessors, each for 1,024 threads
  int* arrived = zeros(1);
  rotate<<<blocks, 256>>>(zeros(2 * blocks), arrived, 3);
  expect(arrived, 3 * blocks);
}

// The block that starts first does the work, unless the flaw leaves it to block 0.
__global__ void wait_for_leader(int* tickets, int* ready, bool flawed) {
  if (threadIdx.x > 0) return;
  if ((flawed ? blockIdx.x : atomicAdd(tickets, 1)) == 0) atomicExch(ready, 1);
  while (atomicOr(ready, 0) == 0) continue;  // AT leader
}

SCENARIO(leader) {
  int* tickets = zeros(1);
  wait_for_leader<<<400, 1024>>>(tickets, zeros(1), flawed);
  expect(tickets, 400);
}

__global__ void wait_for_every_flag(volatile int* flags, int count) {
  flags[blockIdx.x] = 1;
  for (int raised = 0; raised < count;) {
    raised = 0;
    for (int i = 0; i < count; ++i) raised += flags[i];  // AT many_flags
  }
}

SCENARIO(many_flags) {
  int* flags = zeros(8);
  wait_for_every_flag<<<7, 1>>>(flags, 7 + flawed);
  expect(flags + 6, 1);
}

__global__ void wait_a_while(int* flag, int* tries, bool flawed) {
  int count = 0;
  while (atomicAdd(flag, 0) == 0 && (flawed || count < 5000)) ++count;  // AT gives_up
  atomicAdd(tries, count);
}

SCENARIO(gives_up) {
  int* tries = zeros(1);
  wait_a_while<<<2, 2>>>(zeros(1), tries, flawed);
  expect(tries, 20000);
}
