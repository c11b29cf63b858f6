// Attention's backward pass in FP32, with no N x N matrix: every pass of
// <ladder/attention_backward.cuh>.
//
// A block owns 16 rows and streams the other side past them, 16 at a time, through shared memory.
// Thread (r, c) takes the pair of own row r and streamed row c. Then the 16 threads of a row pass
// their factors round by shuffles, and each adds up its own columns of the row's results.
//
// A product costs 2 Nq Nk D FLOPs a head.
#include <ladder/attention_backward.cuh>

using namespace ladder;
using namespace ladder::attention_backward;

constexpr int kSide = 16, kThreads = kSide * kSide, kWidest = 256;
constexpr int kPacks = kWidest / (4 * kSide);  // of a row of results, for each thread

// Four floats of padding keep the 16 rows that a warp reads at once in different banks.
using Tile = float[kSide][kWidest + 4];

// BEGIN SOLUTION attention_backward: Your helpers go here.
__device__ __forceinline__ void load_tile(Tile& tile, const Matrix<const float>& from, int first) {
  const int row = threadIdx.x / kSide;
  for (int column = threadIdx.x % kSide * 4; column < from.columns; column += 4 * kSide) {
    store_pack(&tile[row][column], from.load<4>(first + row, column));
  }
}

__device__ __forceinline__ float dot(const Matrix<const float>& own, int row,
                                     const float* streamed) {
  float sums[4] = {};
  for (int column = 0; own.has(row, column); column += 4) {
    const Pack<float> a = load_pack(own.at(row, column)), b = load_pack(streamed + column);
    for (int i = 0; i < 4; ++i) sums[i] += a[i] * b[i];
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// sums += the factors of this row's 16 threads, times the tile.
__device__ __forceinline__ void add_rows(Pack<float> (&sums)[kPacks], float factor,
                                         const Tile& tile, int columns) {
  for (int row = 0; row < kSide; ++row) {
    const float theirs = __shfl_sync(kFullWarp, factor, row, kSide);
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      const int column = 4 * (p * kSide + threadIdx.x % kSide);
      if (column >= columns) break;
      const Pack<float> values = load_pack(&tile[row][column]);
      for (int i = 0; i < 4; ++i) sums[p][i] += theirs * values[i];
    }
  }
}

__device__ __forceinline__ void store_row(const Matrix<float>& to, int row,
                                          Pack<float> (&sums)[kPacks], float scale) {
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    const int column = 4 * (p * kSide + threadIdx.x % kSide);
    for (int i = 0; i < 4; ++i) sums[p][i] *= scale;
    if (to.has(row, column)) store_pack(to.at(row, column), sums[p]);
  }
}
// END SOLUTION

template <Pass kPass, typename Mask>
__global__ void __launch_bounds__(kThreads, 2) backward_kernel(const Backward<float, Mask> b) {
  __shared__ __align__(16) Tile first, second;
  const Walk<kPass, kSide, float, Mask> walk(b);
  // BEGIN SOLUTION attention_backward: For each head of the walk, stream its rows from walk.begin
  //   to walk.end. Take this thread's two products, b.score() and b.kept(). Feed RunningStatistics,
  //   or sum with factors_of(). Heads are up to 256 wide, there may be any number of queries and
  //   keys, and tensors may pass 2^32 elements.
  const int own = walk.first_own + threadIdx.x / kSide, lane = threadIdx.x % kSide;
  RunningStatistics running;
  Pack<float> first_sums[kPacks] = {}, second_sums[kPacks] = {};

  for (int head = walk.first_head; head < walk.end_head; ++head) {
    const auto firsts = walk.streamed_first(head), seconds = walk.streamed_second(head);
    for (int start = walk.begin; start < walk.end; start += kSide) {
      __syncthreads();  // every thread is done with the last tiles
      load_tile(first, firsts, start);
      load_tile(second, seconds, start);
      __syncthreads();  // a row was loaded by other warps

      const int query = walk.query(own, start + lane), key = walk.key(own, start + lane);
      const float score =
          b.score(dot(walk.own_first(), own, first[lane]), walk.batch, head, query, key);
      const float second_product = dot(walk.own_second(), own, second[lane]);
      const float kept = b.kept(walk.batch, head, query, key);
      if constexpr (kPass == Pass::kStatistics) {
        running.raise_to(score);
        running.add(score, kept * second_product);
      } else {
        const Statistics& of_query = b.statistics_of(walk.batch, head, min(query, b.queries() - 1));
        const Factors factors = factors_of(score, second_product, kept, of_query);
        if (walk.kSumsFirst) add_rows(first_sums, factors.d_score, first, firsts.columns);
        if (walk.kSumsSecond) add_rows(second_sums, factors.weight, second, seconds.columns);
      }
    }
  }

  if constexpr (kPass == Pass::kStatistics) {
    const Statistics found = running.finish<kSide>();
    if (lane == 0 && own < b.queries()) b.statistics_of(walk.batch, walk.own_head, own) = found;
  }
  if (walk.kSumsFirst) store_row(walk.first_result(), own, first_sums, b.scale);
  if (walk.kSumsSecond) store_row(walk.second_result(), own, second_sums, 1.0f);
  // END SOLUTION
}

template <typename Mask>
void backward(Backward<float, Mask> b, cudaStream_t stream) {
  for_each_pass(b, [&](auto pass) {
    const unsigned blocks = Walk<pass.value, kSide, float, Mask>::blocks(b);
    backward_kernel<pass.value><<<blocks, kThreads, 0, stream>>>(b);
  });
}

LADDER_BIND_AS(attention_backward, &backward<bool>, &backward<float>)
