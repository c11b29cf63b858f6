// Copies in which a block wants a small part of what it makes DRAM deliver.
#include <vector>

#include "cases.cuh"

__global__ void gather(const float* from, const int* places, float* to) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[places[i]];
}

__global__ void scatter(const float* from, const int* places, float* to) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  to[places[i]] = from[i];
}

__global__ void gather_rows(const float* from, const int* places, float* to, int width) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[places[i / width] / width * width + i % width];
}

__global__ void read_modulo(const float* from, float* to, size_t count, int stride) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[i * stride % count];
}

__global__ void read_bits_reversed(const float* from, float* to, int bits) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[__brev(i) >> (32 - bits)];
}

__global__ void split_fields(const float* records, float* fields, int count) {
  const int record = blockIdx.x * blockDim.x + threadIdx.x, field = blockIdx.y;
  fields[field * count + record] = records[record * gridDim.y + field];
}

__global__ void join_fields(const float* fields, float* records, int count) {
  const int record = blockIdx.x * blockDim.x + threadIdx.x, field = blockIdx.y;
  records[record * gridDim.y + field] = fields[field * count + record];
}

int main(int count, char** arguments) {
  read_arguments(count, arguments);
  for (int bits : {21, 25}) {
    const int n = 1 << bits, blocks = n / 256;
    std::vector<int> anywhere(n);
    for (int i = 0; i < n; ++i) anywhere[i] = scramble(i) % n;
    Buffer<int> places(anywhere);
    Buffer<float> a(n), b(n);
    run("gather_anywhere", n, [&] { gather<<<blocks, 256>>>(a, places, b); });
    run("scatter_anywhere", n, [&] { scatter<<<blocks, 256>>>(a, places, b); });
    run("gather_rows_of_8", n, [&] { gather_rows<<<blocks, 256>>>(a, places, b, 8); });
    run("read_modulo_5", n, [&] { read_modulo<<<blocks, 256>>>(a, b, n, 5); });
    run("read_modulo_101", n, [&] { read_modulo<<<blocks, 256>>>(a, b, n, 101); });
    run("read_bits_reversed", n, [&] { read_bits_reversed<<<blocks, 256>>>(a, b, bits); });
    run("split_8_fields", n, [&] { split_fields<<<dim3(blocks / 8, 8), 256>>>(a, b, n / 8); });
    run("join_4_fields", n, [&] { join_fields<<<dim3(blocks / 4, 4), 256>>>(a, b, n / 4); });
  }
}
