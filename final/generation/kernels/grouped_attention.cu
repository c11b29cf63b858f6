// Attention split over the keys, for a large cache: on the tensor cores, a block to a KV head.
//
// split_attention.cu reads a key again for each head that shares it. Here up to 8 such heads are
// the rows of one product, so the cache is read once. A warp takes 16 keys at a time, straight into
// registers. A quad of lanes stands for a head in the scores, and for an octet of the output.
#include "attention.cuh"
#include "formats.cuh"

using namespace ladder;

constexpr int kHeads = 8, kKeys = 16, kChunk = 8 * kOctet;

// A warp's online softmax, for heads of up to kChunks x 64 values.
template <typename T, int kChunks>
struct WarpAttention {
  using Softmax = OnlineSoftmax<T, kChunks * kChunk / kOctet>;
  using Words = Pack<uint32_t, 4>;  // an octet

  const int D;
  Words q[2 * kChunks];
  float largest = -FLT_MAX, total = 0.0f;  // of head quad(); `total` is this lane's share
  float sums[kChunks][4][4] = {};          // of the heads 2 * quarter() and the next

  __device__ Words load(const T* row, int column, bool exists) const {
    return exists && column < D ? bit_cast<Words>(stream_16_bytes(row + column)) : Words{};
  }

  // A dot product's terms may come in any order, so a quad reads a query and a key alike.
  __device__ void load_by_quad(Words (&to)[2 * kChunks], const T* row, bool exists) const {
#pragma unroll
    for (int i = 0; i < 2 * kChunks; ++i) to[i] = load(row, (4 * i + quarter()) * kOctet, exists);
  }

  // Takes in the first `count` of 16 keys, which is at least one.
  __device__ void add(const T* keys, const T* values, int count, float scale) {
    // This lane gets the scores of four keys, and holds an octet of the same keys' values.
    const auto own_key = [](int i) { return i / 2 * 8 + 2 * quarter() + i % 2; };
    Words k[2][2 * kChunks], v[kChunks][4];
#pragma unroll
    for (int t = 0; t < 2; ++t)
      load_by_quad(k[t], keys + (8 * t + quad()) * D, 8 * t + quad() < count);
#pragma unroll
    for (int c = 0; c < kChunks; ++c) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        v[c][i] = load(values + own_key(i) * D, c * kChunk + quad() * kOctet, own_key(i) < count);
      }
    }

    float dots[2][4] = {};
#pragma unroll
    for (int i = 0; i < 2 * kChunks; ++i) {
#pragma unroll
      for (int w = 0; w < 4; w += 2) {
        mma_16x8x16<T>(dots[0], {q[i][w], 0, q[i][w + 1], 0}, k[0][i][w], k[0][i][w + 1]);
        mma_16x8x16<T>(dots[1], {q[i][w], 0, q[i][w + 1], 0}, k[1][i][w], k[1][i][w + 1]);
      }
    }
    const float before = largest;
    float p[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      p[i] = own_key(i) < count ? dots[i / 2][i % 2] * scale : -INFINITY;
      largest = fmaxf(largest, p[i]);
    }
    largest = warp_max<4>(largest);
    const float fade = fast_exp2(before - largest);
    total *= fade;
    for (int i = 0; i < 4; ++i) total += p[i] = fast_exp2(p[i] - largest);

    // The values, transposed, times the weights. A word of theirs must hold one column of two keys.
    const float fades[2] = {__shfl_sync(kFullWarp, fade, 8 * quarter()),
                            __shfl_sync(kFullWarp, fade, 8 * quarter() + 4)};
#pragma unroll
    for (int c = 0; c < kChunks; ++c) {
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        const auto even = [&](int i) { return __byte_perm(v[c][i][w], v[c][i + 1][w], 0x5410); };
        const auto odd = [&](int i) { return __byte_perm(v[c][i][w], v[c][i + 1][w], 0x7632); };
        for (int i = 0; i < 4; ++i) sums[c][w][i] *= fades[i % 2];
        mma_16x8x16<T>(sums[c][w], {even(0), odd(0), even(2), odd(2)}, pack_pair<T>(p[0], p[1]),
                       pack_pair<T>(p[2], p[3]));
      }
    }
  }

  // Leaves for each head what OnlineSoftmax::hand_in would.
  __device__ void hand_in(typename Softmax::Shared (&shared)[kHeads]) const {
    const int warp = threadIdx.x / kWarpSize;
    const float whole = warp_sum<4>(total);
    if (quarter() == 0) shared[quad()].largest[warp] = largest, shared[quad()].total[warp] = whole;
#pragma unroll
    for (int c = 0; c < kChunks; ++c) {
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        Pack<float, kOctet> octet;
        for (int d = 0; d < kOctet; ++d) octet[d] = sums[c][d / 2][d % 2 * 2 + h];
        float* row = shared[2 * quarter() + h].sums[warp];
        store_octet(row + c * kChunk + quad() * kOctet, Octet<float>::of(octet));
      }
    }
  }
};

// The grid is (splits, packs of heads, batch).
template <typename T, int kChunks>
__global__ void __launch_bounds__(kAttentionThreads, 2 / kChunks)
    grouped_attention_kernel(Attention<T> problem) {
  using Warp = WarpAttention<T, kChunks>;
  const Splits& splits = problem.splits;
  const int split = blockIdx.x, sequence = blockIdx.z, D = splits.D;
  const int group = splits.heads / problem.kv_heads, packs = ceil_div(group, kHeads);
  const int kv_head = blockIdx.y / packs, skipped = blockIdx.y % packs * kHeads;
  const int heads = min(group - skipped, kHeads);
  const int64_t query = int64_t(sequence) * splits.heads + kv_head * group + skipped;
  const int64_t start = problem.cached(sequence, kv_head);
  const T *keys = problem.keys + start, *values = problem.values + start;
  // The warps of all splits take 16 keys each, in turn.
  const int first_key = (split * kAttentionWarps + threadIdx.x / kWarpSize) * kKeys;
  const int stride = splits.count * kAttentionWarps * kKeys;

  const auto prefetch = [&](int first, int end) {
    if (first >= end || threadIdx.x % kWarpSize > 0) return;
    const int bytes = min(end - first, kKeys) * D * sizeof(T);
    bulk_prefetch_to_l2(keys + first * D, bytes), bulk_prefetch_to_l2(values + first * D, bytes);
  };
  allow_next_kernel();
  prefetch(first_key, problem.capacity);
  wait_for_previous_kernel();

  const int length = problem.positions[sequence] + 1;
  Warp warp{D};
  warp.load_by_quad(warp.q, problem.q + (query + quad()) * D, quad() < heads);
  for (int first = first_key; first < length; first += stride) {
    prefetch(first + stride, length);
    warp.add(keys + first * D, values + first * D, length - first, problem.scale * kLog2E);
  }

  __shared__ typename Warp::Softmax::Shared shared[kHeads];
  warp.hand_in(shared);
  __syncthreads();  // every warp's share is in place
  const int head = threadIdx.x / kWarpSize;
  for (int d = threadIdx.x % kWarpSize * 2; head < heads && d < D; d += 2 * kWarpSize) {
    problem.template store<typename Warp::Softmax>(shared[head], query + head, split, d);
  }
}

template <typename T>
void grouped_attention(Attention<T> problem, StepLaunch launch) {
  static_assert(kAttentionWarps == kHeads, "at the end, a warp joins a head");
  problem.require_sizes(2 * kChunk);
  const Splits& splits = problem.splits;
  const int packs = problem.kv_heads * ceil_div(splits.heads / problem.kv_heads, kHeads);
  launch(splits.D <= kChunk ? grouped_attention_kernel<T, 1> : grouped_attention_kernel<T, 2>,
         dim3(splits.count, packs, problem.batch), kAttentionThreads, 0, problem);
}

LADDER_BIND_HALVES(grouped_attention)
