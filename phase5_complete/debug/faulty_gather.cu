// out[t] = row ids[t] of the table, in FP16 and of any width. Both may have over 2^32 elements.
//
// One block copies one row, 16 bytes at a time.
#include <ladder/program.cuh>

using namespace ladder;

constexpr int kThreads = 128, kPack = kPackSize<half>;

__global__ void gather_kernel(const half* table, const int* ids, half* out, int width) {
  const int token = blockIdx.x;
  const half* from = table + int64_t(ids[token]) * width;
  half* to = out + token * width;

  const int packed = width / kPack * kPack;
  for (int i = threadIdx.x * kPack; i < packed; i += kThreads * kPack) {
    store_pack(to + i, load_pack(from + i));
  }
  for (int i = packed + threadIdx.x; i < width; i += kThreads) to[i] = from[i];
}

void gather(const half* table, const int* ids, half* out, int tokens, int width,
            cudaStream_t stream) {
  gather_kernel<<<tokens, kThreads, 0, stream>>>(table, ids, out, width);
}

LADDER_BIND(gather)

int main(int argc, char** argv) {
  const int width = argc > 1 ? atoi(argv[1]) : 12;
  const DeviceArray<half> table(4 * width, [](int i) { return float(i); }), out(2 * width);
  const DeviceArray<int> ids(2, [](int token) { return 2 + token; });
  gather(table, ids, out, 2, width, nullptr);
  out.print(2 * width, width);
}
