// A kernel that does to one word, in shared or in global memory, whatever a script says.
#include <ladder/bind.cuh>

using namespace ladder;

constexpr int kThreads = 3 * kWarpSize;

enum Action { kRead, kWrite, kAtomic, kSyncBlock, kSyncWarp, kShuffle, kFence, kSend, kReceive };

struct Step {
  int action, thread, offset, bytes;  // a message's `offset` names its flag
  unsigned mask;
};

template <typename T>
__device__ void touch(char* address, Step step, int me, int* sink) {
  if (step.action == kRead) sink[me] += *reinterpret_cast<T*>(address);
  if (step.action == kWrite) *reinterpret_cast<T*>(address) = T(0x01010101 * (me + 1));
}

__global__ void script_kernel(const Step* steps, int count, char* global, int* flags, int* sink) {
  __shared__ alignas(8) char shared[8];
  if (threadIdx.x < 8) shared[threadIdx.x] = 0;
  __syncthreads();
  const int me = blockIdx.x * kThreads + threadIdx.x;
  for (int i = 0; i < count; ++i) {
    const Step step = steps[i];
    const bool in_mask =
        me / kWarpSize == step.thread / kWarpSize && (step.mask >> me % kWarpSize & 1);
    if (step.action == kSyncBlock && blockIdx.x == step.thread / kThreads) __syncthreads();
    if (step.action == kSyncWarp && in_mask) __syncwarp(step.mask);
    if (step.action == kShuffle) __shfl_xor_sync(kFullWarp, i, 1);
    if (me != step.thread) continue;
    if (step.action == kFence) __threadfence();
    if (step.action == kSend) atomicExch(&flags[step.offset], 1);
    while (step.action == kReceive && atomicAdd(&flags[step.offset], 0) == 0) continue;
    char* address = (global ? global : shared) + step.offset;
    if (step.action == kAtomic) atomicAdd(reinterpret_cast<int*>(address), 1);
    step.bytes == 1 ? touch<char>(address, step, me, sink) : touch<int>(address, step, me, sink);
  }
}

void script(const int* steps, int count, int blocks, int* global, int* flags, int* sink,
            cudaStream_t stream) {
  script_kernel<<<blocks, kThreads, 0, stream>>>(reinterpret_cast<const Step*>(steps), count,
                                                 reinterpret_cast<char*>(global), flags, sink);
}

LADDER_BIND(script)
