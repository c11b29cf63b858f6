// What a product does with its sums: the work of the kernel that would have come after it.
//
// One thread gets the sums of a pair of rows, `distance` apart. RoPE turns rows half a head apart,
// and a gate multiplies rows half the matrix apart, so neither needs another thread's values.
#pragma once

#include "role.cuh"
#include "step.cuh"

namespace ladder {

// Where the packed projection's rows go: first the queries' heads, then the keys', then the
// values'.
template <typename T>
struct Heads {
  T* keys;                   // [batch, kv_heads, capacity, D]
  T* values;                 // the same
  const int64_t* positions;  // [batch]: the slot to fill
  const float* turns;        // [batch, D / 2, 2]: RoPE's cosine and sine, or null for no RoPE
  int heads, kv_heads, capacity, D;

  using Fields = Types<T*, T*, const int64_t*, const float*, int, int, int, int>;

  // `sums` are the values i and i + D/2 of that head. `q` is this sequence's [heads, D].
  __device__ void store(int sequence, int head, int i, float2 sums, float2 turn, int position,
                        T* q) const {
    // BEGIN SOLUTION decode_fused: Turn a query's or a key's pair, but not a value's. Store it in
    //   q, or in the position's slot of the cache, which may hold over 2^32 values.
    if (head < heads + kv_heads) {
      sums = {sums.x * turn.x - sums.y * turn.y, sums.y * turn.x + sums.x * turn.y};
    }
    T* to = q + head * D;
    if (head >= heads) {
      const bool is_key = head < heads + kv_heads;
      const int64_t cached = int64_t(sequence) * kv_heads + head - heads - (is_key ? 0 : kv_heads);
      to = (is_key ? keys : values) + (cached * capacity + position) * D;
    }
    to[i] = from_float<T>(sums.x), to[i + D / 2] = from_float<T>(sums.y);
    // END SOLUTION
  }
};

template <typename T>
struct Epilogue {
  Activation activation;
  const T* bias;  // [N], or null
  T* y;           // a row for each sequence
  int y_stride;
  int distance;
  Heads<T> heads;

  using Fields = Types<Activation, const T*, T*, int, int, Heads<T>>;

  // All that `finish` needs from memory. It is asked for early, and converted only when needed.
  struct Operands {
    T bias[2];
    float2 turn;
    T residual[2];
    int position;
  };

  // An odd N leaves the last pair without its high row.
  template <Role kRole>
  __device__ int low_row(unsigned pair) const {
    return kRole == Role::kHeads ? pair + pair / distance * distance : pair;
  }

  template <Role kRole>
  __device__ Operands fetch(int sequence, unsigned pair, int N) const {
    const int low = low_row<kRole>(pair), high = low + distance;
    Operands operands{{}, {1.0f, 0.0f}, {}, 0};
    if (bias) operands.bias[0] = bias[low], operands.bias[1] = bias[min(high, N - 1)];
    if (adds(kRole)) {
      const T* row = y + int64_t(sequence) * y_stride;
      operands.residual[0] = row[low];
      if (high < N) operands.residual[1] = row[high];
    } else if (kRole == Role::kHeads) {
      const float2* turns = reinterpret_cast<const float2*>(heads.turns);
      operands.position = heads.positions[sequence];
      if (turns) operands.turn = turns[sequence * distance + pair % distance];
    }
    return operands;
  }

  template <Role kRole>
  __device__ void finish(int sequence, unsigned pair, int N, float2 sums, Operands operands) const {
    T* row = y + int64_t(sequence) * y_stride;
    sums = {sums.x + to_float(operands.bias[0]), sums.y + to_float(operands.bias[1])};
    if constexpr (kRole == Role::kHeads) {
      heads.store(sequence, pair / distance, pair % distance, sums, operands.turn,
                  operands.position, row);
    } else if constexpr (kRole == Role::kGated) {
      row[pair] = from_float<T>(activate<T>(Pack<float, 1>{{sums.x}}, activation)[0] * sums.y);
    } else {
      Pack<float, 2> values{{sums.x, sums.y}};
      if (!adds(kRole)) values = activate<T>(values, activation);
      for (int i = 0; i < 2 && pair + i * distance < N; ++i) {
        const float residual = adds(kRole) ? to_float(operands.residual[i]) : 0.0f;
        row[pair + i * distance] = from_float<T>(values[i] + residual);
      }
    }
  }
};

}  // namespace ladder
