// What the general rungs are given, and how they cut it into jobs.
//
// A job is a tile of rows, and a share of the blocks of keys. Two ideas fill the card when queries
// are few. A tile's rows are `packed`: neighbouring rows are one query in neighbouring heads of a
// group, which read the same keys. And the keys are split: job s of `splits` takes every such block
// from the s-th on, so that any mask leaves each job about the same share. Where one warp holds all
// of a tile's rows, a `team` of warps along threadIdx.y splits the job's keys once more.
#pragma once

#include "../problem.cuh"

namespace ladder::general_attention {

// tiling.py chooses these. The head sizes are upper bounds, and multiples of 32.
template <typename Element, typename MaskElement, int kHeadSize, int kValueSize, int kRowCount,
          int kKeyCount, int kStageCount>
struct Tiling {
  using T = Element;
  using Mask = MaskElement;  // bool serves a call without a mask too
  static constexpr bool kAddsBias = !std::is_same_v<Mask, bool>;
  static constexpr int kHeadDim = kHeadSize, kValueDim = kValueSize;
  static constexpr int kRows = kRowCount, kKeys = kKeyCount, kStages = kStageCount;
  static constexpr int kWarps = kRows / 16;  // that compute
  static constexpr bool kInTeam = kWarps == 1;
  static constexpr int kLargestTeam = kInTeam ? 8 : 1;
  // Shared memory holds whole panels of 64 columns.
  static constexpr int kHeadColumns = ceil_div(kHeadDim, 64) * 64;
  static constexpr int kValueColumns = ceil_div(kValueDim, 64) * 64;
};

// What a mask does to one tile's scores with one block of keys.
enum Sight : uint8_t { kHidden = 1, kVisible = 2, kMixed = kHidden | kVisible };

// q, k, v and out are as in ../problem.cuh.
template <typename T, typename Mask>
struct Problem {
  View<const T> q, k, v;
  View<T> out;
  View<const Mask> mask;  // [B or 1, H or 1, Nq or 1, Nk] with contiguous rows; or null
  uint8_t* sights;        // [B or 1, packs or 1, tiles or 1, blocks]; null unless it is surveyed
  uint32_t* bits;         // [B or 1, H or 1, Nq or 1, blocks, 4], for a bool mask
  float* partials;        // [B, H, Nq, splits, Dv + 4]: output, reference, sum; null for one split
  float* levels;          // [B, H, Nq], for the backward pass (see level_of); or null
  float scale;
  int diagonal;  // query i sees no key past i + diagonal
  int packing;   // a tile holds 2^packing heads
  int splits;
  int team;

  using Fields = Types<View<const T>, View<const T>, View<const T>, View<T>, View<const Mask>,
                       uint8_t*, uint32_t*, float*, float*, float, int, int, int, int>;

  __host__ __device__ int batches() const { return q.size[0]; }
  __host__ __device__ int heads() const { return q.size[1]; }
  __host__ __device__ int kv_heads() const { return k.size[1]; }
  __host__ __device__ int queries() const { return q.size[2]; }
  __host__ __device__ int keys() const { return k.size[2]; }
  __host__ __device__ int value_dim() const { return v.size[3]; }

  // A query attends to the keys below this one, which may be negative.
  __device__ int key_limit(int query) const { return min(query + diagonal + 1, keys()); }

  __device__ int64_t row_index(int64_t batch, int head, int query) const {
    return (batch * heads() + head) * queries() + query;
  }

  __device__ float* partial(int batch, int head, int query, int split) const {
    return partials + (row_index(batch, head, query) * splits + split) * (value_dim() + 4);
  }
};

struct Job {
  int batch, kv_head, first_head, first_query, split;
};

// A row of a tile. One that lies past the last head or query names the last, and is not stored.
struct Row {
  int head, query;
  bool exists;
};

template <typename P>
struct Work : Problem<typename P::T, typename P::Mask> {
  using Given = Problem<typename P::T, typename P::Mask>;

  int group;            // query heads for each KV head
  int packs_per_group;  // a pack is the heads of one tile
  int packs, tile_queries, tiles, blocks;
  bool batches_first;  // whether neighbouring tiles differ in their batch, or else in their pack
  TileOrder order;
  const typename P::Mask* mask_end = nullptr;

  explicit Work(const Given& given)
      : Given(given),
        group(given.heads() / given.kv_heads()),
        packs_per_group(ceil_div(group, 1 << given.packing)),
        packs(given.kv_heads() * packs_per_group),
        tile_queries(P::kRows >> given.packing),
        tiles(ceil_div(given.queries(), tile_queries)),
        blocks(ceil_div(given.keys(), P::kKeys)),
        // Tiles that run together then read the same part of the mask, which L2 keeps.
        batches_first(given.mask.data && given.mask.size[0] == 1 && given.mask.size[1] > 1),
        order(1, int64_t(given.batches()) * packs, 1, given.queries(), tile_queries,
              given.mask.data || given.diagonal < given.keys()
                  ? sizeof(typename P::T) * given.keys() * (given.k.size[3] + given.v.size[3])
                  : 0) {
    const auto& size = given.mask.size;
    if (given.mask.data) mask_end = given.mask.at(size[0] - 1, size[1] - 1, size[2] - 1) + size[3];
  }

  __host__ __device__ int count() const { return order.count() * this->splits; }

  __device__ Job operator[](unsigned index) const {
    const unsigned splits = this->splits, batches = this->batches();
    const Tile tile = order[index / splits];
    const unsigned inner = batches_first ? batches : packs;
    const unsigned low = tile.head % inner, high = tile.head / inner;
    return job(batches_first ? low : high, batches_first ? high : low, tile.first_query,
               index % splits);
  }

  __device__ Job job(int batch, unsigned pack, int first_query, int split = 0) const {
    const int kv_head = pack / packs_per_group;
    const int first_head = kv_head * group + (pack % packs_per_group << this->packing);
    return {batch, kv_head, first_head, first_query, split};
  }

  __device__ Row row(const Job& job, int index) const {
    const int head = job.first_head + (index & ((1 << this->packing) - 1));
    const int query = job.first_query + (index >> this->packing);
    const int last_head = job.kv_head * group + group - 1, last_query = this->queries() - 1;
    return {min(head, last_head), min(query, last_query), head <= last_head && query <= last_query};
  }

  // `index`, or 0 if the mask is the same all along its dimension `d`.
  __host__ __device__ int in_mask(int d, int index) const {
    return this->mask.size[d] > 1 ? index : 0;
  }

  __device__ const typename P::Mask* mask_row(const Job& job, const Row& row) const {
    return this->mask.at(in_mask(0, job.batch), in_mask(1, row.head), in_mask(2, row.query));
  }

  __device__ uint32_t* bits_of(const Job& job, const Row& row, int block) const {
    const int64_t matrix = in_mask(0, job.batch) * this->mask.size[1] + in_mask(1, row.head);
    return this->bits +
           ((matrix * this->mask.size[2] + in_mask(2, row.query)) * blocks + block) * 4;
  }

  __host__ __device__ int mask_packs() const { return in_mask(1, packs - 1) + 1; }
  __host__ __device__ int mask_tiles() const { return in_mask(2, tiles - 1) + 1; }

  __device__ const uint8_t* sights_of(const Job& job) const {
    const int pack =
        job.kv_head * packs_per_group + ((job.first_head - job.kv_head * group) >> this->packing);
    const int tile = (unsigned(job.first_query) << this->packing) / P::kRows;
    const int64_t matrix = int64_t(in_mask(0, job.batch)) * mask_packs() + in_mask(1, pack);
    return this->sights + (matrix * mask_tiles() + in_mask(2, tile)) * blocks;
  }
};

// A block of keys that a job has to visit.
struct alignas(8) Step {
  int block;   // negative after the last
  int masked;  // whether the mask has a say in it
};

// Walks a job's blocks of keys, past those that are wholly hidden. A whole warp calls it, and each
// lane looks at one of the next 32.
template <typename P>
class Steps {
 public:
  __device__ Steps(const Work<P>& work, const Job& job)
      : work_(work),
        sights_(work.sights ? work.sights_of(job) : nullptr),
        stride_(work.splits * (P::kInTeam ? work.team : 1)),
        first_(job.split + (P::kInTeam ? threadIdx.y * work.splits : 0) - kWarpSize * stride_),
        end_(ceil_div(work.key_limit(work.row(job, P::kRows - 1).query), P::kKeys)) {}

  // A job that sees nothing visits one block all the same, and so arrives at its zeros.
  __device__ Step first() {
    const int block = first_ + kWarpSize * stride_;
    const Step idle{block, work_.mask.data && block < work_.blocks};
    const Step found = next();
    return found.block < 0 ? idle : found;
  }

  __device__ Step next() {
    while (waiting_ == 0) {
      first_ += kWarpSize * stride_;
      if (first_ >= end_) return {-1, false};
      const int block = first_ + threadIdx.x % kWarpSize * stride_;
      const int unsurveyed = work_.mask.data ? kMixed : kVisible;
      const int sight = block >= end_ ? kHidden : sights_ ? sights_[block] : unsurveyed;
      waiting_ = __ballot_sync(kFullWarp, sight != kHidden);
      masked_ = __ballot_sync(kFullWarp, sight == kMixed);
    }
    const int lane = __ffs(waiting_) - 1;
    waiting_ &= waiting_ - 1;
    return {first_ + lane * stride_, int(masked_ >> lane & 1)};
  }

 private:
  const Work<P>& work_;
  const uint8_t* sights_;
  int stride_, first_, end_;
  unsigned waiting_ = 0, masked_ = 0;
};

}  // namespace ladder::general_attention
