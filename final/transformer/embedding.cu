// The Transformer's first step in one kernel: x[b, n] = tokens[ids[b, n]] + positions[n].
//
// A thread owns one pack of one token's row. PyTorch gathers the rows into memory and reads them
// back to add; here each is read once and written once.
#include <ladder/bind.cuh>
#include <ladder/ptx.cuh>

using namespace ladder;

template <typename T>
struct Embedding {
  const int64_t* ids;  // [count], sequence after sequence
  const T* tokens;     // [vocabulary, width]
  const T* positions;  // [length or more, width]
  T* x;                // [count, width]
  int64_t count, length, vocabulary;
  int width;

  using Fields = Types<const int64_t*, const T*, const T*, T*, int64_t, int64_t, int64_t, int>;
};

// N values move as one pack, and the width is a multiple of N.
template <typename T, int N>
__global__ void embedding_kernel(Embedding<T> e) {
  allow_next_kernel();
  wait_for_previous_kernel();
  // BEGIN SOLUTION embedding: Add each token's row to its position's. An id outside the vocabulary
  //   must read nothing and give a row of NAN: a stray read would take the CUDA context down.
  const int64_t token = blockIdx.x, id = e.ids[token];
  const bool known = 0 <= id && id < e.vocabulary;
  for (int column = threadIdx.x * N; column < e.width; column += blockDim.x * N) {
    Pack<T, N> sum = load_pack<T, N>(e.positions + token % e.length * e.width + column);
    const Pack<T, N> word = known ? load_pack<T, N>(e.tokens + id * e.width + column) : sum;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      sum[i] = from_float<T>(known ? to_float(word[i]) + to_float(sum[i]) : NAN);
    }
    store_pack(e.x + token * e.width + column, sum);
  }
  // END SOLUTION
}

template <typename T, int N>
void launch_with_packs_of(Embedding<T> e, cudaStream_t stream) {
  // BEGIN SOLUTION embedding: Launch the kernel with launch_overlapped(). There may be nearly 2^31
  //   tokens, a row may be thousands wide, and x and either table may pass 2^32 elements.
  constexpr int kMaxThreads = 256;
  const int threads = e.width / N < kMaxThreads ? e.width / N : kMaxThreads;
  launch_overlapped(embedding_kernel<T, N>, unsigned(e.count), threads, 0, stream, e);
  // END SOLUTION
}

template <typename T>
void embedding(Embedding<T> e, cudaStream_t stream) {
  require(e.count <= INT32_MAX, "there are more tokens than a grid has blocks");
  if (e.width % kPackSize<T> == 0) {
    launch_with_packs_of<T, kPackSize<T>>(e, stream);
  } else {
    launch_with_packs_of<T, 1>(e, stream);
  }
}

LADDER_BIND_FLOATS(embedding)
