// How warps with different jobs wait for each other and for the copy engine.
#pragma once

#include <ladder/launch.cuh>
#include <ladder/ptx.cuh>

// How many times longer a wait may take: more under a tool such as compute-sanitizer.
#ifndef LADDER_SLOWDOWN
#define LADDER_SLOWDOWN 1
#endif

namespace ladder {

constexpr int kWarpgroupSize = 4 * kWarpSize;

// A barrier in shared memory that counts arrivals and bytes. When both are complete, its phase
// flips and it starts over. Arriving never blocks, and waiting does not count as arriving.
class MBarrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  // Arrives, and holds the phase open until copies have delivered that many bytes.
  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  // Arrives on this barrier's copy in another block of the cluster.
  __device__ void arrive_in_block(int rank) {
    uint32_t remote;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address()), "r"(rank));
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(remote) : "memory");
  }

  // Returns once the phase of this parity is complete. On a new barrier, parity 1 counts as
  // complete. A wait that nothing will end stops the kernel with an error, and does not hang the
  // GPU.
  __device__ void wait(uint32_t parity) {
    constexpr long long kPatienceInCycles = (1LL << 33) * LADDER_SLOWDOWN;  // about five seconds
    if (try_wait(parity)) return;
    const long long start = clock64();
    while (!try_wait(parity)) {
      // An illegal store, since __trap() makes ptxas ignore the registers that setmaxnreg grants.
      if (clock64() - start > kPatienceInCycles) asm volatile("st.global.u32 [%0], 0;" ::"l"(0LL));
    }
  }

  __device__ uint32_t address() const { return shared_address(&state_); }

 private:
  __device__ bool try_wait(uint32_t parity) {
    uint32_t done;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, "
        "p; }"
        : "=r"(done)
        : "r"(address()), "r"(parity)
        : "memory");
    return done;
  }

  uint64_t state_;
};

// Follows the init() calls, before the block's or the cluster's first barrier.
__device__ __forceinline__ void fence_barrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// A position in a ring of buffers. The parity flips on each lap.
template <int kStages>
struct RingPosition {
  int stage = 0;
  uint32_t parity = 0;

  __device__ void advance() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
};

// The two barriers that guard one buffer between a producer and its consumers.
struct Handoff {
  MBarrier full, empty;

  __device__ void init(int consumer_arrivals) {
    full.init(1);
    empty.init(consumer_arrivals);
  }

  // The producer: waits for the consumers to be done with the last lap, and announces the copy.
  __device__ void begin_fill(uint32_t parity, int bytes) {
    empty.wait(parity ^ 1);
    full.arrive_expecting(bytes);
  }
};

// A barrier for `threads` of the block's threads. Id 0 is __syncthreads()'s; 1 to 15 are free.
__device__ __forceinline__ void named_barrier_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

__device__ __forceinline__ void named_barrier_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// True in one lane of a converged warp.
__device__ __forceinline__ bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

// The shuffle tells the compiler that a warp agrees, so what follows can use uniform registers.
__device__ __forceinline__ int warp_index() {
  return __shfl_sync(kFullWarp, threadIdx.x / kWarpSize, 0);
}

// A warpgroup gives registers back to the block's pool, or takes more from it.
template <int kRegisters>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace ladder
