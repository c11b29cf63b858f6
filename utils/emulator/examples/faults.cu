// One planted bug of each kind that the emulator finds. Pick one by its function's name:
//
//   ladder emulate utils/emulator/examples/faults.cu missing_barrier
//
// The bugs with cp.async need `--card a100`. A FAULT comment marks the line that must be blamed.
#include <mma.h>

#include <cassert>
#include <cstdio>

#include <ladder/ptx.cuh>

constexpr int kCount = 100;  // floats in `data`
constexpr unsigned kAllLanes = 0xffffffffu;

// ---- Addresses ----

__global__ void global_overrun(float* data) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  data[i] = 0;  // FAULT global_overrun: out-of-bounds
}

__device__ void clear(float* values, int i) {
  values[i] = 0;  // FAULT shared_overrun: out-of-bounds
}

__global__ void shared_overrun(float* data) {
  __shared__ float first[64], second[64];
  clear(second, threadIdx.x);
  clear(first, threadIdx.x + 1);
}

__global__ void dynamic_overrun(float* data) {
  extern __shared__ float values[];  // launched with room for 32
  values[threadIdx.x] = 0;           // FAULT dynamic_overrun: out-of-bounds
}

__global__ void row_overrun(float* data) {
  __shared__ float tile[4][32];
  tile[0][threadIdx.x] = 0;  // FAULT row_overrun: out-of-bounds
}

__global__ void local_overrun(float* data) {
  float sums[4] = {};
  for (int i = 0; i <= 4; ++i) sums[i] += data[i];  // FAULT local_overrun: out-of-bounds
  data[0] = sums[0];
}

__global__ void misaligned_vector(float* data) {
  const float4 four = *reinterpret_cast<float4*>(data + 2);  // FAULT misaligned_vector: misaligned
  data[0] = four.x + four.w;
}

__constant__ float taps[4];

__global__ void constant_write(float* data) {
  taps[0] = data[0];  // FAULT constant_write: out-of-bounds
}

__global__ void unwritten_read(float* data) {
  __shared__ float values[64];
  if (threadIdx.x < 60) values[threadIdx.x] = 1;
  __syncthreads();
  data[threadIdx.x] = values[threadIdx.x];  // FAULT unwritten_read: uninitialized
}

__global__ void unzeroed_counter(float* data) {
  __shared__ int count;
  atomicAdd(&count, 1);  // FAULT unzeroed_counter: uninitialized
}

// ---- Races ----

// Run in order, the threads would get the right answer.
__global__ void missing_barrier(float* data) {
  __shared__ float first;
  if (threadIdx.x == 0) first = data[0];
  data[threadIdx.x] = first;  // FAULT missing_barrier: race
}

__global__ void missing_second_barrier(float* data) {
  __shared__ float tile[64];
  for (int step = 0; step < 2; ++step) {
    tile[threadIdx.x] = 1;
    __syncthreads();
    data[threadIdx.x] += tile[0];  // FAULT missing_second_barrier: race
  }
}

__global__ void warp_barrier_for_block(float* data) {
  __shared__ float values[64];
  values[threadIdx.x] = 1;
  __syncwarp();
  data[threadIdx.x] = values[threadIdx.x % 32];  // FAULT warp_barrier_for_block: race
}

// The lanes of a warp have not run in lockstep since Volta.
__global__ void assumed_lockstep(float* data) {
  __shared__ volatile float values[64];
  values[threadIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x < 16) values[threadIdx.x] += values[threadIdx.x + 16];
  if (threadIdx.x == 8) data[0] = values[0];  // FAULT assumed_lockstep: race
}

__global__ void two_writers(float* data) {
  __shared__ int last;
  last = threadIdx.x;  // FAULT two_writers: race
}

__global__ void missing_copy_wait(float* data) {
  __shared__ float4 stage[64];
  ladder::cp_async_16(&stage[threadIdx.x], data);
  ladder::cp_async_commit();
  __syncthreads();
  data[4 + threadIdx.x] = stage[threadIdx.x].x;  // FAULT missing_copy_wait: race
}

__global__ void copy_wait_without_barrier(float* data) {
  __shared__ float4 stage[64];
  ladder::cp_async_16(&stage[threadIdx.x], data);
  ladder::cp_async_commit();
  __syncthreads();
  ladder::cp_async_wait<0>();
  data[4 + threadIdx.x] = stage[0].x;  // FAULT copy_wait_without_barrier: race
}

// One block at a time, the sum would come out right.
__global__ void missing_atomic(float* data) {
  if (threadIdx.x == 0) data[0] += 1;  // FAULT missing_atomic: race
}

__device__ int is_ready;

__global__ void missing_fence(float* data) {
  if (threadIdx.x > 0) return;
  if (blockIdx.x == 0) {
    data[0] = 1;
    atomicExch(&is_ready, 1);
  } else {
    while (atomicExch(&is_ready, 0) == 0) continue;
    data[1] = data[0];  // FAULT missing_fence: race
  }
}

// ---- Threads that never arrive ----

__global__ void skipped_barrier(float* data) {
  if (threadIdx.x < 40) __syncthreads();  // FAULT skipped_barrier: divergence
}

__global__ void different_barriers(float* data) {
  if (threadIdx.x < 32) {
    __syncthreads();  // FAULT different_barriers: divergence
  } else {
    __syncthreads();
  }
}

__global__ void skipped_shuffle(float* data) {
  if (threadIdx.x >= 16) {
    data[0] = __shfl_xor_sync(kAllLanes, 1.0f, 1);  // FAULT skipped_shuffle: divergence
  }
}

__global__ void sum_with_returned_lanes(float* data) {
  if (threadIdx.x >= 20) return;
  float sum = 1;
  for (int step = 16; step > 0; step /= 2) {
    sum += __shfl_down_sync(kAllLanes, sum, step);  // FAULT sum_with_returned_lanes: divergence
  }
  if (threadIdx.x == 0) data[0] = sum;
}

__global__ void tile_for_each_lane(float* data) {
  using namespace nvcuda::wmma;
  __shared__ alignas(32) float tiles[2][16 * 16];
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, 0);
  float* tile = tiles[threadIdx.x % 2];
  store_matrix_sync(tile, sums, 16, mem_row_major);  // FAULT tile_for_each_lane: divergence
}

__global__ void endless_loop(float* data) {
  for (int i = 0; i < 4; i += threadIdx.x) data[1] = 1;  // FAULT endless_loop: endless
}

// Right only if the card can hold all of the blocks at once.
__global__ void wait_for_all_blocks(int* arrived) {
  if (threadIdx.x > 0) return;
  atomicAdd(arrived, 1);
  while (atomicAdd(arrived, 0) < gridDim.x) continue;  // FAULT too_many_to_wait_for: deadlock
}

void too_many_to_wait_for(float* data) { wait_for_all_blocks<<<10000, 1>>>((int*)data); }

// ---- The rest ----

__global__ void failed_assertion(float* data) {
  assert(threadIdx.x < 50);  // FAULT failed_assertion: assertion
}

__global__ void division_by_zero(float* data) {
  data[0] = kCount / threadIdx.x;  // FAULT division_by_zero: arithmetic
}

__global__ void wide_shift(float* data) {
  data[threadIdx.x] = (1u << threadIdx.x) - 1;  // FAULT wide_shift: arithmetic
}

__device__ float doubled(float x) { x *= 2; }  // FAULT missing_return: uninitialized

__global__ void missing_return(float* data) { data[threadIdx.x] = doubled(data[threadIdx.x]); }

// ---- Bugs in host code ----

__global__ void __launch_bounds__(256) fill(float* data) {
  data[threadIdx.x] = 1;  // FAULT host_pointer, use_after_free: out-of-bounds
}

__global__ void nothing() {}

void host_pointer(float*) {
  static float on_host[kCount];
  fill<<<1, 64>>>(on_host);
}

void use_after_free(float* data) {
  float* successor;
  cudaFree(data);
  cudaMalloc(&successor, kCount * sizeof(float));
  fill<<<1, 64>>>(data);
}

void missing_stream_wait(float* data) {
  cudaStream_t first, second;
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  fill<<<1, 64, 0, first>>>(data);
  cudaMemsetAsync(data, 0, sizeof(float), second);  // FAULT missing_stream_wait: race
}

void early_host_read(float*) {
  float* managed;
  cudaMallocManaged(&managed, kCount * sizeof(float));
  fill<<<1, 64>>>(managed);
  printf("%f\n", managed[0]);  // FAULT early_host_read: race
}

void wrong_free(float* data) {
  free(data);  // FAULT wrong_free: host-access
}

void managed_overrun(float*) {
  float* managed;
  cudaMallocManaged(&managed, kCount);
  managed[kCount - 1] = 0;  // FAULT managed_overrun: out-of-bounds
}

__constant__ float gain;

void plain_copy_to_symbol(float* data) {
  cudaMemcpy(&gain, data, 4, cudaMemcpyDefault);  // FAULT plain_copy_to_symbol: host-access
}

void pointer_for_symbol(float* data) {
  const float one = 1;
  cudaMemcpyToSymbol(data, &one, sizeof(one));  // FAULT pointer_for_symbol: invalid-call
}

void copy_to_null(float* data) {
  cudaMemcpy(nullptr, data, 4, cudaMemcpyDeviceToHost);  // FAULT copy_to_null: out-of-bounds
}

__global__ void set(float& value) {
  value = 1;  // FAULT host_reference: out-of-bounds
}

void host_reference(float*) {
  float value;
  set<<<1, 1>>>(value);
}

void uncreated_event(float*) {
  cudaEventRecord(cudaEvent_t{});  // FAULT uncreated_event: invalid-call
}

void unrecorded_event(float*) {
  float milliseconds;
  cudaEvent_t event;
  cudaEventCreate(&event);
  cudaEventElapsedTime(&milliseconds, event, event);  // FAULT unrecorded_event: invalid-call
}

void host_read(float* data) {
  printf("%f\n", data[0]);  // FAULT host_read: host-access
}

void reversed_copy(float* data) {
  float copy[kCount];
  cudaMemcpy(copy, data, sizeof(copy), cudaMemcpyHostToDevice);  // FAULT reversed_copy: host-access
}

void long_copy(float* data) {
  float copy[kCount + 1];
  cudaMemcpy(copy, data, sizeof(copy), cudaMemcpyDeviceToHost);  // FAULT long_copy: out-of-bounds
}

void too_many_threads(float*) {
  nothing<<<1, dim3(64, 32)>>>();  // FAULT too_many_threads: launch
}

void too_tall_grid(float*) {
  nothing<<<dim3(1, 65536), 32>>>();  // FAULT too_tall_grid: launch
}

void empty_grid(float*) {
  nothing<<<kCount / 128, 128>>>();  // FAULT empty_grid: launch
}

void beyond_launch_bounds(float* data) {
  fill<<<1, 512>>>(data);  // FAULT beyond_launch_bounds: launch
}

void shared_memory_not_asked_for(float*) {
  nothing<<<1, 32, 50 * 1024>>>();  // FAULT shared_memory_not_asked_for: launch
}

void forgotten_launch(float* data) {
  fill(data);  // FAULT forgotten_launch: launch
}

void null_pointer(float*) {
  static float* volatile nowhere;
  *nowhere = 1;  // FAULT null_pointer: crash
}

#define KERNEL(name) {#name, [](float* data) { name<<<2, 64, 32 * sizeof(float)>>>(data); }}
#define HOST(name) {#name, name}

const struct {
  const char* name;
  void (*run)(float* data);
} kBugs[] = {
    KERNEL(global_overrun),
    KERNEL(shared_overrun),
    KERNEL(dynamic_overrun),
    KERNEL(row_overrun),
    KERNEL(local_overrun),
    KERNEL(misaligned_vector),
    KERNEL(constant_write),
    KERNEL(unwritten_read),
    KERNEL(unzeroed_counter),
    KERNEL(missing_barrier),
    KERNEL(missing_second_barrier),
    KERNEL(warp_barrier_for_block),
    KERNEL(assumed_lockstep),
    KERNEL(two_writers),
    KERNEL(missing_copy_wait),
    KERNEL(copy_wait_without_barrier),
    KERNEL(missing_atomic),
    KERNEL(missing_fence),
    KERNEL(skipped_barrier),
    KERNEL(different_barriers),
    KERNEL(skipped_shuffle),
    KERNEL(sum_with_returned_lanes),
    KERNEL(tile_for_each_lane),
    KERNEL(endless_loop),
    KERNEL(failed_assertion),
    KERNEL(division_by_zero),
    KERNEL(wide_shift),
    KERNEL(missing_return),
    HOST(too_many_to_wait_for),
    HOST(host_pointer),
    HOST(use_after_free),
    HOST(missing_stream_wait),
    HOST(early_host_read),
    HOST(wrong_free),
    HOST(managed_overrun),
    HOST(plain_copy_to_symbol),
    HOST(pointer_for_symbol),
    HOST(copy_to_null),
    HOST(host_reference),
    HOST(uncreated_event),
    HOST(unrecorded_event),
    HOST(host_read),
    HOST(reversed_copy),
    HOST(long_copy),
    HOST(too_many_threads),
    HOST(too_tall_grid),
    HOST(empty_grid),
    HOST(beyond_launch_bounds),
    HOST(shared_memory_not_asked_for),
    HOST(forgotten_launch),
    HOST(null_pointer),
};

int main(int count, char** arguments) {
  float* data;
  cudaMalloc(&data, kCount * sizeof(float));
  cudaMemset(data, 0, kCount * sizeof(float));
  for (const auto& bug : kBugs) {
    if (count == 1) puts(bug.name);
    if (count > 1 && strcmp(arguments[1], bug.name) == 0) bug.run(data);
  }
}
