// Attention for one query a head, with the keys dealt out among several blocks.
//
// The groups of lanes of all splits take the keys in turn, so every split has an equal share at any
// length. The length is read on the device: the grid never changes, and one graph serves them all.
#include "attention.cuh"

using namespace ladder;

constexpr int kThreads = kAttentionThreads;

// The grid is (splits, heads, batch).
template <typename T, int kLanes>
__global__ void __launch_bounds__(kThreads, 3) split_attention_kernel(Attention<T> problem) {
  using Softmax = OnlineSoftmax<T, kLanes>;
  constexpr int kGroups = Softmax::kGroups, kInFlight = Softmax::kInFlight;
  const Splits& splits = problem.splits;
  const int split = blockIdx.x, head = blockIdx.y, sequence = blockIdx.z, D = splits.D;
  const int kv_head = head / (splits.heads / problem.kv_heads);
  const int column = threadIdx.x % kLanes * kOctet;  // this lane is idle if that is D or more
  // This group's keys are first_key, first_key + stride, and so on.
  const int first_key = split * kGroups + threadIdx.x / kLanes, stride = splits.count * kGroups;
  const int64_t start = problem.cached(sequence, kv_head);
  const T *keys = problem.keys + start + column, *values = problem.values + start + column;
  const int64_t query = int64_t(sequence) * splits.heads + head;

  // Asks L2 for kInFlight of the group's keys. It reads no value, so it need not wait.
  const auto prefetch = [&](int first, int end) {
    for (int i = 0; i < kInFlight; ++i) {
      const int key = first + i * stride;
      if (key >= end || column >= D) break;
      prefetch_to_l2(keys + key * D), prefetch_to_l2(values + key * D);
    }
  };
  allow_next_kernel();
  prefetch(first_key, problem.capacity);
  wait_for_previous_kernel();

  const int length = problem.positions[sequence] + 1;
  const Octet<T> q = column < D ? stream_octet(problem.q + query * D + column) : Octet<T>{};
  Softmax softmax;
  // The first loads go out before the length has arrived, so they stop at the capacity.
  int first = first_key, end = problem.capacity;
  do {
    Octet<T> k[kInFlight] = {}, v[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int key = first + i * stride;
      if (key < end && column < D) {
        k[i] = stream_octet(keys + key * D), v[i] = stream_octet(values + key * D);
      }
    }
    prefetch(first + kInFlight * stride, length);
    softmax.add(q.floats(), problem.scale * kLog2E, k, v, first, stride, length);
    first += kInFlight * stride, end = length;
  } while (first - int(threadIdx.x / kLanes) < length);  // the same answer in the whole block

  __shared__ typename Softmax::Shared shared;
  softmax.hand_in(shared);
  __syncthreads();  // every warp's share is in place
  if (2 * threadIdx.x < D) problem.template store<Softmax>(shared, query, split, 2 * threadIdx.x);
}

template <typename T>
void split_attention(Attention<T> problem, StepLaunch launch) {
  problem.require_sizes(kThreads);
  const int D = problem.splits.D;
  const auto kernel = lanes_for_head(D) == 8    ? split_attention_kernel<T, 8>
                      : lanes_for_head(D) == 16 ? split_attention_kernel<T, 16>
                                                : split_attention_kernel<T, 32>;
  launch(kernel, dim3(problem.splits.count, problem.splits.heads, problem.batch), kThreads, 0,
         problem);
}

template <typename T>
__global__ void join_splits_kernel(Splits splits, T* out) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const int width = splits.heads * splits.D, column = (blockIdx.x * blockDim.x + threadIdx.x) * 4;
  if (column >= width) return;
  store_pack(out + int64_t(blockIdx.y) * width + column,
             narrow<T>(splits.joined<4>(blockIdx.y, column)));
}

// `out` is [batch, heads * D].
template <typename T>
void join_splits(Splits splits, T* out, int batch, StepLaunch launch) {
  const dim3 grid(ceil_div(splits.heads * splits.D, 4 * kThreads), batch);
  launch(join_splits_kernel<T>, grid, kThreads, 0, splits, out);
}

LADDER_BIND_FLOATS(split_attention)
LADDER_BIND_FLOATS(join_splits)
