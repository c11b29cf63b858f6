// A matrix times one token of up to 8 sequences, between a prologue and an epilogue.
//
// A block takes tiles of 16 rows, which are 8 of the epilogue's pairs. Its warps share a tile's
// columns: each loads a few slices straight into registers, and they add up through shared memory.
// Quad r of a warp holds pair r of the weights and sequence r of the input, so the tensor cores
// multiply 8 sequences for the price of one. Each weight is read once for every 8 sequences.
#pragma once

#include "epilogue.cuh"
#include "formats.cuh"
#include "prologue.cuh"

namespace ladder {

constexpr int kTilePairs = 8;
constexpr int kResidentThreads = 768;  // on a multiprocessor, which leaves each 80 registers

// schedule.py chooses it.
struct Schedule {
  int blocks, warps;
  int slices;     // that a warp has in flight
  int sequences;  // of a block

  using Fields = Types<int, int, int, int>;
};

template <typename T, typename Format>
struct Product {
  Role role;
  const void* weights;  // N rows in that format
  Prologue<T> prologue;
  Epilogue<T> epilogue;
  int batch, N, K;  // K is a multiple of 8
  Schedule schedule;

  using Fields = Types<Role, const void*, Prologue<T>, Epilogue<T>, int, int, int, Schedule>;

  __host__ __device__ int pairs() const { return (N + 1) / 2; }
  // Staged rows lie half a line out of step, so that two of them use all the banks.
  __host__ __device__ int pitch() const { return ceil_div(K, 64) * 64 + kQuadColumns; }
  __host__ __device__ int partial_sums() const {
    return schedule.warps * schedule.sequences * kTilePairs;
  }

  dim3 grid() const { return dim3(schedule.blocks, ceil_div(batch, schedule.sequences)); }
  __host__ __device__ int threads() const { return schedule.warps * kWarpSize; }
  size_t shared_bytes() const {
    require(schedule.sequences <= min(kOnTensorCores<T> ? 8 : 1, schedule.warps) &&
                schedule.slices <= Format::kMostSlices && K % kOctet == 0,
            "the schedule does not suit the kernel");
    return 2 * kWarpSize * sizeof(float) + 2 * partial_sums() * sizeof(float2) +
           (prologue.norm_rows * K + schedule.sequences * pitch()) * sizeof(T);
  }
};

// One thread's part in a Product.
template <typename T, typename Format, Role kRole, int kSplitsInFlight = 2>
class ProductThread {
 public:
  __device__ ProductThread(const Product<T, Format>& product, unsigned char* shared)
      : product_(product),
        first_sequence_(product.batch <= product.schedule.sequences
                            ? 0
                            : blockIdx.y * product.schedule.sequences),
        sequences_(min(product.schedule.sequences, product.batch - first_sequence_)),
        team_(product.schedule.warps, sequences_, product.K),
        warp_sums_(reinterpret_cast<float (*)[kWarpSize]>(shared)),
        partial_(reinterpret_cast<float2*>(warp_sums_ + 2)),
        norm_(reinterpret_cast<T*>(partial_ + 2 * product.partial_sums())),
        staged_(norm_ + product.prologue.norm_rows * product.K) {}

  // Starts the loads of the first weights, and of the norm's. No kernel writes either.
  __device__ void request_weights() {
    load(blockIdx.x, 0);
    if (normalizes(kRole)) product_.prologue.start_norm_copy(norm_, product_.K, product_.threads());
  }

  // Reads the input, multiplies and stores. request_weights() comes first.
  __device__ void run() {
    const int K = product_.K, tiles = ceil_div(product_.pairs(), kTilePairs);
    const int blocks = product_.schedule.blocks, round_columns = product_.schedule.warps * span();
    Operands operands;
    product_.prologue.template stage<kRole, kSplitsInFlight>(
        team_, first_sequence_ + team_.sequence, staged_ + team_.sequence * product_.pitch(), norm_,
        K, warp_sums_, [&] { operands = fetch_operands(blockIdx.x); });
    __syncthreads();  // the input is whole

#pragma unroll 1
    for (int tile = blockIdx.x, buffer = 0;; tile += blocks, buffer ^= 1) {
      float sums[2][4] = {};
#pragma unroll 1
      for (int round = 0;; load(tile, round)) {
        multiply(sums, round);
        if (round_columns >= K || (round += round_columns) >= K) break;
      }
      const bool is_last = blocks >= tiles || tile + blocks >= tiles;
      if (!is_last) load(tile + blocks, 0);  // in flight while the block adds up

      // With two buffers in turn, a fast warp cannot overwrite what a slow one still reads.
      float2* partial = partial_ + buffer * product_.partial_sums();
      hand_in(sums, partial);
      __syncthreads();  // every warp's share is in place
      finish(tile, partial, operands);
      if (is_last) return;
      operands = fetch_operands(tile + blocks);
    }
  }

 private:
  using Operands = typename Epilogue<T>::Operands;

  __device__ static int warp() { return threadIdx.x / kWarpSize; }
  __device__ int span() const { return product_.schedule.slices * Format::kColumns; }

  // `round` is the first of the columns that the block's warps take together.
  __device__ void load(int tile, int round) {
    const int pair = min(tile * kTilePairs + quad(), product_.pairs() - 1), K = product_.K;
    const auto row = [&](int n) {
      const uint64_t offset = uint64_t(unsigned(n)) * unsigned(Format::row_bytes(K));
      return static_cast<const uint8_t*>(product_.weights) + offset;
    };
    const int n = product_.epilogue.template low_row<kRole>(pair);
    const uint8_t *low = row(n), *high = row(min(n + product_.epilogue.distance, product_.N - 1));
    const int first = unsigned(round) / Format::kColumns + warp() * product_.schedule.slices;
#pragma unroll
    for (int s = 0; s < Format::kMostSlices; ++s) {
      if (s >= product_.schedule.slices) break;
      low_[s] = Format::load(low, first + s, K);
      high_[s] = Format::load(high, first + s, K);
    }
  }

  // Spare quads take the last sequence again, and nothing reads their sums.
  __device__ void multiply(float (&sums)[2][4], int round) const {
    const int sequence = kOnTensorCores<T> ? min(quad(), sequences_ - 1) : 0;
    const int first = round + warp() * span() + quarter() * kOctet;
    const T* x = staged_ + sequence * product_.pitch() + first;
    const bool is_whole = product_.K % (product_.schedule.warps * span()) == 0;
#pragma unroll
    for (int s = 0; s < Format::kMostSlices; ++s) {
      if (s >= product_.schedule.slices) break;
#pragma unroll
      for (int step = 0; step < Format::kSteps; ++step) {
        const int column = s * Format::kColumns + step * kQuadColumns;
        const bool inside = is_whole || column < product_.K - first;
        multiply_octets(sums, Format::unpack(low_[s], step), Format::unpack(high_[s], step),
                        inside ? load_octet(x + column) : Octet<T>{});
      }
    }
  }

  // Sums 0 and 2 are the pair's for sequence 2 * quarter(), and 1 and 3 for the next. On the CUDA
  // cores, 0 and 2 are this lane's share of the one sequence.
  __device__ static void multiply_octets(float (&sums)[2][4], Octet<T> low, Octet<T> high,
                                         Octet<T> x) {
    if constexpr (kOnTensorCores<T>) {
      multiply_quads(sums, low, high, x);
    } else {
      sums[0][0] += dot(low, x), sums[0][2] += dot(high, x);
    }
  }

  // `partial` is [warps, sequences, kTilePairs].
  __device__ void hand_in(const float (&sums)[2][4], float2* partial) const {
#pragma unroll
    for (int i = 0; i < (kOnTensorCores<T> ? 2 : 1); ++i) {
      float2 pair = {sums[0][i] + sums[1][i], sums[0][i + 2] + sums[1][i + 2]};
      if constexpr (!kOnTensorCores<T>) pair = {warp_sum<4>(pair.x), warp_sum<4>(pair.y)};
      const int sequence = 2 * quarter() + i;
      if (sequence < sequences_)
        partial[(warp() * sequences_ + sequence) * kTilePairs + quad()] = pair;
    }
  }

  // Thread t finishes pair t % 8 of sequence t / 8.
  __device__ static unsigned own_pair(int tile) {
    return tile * kTilePairs + threadIdx.x % kTilePairs;
  }
  __device__ int own_sequence() const {
    return first_sequence_ + (sequences_ == 1 ? 0 : threadIdx.x / kTilePairs);
  }
  __device__ bool owns_pair(int tile) const {
    return threadIdx.x < sequences_ * kTilePairs && own_pair(tile) < product_.pairs();
  }

  __device__ Operands fetch_operands(int tile) const {
    if (!owns_pair(tile)) return {};
    return product_.epilogue.template fetch<kRole>(own_sequence(), own_pair(tile), product_.N);
  }

  __device__ void finish(int tile, const float2* partial, Operands operands) const {
    if (!owns_pair(tile)) return;
    float2 total = {};
    for (int w = 0; w < product_.schedule.warps; ++w) {
      const float2 share = partial[w * sequences_ * kTilePairs + threadIdx.x];
      total.x += share.x, total.y += share.y;
    }
    product_.epilogue.template finish<kRole>(own_sequence(), own_pair(tile), product_.N, total,
                                             operands);
  }

  const Product<T, Format>& product_;
  const int first_sequence_, sequences_;
  const Team team_;
  float (*const warp_sums_)[kWarpSize];
  float2* const partial_;
  T *const norm_, *const staged_;
  typename Format::Slice low_[Format::kMostSlices], high_[Format::kMostSlices];
};

template <typename T, typename Format, Role kRole>
__global__ void __launch_bounds__(kResidentThreads) product_kernel(Product<T, Format> product) {
  extern __shared__ __align__(16) unsigned char shared[];
  ProductThread<T, Format, kRole> thread(product, shared);
  thread.request_weights();
  thread.run();
}

template <typename T, typename Format>
void launch_product(Product<T, Format> product, StepLaunch launch) {
  require(!launch.overlaps, "this kernel does not wait for the one before it");
  const auto kernel = with_constant(
      product.role, [](auto role) { return product_kernel<T, Format, decltype(role)::value>; });
  launch(kernel, product.grid(), product.threads(), product.shared_bytes(), product);
}

}  // namespace ladder
