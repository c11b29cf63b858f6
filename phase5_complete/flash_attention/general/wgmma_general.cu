// Hopper's attention for any shape and mask: the pipeline of ../wgmma.cuh, run on work.cuh's jobs.
//
// Which blocks of keys a job visits is now known only at run time, and costs reads of global
// memory. So only the producers find out, ahead of time. With each block of K they pass on a
// message that says which block it is and which comes next, and the consumers follow those.
#include <ladder/hopper.cuh>
#include <ladder/tiles.cuh>

#include "results.cuh"
#include "survey.cuh"

using namespace ladder;
using namespace ladder::general_attention;

#ifndef LADDER_VARIANT
#define LADDER_VARIANT half, bool, 256, 256, 128, 80, 2
#endif
using P = Tiling<LADDER_VARIANT>;
using T = P::T;

constexpr int kConsumers = P::kWarps / 4, kThreads = (1 + kConsumers) * kWarpgroupSize;
constexpr int kProducerRegisters = kConsumers <= 2 ? 40 : 56;
constexpr int kConsumerRegisters = kConsumers <= 2 ? 232 : 152;

struct TensorMaps {
  CUtensorMap q, k, v;
};

struct alignas(16) Message {
  Step step, next;
};

// Two jobs may wait with their queries, while one is at work and the one before it is stored.
constexpr int kJobSlots = 4;

template <int kQueryStageCount>
struct Buffers {
  static constexpr int kQueryStages = kQueryStageCount;
  SwizzledTile<T, P::kRows, P::kHeadColumns> q[kQueryStages];
  SwizzledTile<T, P::kKeys, P::kHeadColumns> k[P::kStages];
  SwizzledTile<T, P::kKeys, P::kValueColumns> v[P::kStages];
  Masks<P>::Buffer bias[P::kWarps];
  Message messages[P::kStages];
  Job jobs[kJobSlots];
  Handoff q_handoff[kQueryStages], k_handoff[P::kStages], v_handoff[P::kStages];
};

// Q stays in registers if there is room beside the output, the scores and the weights.
constexpr bool kQueriesInRegisters = P::kHeadDim / 4 + P::kValueDim / 2 + 3 * P::kKeys / 4 <=
                                     kConsumerRegisters - (P::kAddsBias ? 56 : 40);
using Shared = Buffers<!kQueriesInRegisters && sizeof(Buffers<2>) <= LADDER_SHARED_LIMIT ? 2 : 1>;

// The block's job in each round. The grid sweeps back and forth, as in ../wgmma.cuh.
__device__ __forceinline__ int job_index(int round) {
  return round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
}

// BEGIN SOLUTION attention_wgmma_general: Your producers and your consumer go here.
template <typename Buffer>
__device__ __forceinline__ void load_box(Buffer& buffer, const CUtensorMap& map, Handoff& handoff,
                                         int row, int layer, int batch) {
  handoff.full.arrive_expecting(sizeof(Buffer));
#pragma unroll
  for (int panel = 0; panel < Buffer::kPanels; ++panel) {
    tma_load(buffer.panels[panel], map, handoff.full, panel * kPanelColumns, row, layer, batch);
  }
}

__device__ __forceinline__ void produce_queries(Shared& shared, const CUtensorMap& map,
                                                const Work<P>& work) {
  RingPosition<Shared::kQueryStages> at;
  for (int round = 0; job_index(round) < work.count(); ++round, at.advance()) {
    const Job job = work[job_index(round)];
    if (round == 0) wait_for_previous_kernel();
    Handoff& handoff = shared.q_handoff[at.stage];
    handoff.empty.wait(at.parity ^ 1);
    shared.jobs[round % kJobSlots] = job;
    load_box(shared.q[at.stage], map, handoff, job.first_head, job.first_query, job.batch);
  }
}

// A whole warp walks the steps, and one lane copies. `messages` is null for the values.
template <typename Buffer>
__device__ __forceinline__ void produce_blocks(Buffer* buffers, Handoff* handoffs,
                                               Message* messages, const CUtensorMap& map,
                                               const Work<P>& work) {
  RingPosition<P::kStages> at;
  for (int round = 0; job_index(round) < work.count(); ++round) {
    const Job job = work[job_index(round)];
    Steps steps(work, job);
    if (round == 0) wait_for_previous_kernel();
#pragma unroll 1
    for (Step step = steps.first(), next; step.block >= 0; step = next, at.advance()) {
      next = steps.next();
      if (!elect_one()) continue;
      handoffs[at.stage].empty.wait(at.parity ^ 1);
      if (messages) messages[at.stage] = {step, next};
      load_box(buffers[at.stage], map, handoffs[at.stage], step.block * P::kKeys, job.kv_head,
               job.batch);
    }
  }
}

class Consumer {
 public:
  __device__ Consumer(Shared& shared, const Work<P>& work, int warp)
      : shared_(shared), work_(work), warp_(warp), masks_(work, shared.bias[warp], warp) {}

  __device__ __forceinline__ void run() {
    if (warp_ / 4 == kConsumers - 1) pass_turn();
    const Job* job = &shared_.jobs[0];
    FragmentSoftmax<> softmax;
    wait_for_previous_kernel();
    bool more = step<true, false>(*job, softmax);
    for (int round = 1;; ++round) {
#pragma unroll
      for (int i = 0; i < P::kValueDim / 2; ++i) output_[i / 4][i % 4] = 0.0f;
      round_weights();
#pragma unroll 1
      while (more) {
        more = step<false, true>(*job, softmax);
        round_weights();
      }
      if (job_index(round) >= work_.count()) break;

      const Job* next_job = &shared_.jobs[round % kJobSlots];
      FragmentSoftmax<> next_softmax;
      more = step<true, true>(*next_job, next_softmax);
      store_rows(work_, *job, warp_, softmax, output_);
      job = next_job, softmax = next_softmax;
    }
    await_turn();
    start_values();
    pass_turn();
    finish_values();
    store_rows(work_, *job, warp_, softmax, output_);
    if (warp_ / 4 == 0) await_turn();  // takes the last pass, so that no barrier is left half full
  }

 private:
  // The next block's softmax, beside the last block's values. Returns whether the job goes on.
  template <bool kStartsJob, bool kValues>
  __device__ __forceinline__ bool step(const Job& job, FragmentSoftmax<>& softmax) {
    if constexpr (kStartsJob) acquire_queries();
    shared_.k_handoff[k_at_.stage].full.wait(k_at_.parity);
    const Message message = shared_.messages[k_at_.stage];
    const bool more = __any_sync(kFullWarp, message.next.block >= 0);  // uniform, for the compiler
    if constexpr (kStartsJob) masks_.start(job), masks_.fetch(job, message.step);
    await_turn();
    start_scores();
    if constexpr (kValues) start_values();
    pass_turn();

    wgmma_wait<kValues ? 1 : 0>();
    pin_registers(scores_);
    release(shared_.k_handoff, k_at_);
    if (!kQueriesInRegisters && !more) release(shared_.q_handoff, q_at_);
    masks_.apply(scores_, job, message.step);
    masks_.fetch(job, message.next);
    softmax.exponentiate(scores_, Masks<P>::exponent_scale(work_));
    pin_registers(scores_);

    if (!kStartsJob && softmax.moved) {  // the branch keeps the wait behind the exponentials
      wgmma_wait<0>();
      pin_registers(output_);
      softmax.correct(output_);
      pin_registers(output_);
    }
    if constexpr (kValues) finish_values();
    return more;
  }

  __device__ __forceinline__ void acquire_queries() {
    shared_.q_handoff[q_at_.stage].full.wait(q_at_.parity);
    if constexpr (kQueriesInRegisters) {
      const int row = 16 * warp_ + threadIdx.x % 16, column = threadIdx.x % kWarpSize / 16 * 8;
#pragma unroll
      for (int i = 0; i < P::kHeadDim / 16; ++i) {
        ldmatrix_x4(queries_[i], shared_.q[0].chunk(row, 16 * i + column));
      }
      fence_async_proxy();  // these reads come before the next TMA write
      release(shared_.q_handoff, q_at_);
    }
  }

  __device__ __forceinline__ void start_scores() {
    auto& q = shared_.q[q_at_.stage];
    auto& k = shared_.k[k_at_.stage];
    const uint64_t a = describe_panel(q.panels[0][warp_ / 4 * 64]), b = describe_panel(&k);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < P::kHeadDim / 16; ++i) {
      const uint64_t keys = advance_panel(b, i / 4 * k.kPanelBytes + i % 4 * 32);
      if constexpr (kQueriesInRegisters) {
        wgmma<T>(scores_, queries_[i], keys, i > 0);
      } else {
        wgmma<T>(scores_, advance_panel(a, i / 4 * q.kPanelBytes + i % 4 * 32), keys, i > 0);
      }
    }
    wgmma_commit();
  }

  __device__ __forceinline__ void round_weights() {
#pragma unroll
    for (int i = 0; i < P::kKeys / 16; ++i) round_fragment<T>(weights_[i], scores_, i);
  }

  __device__ __forceinline__ void start_values() {
    auto& v = shared_.v[v_at_.stage];
    const uint64_t b = describe_panel(&v, v.kPanelBytes);
    shared_.v_handoff[v_at_.stage].full.wait(v_at_.parity);
    pin_registers(output_), pin_registers(weights_);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < P::kKeys / 16; ++i) {
      wgmma<T, Major::kN>(output_, weights_[i], advance_panel(b, 16 * i * kPanelRowBytes), true);
    }
    wgmma_commit();
  }

  __device__ __forceinline__ void finish_values() {
    wgmma_wait<0>();
    pin_registers(output_);
    release(shared_.v_handoff, v_at_);
  }

  // Each lane reads the messages and jobs itself, and so arrives itself.
  template <int kStages>
  __device__ __forceinline__ static void release(Handoff* handoffs, RingPosition<kStages>& at) {
    handoffs[at.stage].empty.arrive();
    at.advance();
  }

  __device__ __forceinline__ void await_turn() const {
    if (kConsumers > 1) named_barrier_sync(1 + warp_ / 4, 2 * kWarpgroupSize);
  }

  __device__ __forceinline__ void pass_turn() const {
    const int next = warp_ / 4 == kConsumers - 1 ? 0 : warp_ / 4 + 1;
    if (kConsumers > 1) named_barrier_arrive(1 + next, 2 * kWarpgroupSize);
  }

  Shared& shared_;
  const Work<P>& work_;
  const int warp_;  // among the consumers' warps
  Masks<P> masks_;
  RingPosition<Shared::kQueryStages> q_at_;
  RingPosition<P::kStages> k_at_, v_at_;
  uint32_t queries_[P::kHeadDim / 16][4], weights_[P::kKeys / 16][4];
  float scores_[P::kKeys / 8][4], output_[P::kValueDim / 8][4];
};
// END SOLUTION

__global__ void __launch_bounds__(kThreads, 1)
    wgmma_general_kernel(const __grid_constant__ TensorMaps maps,
                         const __grid_constant__ Work<P> work) {
  extern __shared__ __align__(1024) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  // BEGIN SOLUTION attention_wgmma_general: Your kernel of attention_wgmma, on the jobs
  //   work[job_index(round)]. Walk a job's blocks with Steps, mask them with Masks, and end with
  //   store_rows(). Q's box is (column, first head, first query, batch).
  const int warp = warp_index(), lane = threadIdx.x % kWarpSize;
  if (warp == 0) {
    if (lane < Shared::kQueryStages) shared.q_handoff[lane].init(P::kWarps * kWarpSize);
    if (lane < P::kStages) shared.k_handoff[lane].init(P::kWarps * kWarpSize);
    if (lane < P::kStages) shared.v_handoff[lane].init(P::kWarps * kWarpSize);
    fence_barrier_init();
  } else if (threadIdx.x == kWarpSize) {
    prefetch_tensor_map(maps.q), prefetch_tensor_map(maps.k), prefetch_tensor_map(maps.v);
  }
  __syncthreads();  // nobody touches a barrier before it is set up
  allow_next_kernel();

  if (warp < 4) {
    if constexpr (kConsumers > 1) shrink_registers<kProducerRegisters>();
    if (warp == 0 && elect_one()) produce_queries(shared, maps.q, work);
    if (warp == 1) produce_blocks(shared.k, shared.k_handoff, shared.messages, maps.k, work);
    if (warp == 2) produce_blocks(shared.v, shared.v_handoff, nullptr, maps.v, work);
  } else {
    if constexpr (kConsumers > 1) grow_registers<kConsumerRegisters>();
    Consumer(shared, work, warp - 4).run();
  }
  // END SOLUTION
}

// A map whose dimensions are the view's 3, `rows`, `layers` and 0.
CUtensorMap map_of(const View<const T>& view, int rows, int box_rows, int layers, int box_layers) {
  return make_tensor_map<4>(
      view.data, {view.size[3], view.size[rows], view.size[layers], view.size[0]},
      {1, view.stride[rows], view.stride[layers], view.stride[0]}, box_rows, box_layers);
}

void attention_wgmma_general(Work<P>::Given problem, cudaStream_t stream) {
  const Work<P> work(problem);
  const TensorMaps maps{map_of(work.q, 1, 1 << work.packing, 2, work.tile_queries),
                        map_of(work.k, 2, P::kKeys, 1, 1), map_of(work.v, 2, P::kKeys, 1, 1)};
  survey(work, stream);
  launch_overlapped(wgmma_general_kernel, min(work.count(), multiprocessor_count()), kThreads,
                    sizeof(Shared), stream, maps, work);
  merge_splits(work, stream);
}

LADDER_BIND(attention_wgmma_general)
