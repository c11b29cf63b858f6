// Applies any mask to a warp's 16 rows of scores, which lie as ../fragment_masks.cuh describes.
//
// fetch() asks for a step's part of the mask one step ahead, and apply() uses it. Of a bool mask a
// lane needs one word for each of its two rows. A bias passes through shared memory. Its rows may
// start anywhere, so four lanes copy the aligned 16-byte pieces around a row, and read it shifted.
#pragma once

#include <ladder/ptx.cuh>

#include "../fragment_masks.cuh"
#include "work.cuh"

namespace ladder::general_attention {

template <typename P>
class Masks {
  using Mask = typename P::Mask;
  static constexpr int kChunks = P::kKeys / 8;
  static constexpr int kPieces = P::kKeys * sizeof(Mask) / 16 + 1;

 public:
  using Buffer = uint4[P::kAddsBias ? 16 : 1][P::kAddsBias ? kPieces : 1];

  __device__ Masks(const Work<P>& work, Buffer& buffer, int warp)
      : work_(work), buffer_(buffer), first_row_(16 * warp) {}

  // The factor that scores still owe after apply(), times log2(e).
  __host__ __device__ static float exponent_scale(const Work<P>& work) {
    return P::kAddsBias ? kLog2E : work.scale * kLog2E;
  }

  // Comes before a job's first fetch().
  __device__ __forceinline__ void start(const Job& job) {
    if constexpr (P::kAddsBias) {
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        const Row row = work_.row(job, first_row_ + own_row(lower));
        bias_rows_[lower] = reinterpret_cast<const char*>(work_.mask_row(job, row));
      }
    }
  }

  __device__ __forceinline__ void fetch(const Job& job, Step step) {
    if (!step.masked) return;
    if constexpr (P::kAddsBias) {
      const int first_key = step.block * P::kKeys,
                bytes = (work_.keys() - first_key) * sizeof(Mask);
      bytes >= 16 * kPieces ? copy_bias<true>(first_key, bytes)
                            : copy_bias<false>(first_key, bytes);
    } else {
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        const Row row = work_.row(job, first_row_ + own_row(lower));
        bits_[lower] = work_.bits_of(job, row, step.block)[threadIdx.x % 4];
      }
    }
  }

  __device__ __forceinline__ void apply(float (&scores)[kChunks][4], const Job& job, Step step) {
    if constexpr (P::kAddsBias) {
      add_bias(scores, step.masked);
    } else if (step.masked) {
#pragma unroll
      for (int i = 0; i < 4 * kChunks; ++i) {
        if (!(bits_[i % 4 / 2] >> (i / 4 * 2 + i % 2) & 1)) scores[i / 4][i % 4] = -INFINITY;
      }
    }

    const int first_key = step.block * P::kKeys;
    const int first_query = job.first_query + (first_row_ >> work_.packing);
    if (__builtin_expect(first_key + P::kKeys > work_.key_limit(first_query), 0)) {
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        const int query = work_.row(job, first_row_ + own_row(lower)).query;
        hide_columns_from(scores, lower, work_.key_limit(query) - first_key);
      }
    }
  }

 private:
  // `bytes` of each row are left from `first_key` on.
  template <bool kFarFromTheEnd>
  __device__ __forceinline__ void copy_bias(int first_key, int bytes) {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const char* from = bias_rows_[lower] - shift(lower) + first_key * sizeof(Mask);
      const int to_end =
          min(reinterpret_cast<const char*>(work_.mask_end) - from, ptrdiff_t(16 * kPieces));
      const int last = kFarFromTheEnd ? kPieces : to_end / 16;  // in which the whole mask ends
#pragma unroll
      for (int first = 0; first < kPieces; first += 4) {
        const int piece = first + threadIdx.x % 4;
        if (piece >= kPieces || piece == last) continue;
        const bool is_in_row = kFarFromTheEnd || 16 * piece < shift(lower) + bytes;
        cp_async_16(&buffer_[own_row(lower)][piece], from + 16 * piece, is_in_row);
      }
      if (last < kPieces) copy_last_piece(&buffer_[own_row(lower)][last], from + 16 * last);
    }
    cp_async_commit();
  }

  // cp.async can be told to read only part of a piece, but compute-sanitizer counts all of it.
  __device__ __forceinline__ void copy_last_piece(void* to, const void* from) const {
    const Mask* values = static_cast<const Mask*>(from);
#pragma unroll 1
    for (int i = threadIdx.x % 4; i < 16 / sizeof(Mask); i += 4) {
      static_cast<Mask*>(to)[i] = values + i < work_.mask_end ? values[i] : Mask{};
    }
  }

  __device__ __forceinline__ void add_bias(float (&scores)[kChunks][4], bool masked) {
#pragma unroll
    for (int i = 0; i < 4 * kChunks; ++i) scores[i / 4][i % 4] *= work_.scale;
    if (!masked) return;
    cp_async_wait<0>();
    __syncwarp();  // a row's four lanes read each other's pieces
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const auto* words = reinterpret_cast<const uint32_t*>(buffer_[own_row(lower)]);
#pragma unroll
      for (int j = 0; j < kChunks; ++j) {
        const float2 bias =
            pair_at(words + shift(lower) / 4, 4 * j + threadIdx.x % 4, shift(lower) % 4);
        add(scores[j][2 * lower], bias.x), add(scores[j][2 * lower + 1], bias.y);
      }
    }
    __syncwarp();  // before the next fetch() overwrites them
  }

  // A pair of 16-bit values that starts `offset` bytes into a word ends in the next one.
  __device__ __forceinline__ static float2 pair_at(const uint32_t* words, int pair, int offset) {
    if constexpr (std::is_same_v<Mask, float>) {
      return {__uint_as_float(words[2 * pair]), __uint_as_float(words[2 * pair + 1])};
    } else {
      uint32_t both = words[pair];
      if (offset) both = __byte_perm(both, words[pair + 1], 0x5432);
      return unpack_pair<Mask>(both);
    }
  }

  __device__ __forceinline__ static void add(float& score, float bias) {
    score = bias == -INFINITY ? -INFINITY : score + bias;  // a hidden key may hold NaN
  }

  __device__ int shift(int lower) const {
    return reinterpret_cast<uintptr_t>(bias_rows_[lower]) % 16;
  }

  __device__ static int own_row(int lower) { return threadIdx.x % kWarpSize / 4 + 8 * lower; }

  const Work<P>& work_;
  Buffer& buffer_;
  const int first_row_;
  uint32_t bits_[2] = {};
  const char* bias_rows_[2];
};

}  // namespace ladder::general_attention
