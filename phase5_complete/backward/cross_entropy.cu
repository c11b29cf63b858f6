// The loss of each row of logits, and its gradient: softmax(logits) - one_hot(target).
//
// A block owns a row. It finds the log-sum-exp in one pass, with an online softmax, and then reads
// the row again from L2, last part first, to write the gradient. That may overwrite the logits.
// A call for the gradient alone is given what the first pass found, and makes only the second.
// A row may start anywhere: its first and last few values go singly, and the rest in packs.
//
// Each logit is read from memory once and its gradient written once, for two exponentials.
#include <ladder/bind.cuh>
#include <ladder/reduce.cuh>

#include "../activations/activate.cuh"

using namespace ladder;

constexpr int kMostThreads = 512, kAtOnce = 3;  // a fourth pack in flight would spill

template <typename T>
struct Losses {
  const T* logits;             // [rows, pitch], of which `classes` columns count
  const int64_t* targets;      // [rows]
  float* losses;               // [rows], 0 where the target is ignored; or null
  float* totals;               // [rows, 2], for the kernel's own use
  T* d_logits;                 // laid out as the logits are; zeros past `classes`; or null
  View<const float> d_losses;  // [rows], of any stride: use at(row). Needed for d_logits
  int64_t rows;
  int classes, pitch;
  int64_t ignore_index;
  using Fields = Types<const T*, const int64_t*, float*, float*, T*, View<const float>, int64_t,
                       int, int, int64_t>;
};

// Calls visit(column, pack) for this thread's share of a row's first `length` values, from
// their start or from their end.
template <bool kBackwards, typename T, typename Visit>
__device__ __forceinline__ void for_each_pack(const T* row, int length, Visit visit) {
  constexpr int N = kPackSize<T>;
  const int head = min(length, int(-reinterpret_cast<uintptr_t>(row) % 16 / sizeof(T)));
  const int packs = (length - head) / N, tail = head + packs * N;
  if (threadIdx.x < head + length - tail) {
    const int column = threadIdx.x < head ? threadIdx.x : tail + threadIdx.x - head;
    visit(column, load_pack<T, 1>(row + column));
  }
  const auto column_of = [&](int pack) {
    return head + N * (kBackwards ? packs - 1 - pack : pack);
  };
  for (int first = threadIdx.x; first < packs; first += kAtOnce * blockDim.x) {
    Pack<T> loaded[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (const int pack = first + i * blockDim.x; pack < packs)
        loaded[i] = load_pack(row + column_of(pack));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (const int pack = first + i * blockDim.x; pack < packs) visit(column_of(pack), loaded[i]);
    }
  }
}

template <typename T, int N>
__device__ constexpr int size_of(const Pack<T, N>&) {
  return N;
}

template <typename T>
__global__ void __launch_bounds__(kMostThreads, sizeof(T) == 2 ? 2 : 1)
    cross_entropy_kernel(const Losses<T> l) {
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION cross_entropy: Row blockIdx.x. An ignored target gives zeros, whatever its row
  //   holds, and one that is no class gives NaN, in the loss and in the gradient. Logits may be
  //   -inf or any finite float, there may be up to 2^20 classes, and over 2^32 logits in all. Rows
  //   lie `pitch` apart. A call may want the losses, the gradient or both, and d_logits may be the
  //   logits: read the target's before any thread overwrites it. `totals` is for what a call for
  //   the losses wants to tell a later one for the gradient.
  __shared__ float peaks[kMostThreads / kWarpSize], sums[kMostThreads / kWarpSize];
  const int64_t row = blockIdx.x, target = l.targets[row];
  const T* logits = l.logits + row * l.pitch;
  const bool ignored = target == l.ignore_index, known = 0 <= target && target < l.classes;

  // The lowest float stands for "none yet": with -inf, a row's first -inf would give NaN.
  constexpr float kLowest = -3.402823466e38f;
  float peak = kLowest, sum = 0.0f;
  if (l.losses) {
    // First pass: each thread keeps its largest logit, and the sum of exp(logit - that).
    const float chosen = known ? to_float(logits[target]) : NAN;
    const auto raise_to = [&](float higher) {
      sum *= fast_exp2((peak - higher) * kLog2E);
      peak = higher;
    };
    for_each_pack<false>(logits, ignored ? 0 : l.classes, [&](int, auto pack) {
      const auto values = widen(pack);
      float highest = peak;
      for (int i = 0; i < size_of(pack); ++i) highest = fmaxf(highest, values[i]);
      raise_to(highest);
      for (int i = 0; i < size_of(pack); ++i) sum += fast_exp2((values[i] - peak) * kLog2E);
    });

    // Merge those within each warp. Then every warp merges the warps', so that all know the row's.
    const int lane = threadIdx.x % kWarpSize, warps = blockDim.x / kWarpSize;
    const auto merge_lanes = [&] { raise_to(warp_max(peak)), sum = warp_sum(sum); };
    merge_lanes();
    if (lane == 0) peaks[threadIdx.x / kWarpSize] = peak, sums[threadIdx.x / kWarpSize] = sum;
    __syncthreads();  // every warp has read its logits, and left its part
    peak = lane < warps ? peaks[lane] : kLowest, sum = lane < warps ? sums[lane] : 0.0f;
    merge_lanes();
    if (threadIdx.x == 0) {
      l.losses[row] = ignored ? 0.0f : peak - chosen + logf(sum);
      l.totals[2 * row] = peak, l.totals[2 * row + 1] = sum;
    }
  } else {
    peak = l.totals[2 * row], sum = l.totals[2 * row + 1];
  }
  if (!l.d_logits) return;

  // Second pass: the softmax, less 1 at the target, times the loss's own gradient.
  T* d_logits = l.d_logits + row * l.pitch;
  const float d_loss = ignored ? 0.0f : known ? *l.d_losses.at(row) : NAN, factor = d_loss / sum;
  const int hot = int(target);
  for_each_pack<true>(logits, l.classes, [&](int column, auto pack) {
    auto values = widen(pack);
    for (int i = 0; i < size_of(pack); ++i) {
      values[i] = ignored ? 0.0f : fast_exp2((values[i] - peak) * kLog2E) * factor;
    }
    if (unsigned(hot - column) < size_of(pack)) {
      for (int i = 0; i < size_of(pack); ++i) values[i] -= column + i == hot ? d_loss : 0.0f;
    }
    store_pack(d_logits + column, narrow<T>(values));
  });
  for (int column = l.classes + threadIdx.x; column < l.pitch; column += blockDim.x) {
    d_logits[column] = from_float<T>(0.0f);
  }
  // END SOLUTION
}

template <typename T>
void cross_entropy(Losses<T> l, cudaStream_t stream) {
  require(l.rows <= INT32_MAX, "there are more rows than a grid has blocks");
  // Long rows get large blocks, so that the rows in flight stay in L2 between their two passes.
  const int warps = ceil_div(l.classes, 3 * kAtOnce * kPackSize<T> * kWarpSize);
  launch_overlapped(cross_entropy_kernel<T>, unsigned(l.rows), min(warps * kWarpSize, kMostThreads),
                    0, stream, l);
}

LADDER_BIND_FLOATS(cross_entropy)
