// A kernel that does to shared memory whatever a script says.
#include <ladder/bind.cuh>

using namespace ladder;

enum Action { kRead, kWrite, kAtomic, kSyncBlock, kSyncWarp, kShuffle };

struct Step {
  int action, thread, offset, bytes;
  unsigned mask;
};

template <typename T>
__device__ void touch(char* address, Step step, int* sink) {
  if (step.action == kRead) *sink += *reinterpret_cast<T*>(address);
  if (step.action == kWrite) *reinterpret_cast<T*>(address) = T(0x01010101 * (threadIdx.x + 1));
}

__global__ void script_kernel(const Step* steps, int count, int* sink) {
  __shared__ alignas(8) char memory[8];
  if (threadIdx.x < 8) memory[threadIdx.x] = 0;
  __syncthreads();
  for (int i = 0; i < count; ++i) {
    const Step step = steps[i];
    const bool in_mask = threadIdx.x / kWarpSize == step.thread / kWarpSize &&
                         (step.mask >> threadIdx.x % kWarpSize & 1);
    if (step.action == kSyncBlock) __syncthreads();
    if (step.action == kSyncWarp && in_mask) __syncwarp(step.mask);
    if (step.action == kShuffle) __shfl_xor_sync(kFullWarp, i, 1);
    if (threadIdx.x != step.thread) continue;
    char* address = memory + step.offset;
    if (step.action == kAtomic) atomicAdd(reinterpret_cast<int*>(address), 1);
    step.bytes == 1 ? touch<char>(address, step, sink) : touch<int>(address, step, sink);
  }
}

void script(const int* steps, int count, int* sink, cudaStream_t stream) {
  script_kernel<<<1, 3 * kWarpSize, 0, stream>>>(reinterpret_cast<const Step*>(steps), count, sink);
}

LADDER_BIND(script)
