// Attention's backward pass on Hopper: five products a step, and no weight in global memory.
//
// A block keeps 128 keys and their values, 64 for each consumer, and walks the queries that see
// them. Scores are computed transposed, a key to a row. Then P and dS are left operands as they
// stand in the registers, and dK and dV never leave those:
//
//   S^T = K Q^T     dP^T = V dO^T     dV += P^T dO     dK += dS^T Q     dQ += dS K
//
// Only dQ sums over the keys. So dS also visits shared memory, each consumer multiplies half of it
// with all 128 keys, and the copy engine adds the result to global memory.
//
// 10 Nq Nk D FLOPs a head. Each block of keys reads Q and dO from L2, and adds 4 Nq D bytes to it.
#include <ladder/hopper.cuh>
#include <ladder/hopper/bulk.cuh>
#include <ladder/tiles.cuh>

#include "../flash_attention/problem.cuh"
#include "wgmma_passes.cuh"

using namespace ladder;
using namespace ladder::attention_backward;

#ifndef LADDER_VARIANT
#define LADDER_VARIANT half, 128
#endif

template <typename Element, int kSize>
struct Variant {
  using T = Element;
  static constexpr int kHeadDim = kSize;
};
using T = Variant<LADDER_VARIANT>::T;
constexpr int kHeadDim = Variant<LADDER_VARIANT>::kHeadDim;
using Problem = Gradients<T, kHeadDim>;

constexpr int kKeys = 128, kQueries = Problem::kQueries;
constexpr int kConsumerWarps = 8, kThreads = 3 * kWarpgroupSize;
// Taking dQ a step late lets the two consumers drift apart, so that one multiplies while the other
// does arithmetic. At D = 64 a step has twice the queries, and there are no registers for it.
constexpr bool kDefersDq = kHeadDim == 128;
constexpr int kKeyStages = kHeadDim == 64 ? 2 : 1, kQueryStages = kHeadDim == 64 ? 2 : 3;

struct TensorMaps {
  CUtensorMap q, k, v, d_out, dk, dv;
};

// A tile of keys, with the blocks of queries from `first_block` on, of each head in its group.
struct Job {
  int batch, kv_head, first_key, first_head, end_head, first_block;
  bool is_last;  // of this block's
};

struct Shared {
  SwizzledTile<T, kKeys, kHeadDim> k[kKeyStages], v[kKeyStages];
  SwizzledTile<T, kQueries, kHeadDim> q[kQueryStages], d_out[kQueryStages];
  SwizzledTile<T, kKeys, kQueries> d_scores[2];
  union Outbox {  // a warp's
    float4 dq[8][kWarpSize];
    SwizzledTile<T, 16, 64> panels[2];  // of dK or dV
  } outboxes[kConsumerWarps];
  float2 statistics[kQueryStages][2][kQueries / 2];
  int first_queries[kKeys];
  Job jobs[2][kKeyStages];  // by lap and stage: a job is still read after its keys have gone
  Handoff key_handoff[kKeyStages], query_handoff[kQueryStages];
  Handoff d_scores_handoff[2];
};

struct Jobs {
  TileOrder order;
  int group, last_first_key;

  explicit Jobs(const Problem& g)
      : order(g.k.size[0], g.k.size[1], g.k.size[1], g.keys(), kKeys,
              g.diagonal < g.keys() ? g.q.size[1] / g.k.size[1] * g.queries() * kHeadDim * 8 : 0),
        group(g.heads() / g.k.size[1]),
        last_first_key((g.keys() - 1) / kKeys * kKeys) {}

  // The grid sweeps back and forth over the order, as in the forward pass.
  __device__ static int index(int round) {
    return round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
  }

  __device__ bool has(int round) const { return index(round) < order.count(); }

  // Keys that no query sees visit the last block all the same, and so arrive at their zeros.
  __device__ Job at(const Problem& g, int round) const {
    const Tile tile = order[index(round)];
    const int first_key = last_first_key - tile.first_query;  // here the first tile is the longest
    const int first_block = min(max(first_key - g.diagonal, 0) / kQueries, g.blocks() - 1);
    return {tile.batch,  tile.head,      first_key, tile.head * group, tile.head * group + group,
            first_block, !has(round + 1)};
  }
};

// BEGIN SOLUTION attention_backward_wgmma: Your producers and your consumer go here.
template <typename Buffer>
__device__ __forceinline__ void load_rows(Buffer& buffer, const CUtensorMap& map, MBarrier& full,
                                          int row, int head, int batch) {
#pragma unroll
  for (int panel = 0; panel < Buffer::kPanels; ++panel) {
    tma_load(buffer.panels[panel], map, full, panel * kPanelColumns, row, head, batch);
  }
}

__device__ __forceinline__ void produce_keys(Shared& shared, const TensorMaps& maps,
                                             const Problem& g, const Jobs& jobs) {
  RingPosition<kKeyStages> at;
  for (int round = 0; jobs.has(round); ++round, at.advance()) {
    const Job job = jobs.at(g, round);
    Handoff& handoff = shared.key_handoff[at.stage];
    handoff.empty.wait(at.parity ^ 1);
    shared.jobs[at.parity][at.stage] = job;
    handoff.full.arrive_expecting(2 * sizeof(shared.k[0]));
    load_rows(shared.k[at.stage], maps.k, handoff.full, job.first_key, job.kv_head, job.batch);
    load_rows(shared.v[at.stage], maps.v, handoff.full, job.first_key, job.kv_head, job.batch);
  }
}

__device__ __forceinline__ void produce_queries(Shared& shared, const TensorMaps& maps,
                                                const Problem& g, const Jobs& jobs) {
  RingPosition<kQueryStages> at;
  for (int round = 0; jobs.has(round); ++round) {
    const Job job = jobs.at(g, round);
    for (int head = job.first_head; head < job.end_head; ++head) {
#pragma unroll 1
      for (int block = job.first_block; block < g.blocks(); ++block, at.advance()) {
        Handoff& handoff = shared.query_handoff[at.stage];
        handoff.begin_fill(at.parity, 2 * sizeof(shared.q[0]) + sizeof(shared.statistics[0]));
        load_rows(shared.q[at.stage], maps.q, handoff.full, block * kQueries, head, job.batch);
        load_rows(shared.d_out[at.stage], maps.d_out, handoff.full, block * kQueries, head,
                  job.batch);
        bulk_load(shared.statistics[at.stage],
                  g.statistics + g.block_index(job.batch, head, block) * 2 * kQueries,
                  sizeof(shared.statistics[0]), handoff.full);
      }
    }
  }
}

class Consumer {
  static constexpr int kChunks = kQueries / 8;

 public:
  __device__ Consumer(Shared& shared, const Problem& g, int warp)
      : shared_(shared), g_(g), warp_(warp) {}

  // Does the next job, and returns whether another follows.
  __device__ __forceinline__ bool run(const TensorMaps& maps) {
    const Job& job = shared_.jobs[key_at_.parity][key_at_.stage];
#pragma unroll
    for (int i = 0; i < kHeadDim / 2; ++i) dk_[i / 4][i % 4] = dv_[i / 4][i % 4] = 0.0f;
    shared_.key_handoff[key_at_.stage].full.wait(key_at_.parity);
    find_first_queries(job);

    // The shuffles tell the compiler that a warp agrees, so the counters take no lane's register.
    const int first_block = __shfl_sync(kFullWarp, job.first_block, 0);
    const int heads = __shfl_sync(kFullWarp, job.end_head - job.first_head, 0);
    int block = first_block,
        index = __shfl_sync(kFullWarp, int(g_.block_index(job.batch, job.first_head, block)), 0);
    if constexpr (kDefersDq) step<false>(block * kQueries, 0);
#pragma unroll 1
    for (int left = heads * (g_.blocks() - block) - kDefersDq; left > 0; --left) {
      const bool wraps = block + 1 == g_.blocks();
      const int next = wraps ? first_block : block + 1;
      step<true>((kDefersDq ? next : block) * kQueries, index);
      block = next, index += wraps ? 1 + first_block : 1;
    }

    float dq[8][4];
    if constexpr (kDefersDq) {
      store(dv_, 1.0f, maps.dv, job);
      start_dq(dq, shared_steps_ - 1);
      wgmma_wait<0>();
      release(shared_.key_handoff, key_at_);
      finish_dq(dq, shared_steps_ - 1, index);
    } else {
      release(shared_.key_handoff, key_at_);
      store(dv_, 1.0f, maps.dv, job);
    }
    store(dk_, g_.scale, maps.dk, job);
    return !__any_sync(kFullWarp, job.is_last);
  }

 private:
  // Each piece of arithmetic runs while the tensor cores work on the product started last.
  template <bool kOwesDq>
  __device__ __forceinline__ void step(int first_query, int owed) {
    auto &q = shared_.q[query_at_.stage], &d_out = shared_.d_out[query_at_.stage];
    const auto& [levels, deltas] = shared_.statistics[query_at_.stage];
    float weights[kChunks][4], d_weights[kChunks][4];
    uint32_t rounded_weights[kChunks / 2][4], d_scores[kChunks / 2][4];

    shared_.query_handoff[query_at_.stage].full.wait(query_at_.parity);
    start_row_products(weights, shared_.k[key_at_.stage], q, false);
    // The warp would only wait now. So it has the tensor cores subtract delta, and sends dQ.
    for_each(d_weights, deltas, [](float& x, float delta) { x = -delta; });
    pin_registers(d_weights);
    start_row_products(d_weights, shared_.v[key_at_.stage], d_out, true);
    send_dq();

    wgmma_wait<1>();
    pin_registers(weights);
    if (__builtin_expect(first_query < last_first_query_, 0))
      hide_early_queries(weights, first_query);
    const float exponent_scale = g_.scale * kLog2E;
    for_each(weights, levels,
             [&](float& x, float level) { x = fast_exp2((x - level) * exponent_scale); });
    round_all(rounded_weights, weights);
    start_sums(dv_, rounded_weights, d_out);

    wgmma_wait<1>();
    pin_registers(d_weights);
#pragma unroll
    for (int i = 0; i < 4 * kChunks; ++i) d_weights[i / 4][i % 4] *= weights[i / 4][i % 4];
    round_all(d_scores, d_weights);

    float dq[8][4];
    share(d_scores);
    if constexpr (!kDefersDq) start_sums(dk_, d_scores, q);  // while the consumers meet
    announce_share();
    if constexpr (kOwesDq) start_dq(dq, shared_steps_ - 1 - kDefersDq);
    if constexpr (kDefersDq) start_sums(dk_, d_scores, q);
    if constexpr (kOwesDq) {
      wgmma_wait<kDefersDq>();
      finish_dq(dq, shared_steps_ - 1 - kDefersDq, owed);
    }
    wgmma_wait<0>();
    pin_registers(dk_), pin_registers(dv_), pin_registers(rounded_weights), pin_registers(d_scores);
    release(shared_.query_handoff, query_at_);
  }

  __device__ __forceinline__ void finish_dq(float (&dq)[8][4], unsigned step, int index) {
    pin_registers(dq);
    if (lane() == 0) shared_.d_scores_handoff[step % 2].empty.arrive();
    auto& outbox = free_outbox().dq;
    const unsigned own = lane();
#pragma unroll
    for (int j = 0; j < 8; ++j) outbox[j][own] = {dq[j][0], dq[j][1], dq[j][2], dq[j][3]};
    unsent_ = index;
  }

  // Its fence waits for finish_dq()'s stores, which is why it comes later.
  __device__ __forceinline__ void send_dq() {
    if (unsent_ < 0) return;
    send([&] {
      auto& outbox = shared_.outboxes[warp_].dq;
      bulk_add(g_.dq_sums + int64_t(unsent_) * kStepValues + warp_ * kPatchValues, outbox,
               sizeof(outbox));
    });
    unsent_ = -1;
  }

  // products[key, query] = this warpgroup's rows of `keys`, times the rows of `queries`; or +=.
  template <typename Keys, typename Queries>
  __device__ __forceinline__ void start_row_products(float (&products)[kChunks][4], Keys& keys,
                                                     Queries& queries, bool adds) {
    const uint64_t a = describe_panel(keys.panels[0][warp_ / 4 * 64]), b = describe_panel(&queries);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < kHeadDim / 16; ++i) {
      wgmma<T>(products, advance_panel(a, i / 4 * keys.kPanelBytes + i % 4 * 32),
               advance_panel(b, i / 4 * queries.kPanelBytes + i % 4 * 32), adds || i > 0);
    }
    wgmma_commit();
  }

  // sums[key, column] += factors[key, query] rows[query, column]
  template <typename Rows>
  __device__ __forceinline__ void start_sums(float (&sums)[kHeadDim / 8][4],
                                             uint32_t (&factors)[kChunks / 2][4], Rows& rows) {
    const uint64_t b = describe_panel(&rows, rows.kPanelBytes);
    pin_registers(sums), pin_registers(factors);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < kChunks / 2; ++i) {
      wgmma<T, Major::kN>(sums, factors[i], advance_panel(b, 16 * i * kPanelRowBytes), true);
    }
    wgmma_commit();
  }

  __device__ __forceinline__ void share(const uint32_t (&d_scores)[kChunks / 2][4]) {
    auto& tile = shared_.d_scores[shared_steps_ % 2];
    shared_.d_scores_handoff[shared_steps_ % 2].empty.wait(shared_steps_ / 2 % 2 ^ 1);
    // tile.chunk()'s addresses, in fewer instructions.
    const unsigned row = 16 * warp_ + lane() % 16, column = 8 * swizzled_chunk(row, lane() / 16);
#pragma unroll
    for (int i = 0; i < kChunks / 2; ++i) {
      stmatrix_x4(&tile.panels[i / 4][row][column ^ i % 4 * 16], d_scores[i]);
    }
  }

  __device__ __forceinline__ void announce_share() {
    fence_async_proxy();
    __syncwarp();
    if (lane() == 0) shared_.d_scores_handoff[shared_steps_ % 2].full.arrive();
    ++shared_steps_;
  }

  // The two warpgroups divide the queries between them at D = 64, and the columns at D = 128.
  __device__ __forceinline__ void start_dq(float (&dq)[8][4], unsigned step) {
    const int own = warp_ / 4;
    const uint64_t a = describe_panel(shared_.d_scores[step % 2].panels[kHeadDim == 64 ? own : 0]);
    const uint64_t b = describe_panel(shared_.k[key_at_.stage].panels[kHeadDim == 64 ? 0 : own]);
    shared_.d_scores_handoff[step % 2].full.wait(step / 2 % 2);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < kKeys / 16; ++i) {
      const int down = 16 * i * kPanelRowBytes;
      wgmma<T, Major::kN, Major::kM>(dq, advance_panel(a, down), advance_panel(b, down), i > 0);
    }
    wgmma_commit();
  }

  __device__ __forceinline__ void store(float (&sums)[kHeadDim / 8][4], float factor,
                                        const CUtensorMap& map, const Job& job) {
#pragma unroll
    for (int i = 0; i < kHeadDim / 2; ++i) sums[i / 4][i % 4] *= factor;
    send_dq();
    auto& panels = free_outbox().panels;
    const unsigned row = lane() % 16, column = lane() / 16 * 8;
#pragma unroll
    for (int i = 0; i < kHeadDim / 16; ++i) {
      uint32_t rounded[4];
      round_fragment<T>(rounded, sums, i);
      stmatrix_x4(panels[i / 4].chunk(row, i % 4 * 16 + column), rounded);
    }
    send([&] {
#pragma unroll
      for (int p = 0; p < kHeadDim / 64; ++p) {
        tma_store(map, &panels[p], 64 * p, job.first_key + 16 * warp_, job.kv_head, job.batch);
      }
    });
  }

  __device__ __forceinline__ Shared::Outbox& free_outbox() {
    tma_store_wait<0>();
    __syncwarp();  // only the lane that sent it knows when it has left
    return shared_.outboxes[warp_];
  }

  template <typename Copies>
  __device__ __forceinline__ static void send(Copies start_copies) {
    fence_async_proxy();
    __syncwarp();  // every lane's part is in place
    if (lane() == 0) start_copies(), tma_store_commit();
  }

  // For each of this warp's keys, the first query that sees it.
  __device__ __forceinline__ void find_first_queries(const Job& job) {
    const int row = 16 * warp_ + lane() % 16, key = job.first_key + row;
    const bool seen =
        key < g_.keys() && (!g_.key_mask.data || *g_.key_mask.at(job.batch, job.kv_head, key));
    const int first_query = seen ? key - g_.diagonal : INT32_MAX;
    if (lane() < 16) shared_.first_queries[row] = first_query;
    last_first_query_ = __reduce_max_sync(kFullWarp, first_query);
    __syncwarp();
  }

  __device__ __forceinline__ void hide_early_queries(float (&products)[kChunks][4],
                                                     int first_query) {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int hidden = max(shared_.first_queries[16 * warp_ + lane() / 4 + 8 * lower], 0) -
                         first_query - int(lane()) % 4 * 2;
#pragma unroll
      for (int i = 0; i < 2 * kChunks; ++i) {
        if (i / 2 * 8 + i % 2 < hidden) products[i / 2][2 * lower + i % 2] = -INFINITY;
      }
    }
  }

  // Calls change(x, the number of x's query) for each of this lane's values.
  template <typename Change>
  __device__ __forceinline__ static void for_each(float (&x)[kChunks][4], const float2* numbers,
                                                  Change change) {
#pragma unroll
    for (int j = 0; j < kChunks; ++j) {
      const float2 pair = numbers[4 * j + threadIdx.x % 4];
#pragma unroll
      for (int i = 0; i < 4; ++i) change(x[j][i], i % 2 ? pair.y : pair.x);
    }
  }

  __device__ __forceinline__ static void round_all(uint32_t (&to)[kChunks / 2][4],
                                                   const float (&from)[kChunks][4]) {
#pragma unroll
    for (int i = 0; i < kChunks / 2; ++i) round_fragment<T>(to[i], from, i);
  }

  // Each lane reads the statistics and jobs itself, and so arrives itself.
  template <int kStages>
  __device__ __forceinline__ static void release(Handoff* handoffs, RingPosition<kStages>& at) {
    handoffs[at.stage].empty.arrive();
    at.advance();
  }

  // Read anew each time: the compiler would keep every address made from it in a register.
  __device__ __forceinline__ static unsigned lane() {
    unsigned id;
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(id));
    return id;
  }

  Shared& shared_;
  const Problem& g_;
  const int warp_;  // among the consumers' warps
  RingPosition<kKeyStages> key_at_;
  RingPosition<kQueryStages> query_at_;
  unsigned shared_steps_ = 0;  // whose dS this warp has written
  int unsent_ = -1;            // the block of queries whose dQ waits in the outbox
  int last_first_query_;
  float dk_[kHeadDim / 8][4], dv_[kHeadDim / 8][4];
};
// END SOLUTION

__global__ void __launch_bounds__(kThreads, 1)
    backward_kernel(const __grid_constant__ TensorMaps maps, const __grid_constant__ Problem g,
                    const __grid_constant__ Jobs jobs) {
  extern __shared__ __align__(1024) unsigned char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  // BEGIN SOLUTION attention_backward_wgmma: Set up the barriers, and let producers and consumers
  //   loop over jobs.at(g, round). Consumer warp w adds patch w of each step's dQ, unscaled, to
  //   g.dq_sums. dK and dV leave through their maps, whose boxes have 16 rows.
  const int warp = warp_index();
  if (threadIdx.x == 0) {
    for (Handoff& handoff : shared.key_handoff) handoff.init(kConsumerWarps * kWarpSize);
    for (Handoff& handoff : shared.query_handoff) handoff.init(kConsumerWarps * kWarpSize);
    for (Handoff& handoff : shared.d_scores_handoff)
      handoff.full.init(kConsumerWarps), handoff.empty.init(kConsumerWarps);
    fence_barrier_init();
  }
  __syncthreads();  // nobody touches a barrier before it is set up
  allow_next_kernel();
  wait_for_previous_kernel();

  if (warp < 4) {
    shrink_registers<24>();
    if (warp == 0 && elect_one()) produce_keys(shared, maps, g, jobs);
    if (warp == 1 && elect_one()) produce_queries(shared, maps, g, jobs);
  } else {
    grow_registers<240>();
    Consumer consumer(shared, g, warp - 4);
    while (consumer.run(maps)) continue;
    tma_store_wait<0>();  // shared memory must outlive the copies
  }
  // END SOLUTION
}

template <typename Element>
CUtensorMap map_of(const View<Element>& view, int box_rows) {
  return make_tensor_map<4>(view.data, {view.size[3], view.size[2], view.size[1], view.size[0]},
                            {1, view.stride[2], view.stride[1], view.stride[0]}, box_rows);
}

void attention_backward_wgmma(Problem g, cudaStream_t stream) {
  const int64_t blocks = g.block_index(g.q.size[0], 0, 0);
  require(blocks < (1LL << 31), "attention takes fewer than 2^31 blocks of queries");
  const TensorMaps maps{map_of(g.q, kQueries),     map_of(g.k, kKeys), map_of(g.v, kKeys),
                        map_of(g.d_out, kQueries), map_of(g.dk, 16),   map_of(g.dv, 16)};
  const Jobs jobs(g);
  launch_overlapped(prepare_kernel<T, kHeadDim>, blocks, kPassThreads, 0, stream, g);
  launch_overlapped(backward_kernel, min(jobs.order.count(), multiprocessor_count()), kThreads,
                    sizeof(Shared), stream, maps, g, jobs);
  launch_overlapped(finish_kernel<T, kHeadDim>, blocks, kPassThreads, 0, stream, g);
}

LADDER_BIND(attention_backward_wgmma)
