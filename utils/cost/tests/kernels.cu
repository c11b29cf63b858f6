// Kernels whose work is known. The tests find a line by the words in its comment.
#include <cstdlib>
#include <cstring>

__global__ void strided(const float* from, float* to, int stride) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float value = from[i * stride];     // the strided load
  if (threadIdx.x % 4 == 0) to[i] = value;  // a quarter stores
}

template <int kPadding>
__global__ void columns(float* to, int rounds) {
  __shared__ float tile[32][32 + kPadding];
  tile[threadIdx.y][threadIdx.x] = threadIdx.x;
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < rounds; ++i) {
    sum += tile[threadIdx.x][(threadIdx.y + i) % 32];  // the column
  }
  to[(blockIdx.x * 32 + threadIdx.y) * 32 + threadIdx.x] = sum;
}

__global__ void dots(const float* a, const float* b, float* to, int length) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < length; ++k) sum += a[k] * b[k * 256 + threadIdx.x];
  to[i] = sum;
}

__global__ void iterate(float* x, int steps) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = x[i];
  for (int step = 0; step < steps; ++step) {
    value = value * value + 0.25f;  // the iteration
  }
  x[i] = value;
}

__global__ void in_fp64(float* x, int steps) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  double value = x[i];
  for (int step = 0; step < steps; ++step) value = value * value + 0.25;
  x[i] = value;
}

__global__ void remainders(unsigned* x, int steps) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned value = x[i];
  for (int step = 0; step < steps; ++step) value = (value * value + 1) % 1009;
  x[i] = value;
}

__global__ void count(const int* ids, int* bins) {
  atomicAdd(&bins[ids[blockIdx.x * blockDim.x + threadIdx.x]], 1);
}

__global__ void copy(const float4* from, float4* to, int count) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    to[i] = from[i];
  }
}

__global__ void wrapping(const float* from, float* to, unsigned mask) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[i * 17 & mask];
}

__global__ void fields(const float* records, float* to, bool field_is_x) {
  const int field = field_is_x ? blockIdx.x : blockIdx.y;
  const int record = (field_is_x ? blockIdx.y : blockIdx.x) * blockDim.x + threadIdx.x;
  to[field << 22 | record] = records[record * 16 + field];
}

int ids[1 << 20];

struct Gapped {
  char small;
  int large;
};

__global__ void store_sum(float* to, Gapped value) { to[threadIdx.x] = value.small + value.large; }

int main(int, char** arguments) {
  const auto is = [&](const char* name) { return strcmp(arguments[1], name) == 0; };
  const int n = atoi(arguments[2]);
  float *a, *b;
  cudaMalloc(&a, 1 << 28);
  cudaMalloc(&b, 1 << 28);
  if (is("strided")) strided<<<1 << 13, 256>>>(a, b, n);
  if (is("conflicts")) columns<0><<<1024, dim3(32, 32)>>>(b, n);
  if (is("padded")) columns<1><<<1024, dim3(32, 32)>>>(b, n);
  if (is("dots")) dots<<<1024, 256>>>(a, a + (1 << 20), b, n);
  if (is("iterate")) iterate<<<1024, 256>>>(a, n);
  if (is("in_fp64")) in_fp64<<<1024, 256>>>(a, n);
  if (is("remainders")) remainders<<<1024, 256>>>((unsigned*)a, n);
  if (is("copy")) copy<<<n, 256>>>((float4*)a, (float4*)b, 1 << 24);
  if (is("wrapping")) {
    cudaMalloc(&a, n * sizeof(float));
    wrapping<<<n / 256, 256>>>(a, b, n - 1);
  }
  if (is("fields")) fields<<<n ? dim3(16, 1 << 14) : dim3(1 << 14, 16), 256>>>(a, b, n);
  if (is("count")) {
    for (int i = 0; i < 1 << 20; ++i) ids[i] = i % n;
    cudaMemcpy(a, ids, sizeof(ids), cudaMemcpyHostToDevice);
    count<<<1 << 12, 256>>>((int*)a, (int*)b);
  }
  for (int i = 0; is("repeats") && i < n; ++i) iterate<<<1024, 256>>>(a, i == 1 ? 800 : 400);
  for (int i = 0; is("gaps") && i < n; ++i) {
    Gapped value;
    memset(&value, i, sizeof(value));
    value.small = 1, value.large = 2;
    store_sum<<<1024, 256>>>(a, value);
  }
  if (is("checks")) {
    iterate<<<1024, 256>>>(a, 1);
    for (volatile int wait = n; wait;) {
    }
    return 3;
  }
}
