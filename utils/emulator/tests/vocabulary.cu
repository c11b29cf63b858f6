// Correct kernels that between them use what the emulator claims to know.
#include <ladder/bind.cuh>

using namespace ladder;

// ---- Indices ----

__global__ void indices_kernel(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[2 * i] = i;
  out[2 * i + 1] = __shfl_sync(__activemask(), thread, 0);  // the first thread of its warp
}

void indices(int* out, cudaStream_t stream) {
  indices_kernel<<<dim3(2, 3, 2), dim3(5, 3, 3), 0, stream>>>(out);
}

// ---- Warps. out: [rows, 32] ----

__global__ void warp_kernel(int* out) {
  const int lane = threadIdx.x;
  int row = 0;
  auto put = [&](int value) { out[row++ * kWarpSize + lane] = value; };
  put(__shfl_sync(kFullWarp, lane, 11, 8));
  put(__shfl_up_sync(kFullWarp, lane, 3, 16));
  put(__shfl_down_sync(kFullWarp, lane, 3, 16));
  put(__shfl_xor_sync(kFullWarp, lane, 12, 8));
  put(__shfl_xor_sync(kFullWarp, double(lane), 1));
  put(__half2float(__shfl_xor_sync(kFullWarp, __int2half_rn(lane), 2)));
  put(__ballot_sync(kFullWarp, lane % 8 == 1));
  put(2 * __any_sync(kFullWarp, lane == 7) + __all_sync(kFullWarp, lane != 7));
  put(__match_any_sync(kFullWarp, lane / 30) & 0x7fffffff);
  put(__shfl_sync(lane < 16 ? 0x0000ffff : 0xffff0000, lane, 0, 16));
  put(100 * __syncthreads_count(lane < 5) + 10 * __syncthreads_or(lane == 3) +
      __syncthreads_and(lane != 3));
  put(__byte_perm(0x33221100, 0x77665544, 0x0246));
  put(__popc(lane) + 10 * __ffs(lane) + 100 * __clz(lane));
  put(__float2int_rn(lane + 0.5f));
}

void warp(int* out, cudaStream_t stream) { warp_kernel<<<1, kWarpSize, 0, stream>>>(out); }

// ---- Atomics ----

__global__ void atomics_kernel(const int* values, int* histogram, int* extremes, float* sum) {
  __shared__ int bins[8];
  if (threadIdx.x < 8) bins[threadIdx.x] = 0;
  __syncthreads();
  const int value = values[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(&bins[value % 8], 1);
  atomicMin(&extremes[0], value);
  atomicMax(&extremes[1], value);
  atomicAdd(sum, float(value));
  for (int seen = 0, old; (old = atomicCAS(&extremes[2], seen, seen ^ value)) != seen;) seen = old;
  __syncthreads();
  if (threadIdx.x < 8) atomicAdd(&histogram[threadIdx.x], bins[threadIdx.x]);
}

void atomics(const int* values, int* histogram, int* extremes, float* sum, cudaStream_t stream) {
  atomics_kernel<<<2, 64, 0, stream>>>(values, histogram, extremes, sum);
}

// ---- 16-bit arithmetic. out: [7, count] ----

template <typename T, typename Pair>
__global__ void halves_kernel(const float2* x, const Pair* a, const Pair* b, Pair* out, int pairs) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= pairs) return;
  out[i] = bit_cast<Pair>(pack_pair<T>(x[i].x, x[i].y));
  out[pairs + i] = a[i];
  atomicAdd(&out[pairs + i], b[i]);
  out[2 * pairs + i] = __hmul2(a[i], b[i]);
  out[3 * pairs + i] = __hfma2(a[i], b[i], a[i]);
  out[4 * pairs + i] = __hmax2(a[i], b[i]);
  out[5 * pairs + i] = -a[i];
  out[6 * pairs + i].x = a[i].x < b[i].x ? a[i].x : b[i].x;
  out[6 * pairs + i].y = a[i].y < b[i].y ? a[i].y : b[i].y;
}

template <typename T>
void halves(const float* x, const T* a, const T* b, T* out, int count, cudaStream_t stream) {
  using Pair = std::conditional_t<std::is_same_v<T, half>, half2, __nv_bfloat162>;
  halves_kernel<T><<<ceil_div(count / 2, 256), 256, 0, stream>>>(
      (const float2*)x, (const Pair*)a, (const Pair*)b, (Pair*)out, count / 2);
}

// ---- Every way to declare memory ----

__constant__ float taps[2];
__device__ int offsets[2] = {10, 20}, launches;
__shared__ int outside[kWarpSize];
extern __shared__ __align__(16) char dynamic_bytes[];

struct Padded {
  char tag;
  double value;
};

template <typename T>
__device__ T mirror(T value) {
  __shared__ T slots[kWarpSize];  // one for each T
  slots[threadIdx.x] = value;
  __syncthreads();
  return slots[kWarpSize - 1 - threadIdx.x];
}

#define DECLARE_TILE(name) __shared__ float name[2][kWarpSize]

// Each row of `out` is the lanes in reverse, by another road.
__global__ void __launch_bounds__(kWarpSize, 1)
    declarations_kernel(const __grid_constant__ View<float> out, const float* unused = nullptr) {
  static __shared__ volatile int first[kWarpSize], second[kWarpSize];
  __shared__ alignas(16) Pack<float, 2> packs[kWarpSize];
  __shared__ union {
    char bytes[kWarpSize];
    int words[kWarpSize / 4];
  } overlay;
  __shared__ Padded padded[kWarpSize];
  extern __shared__ float dynamic_floats[];
  DECLARE_TILE(tile);
  static constexpr int kOnes[] = {1, 1};

  const int lane = threadIdx.x, other = kWarpSize - 1 - lane;
  first[lane] = second[lane] = outside[lane] = overlay.bytes[lane] = lane;
  packs[lane] = {{0.0f, float(lane)}};
  padded[lane].tag = 'x';
  padded[lane].value = dynamic_floats[lane] = lane;
  const float copied[8] = {float(lane)};
  memcpy(dynamic_floats + kWarpSize + 8 * lane, copied, sizeof(copied));
  [=] { tile[1][lane] = lane; }();
  __syncthreads();
  const Padded whole = padded[other];
  const float values[] = {
      float(first[other]),
      float(second[other]),
      float(outside[other]),
      packs[other][1],
      float(overlay.words[other / 4] >> 8 * (other % 4) & 0xff),
      float(whole.value),
      reinterpret_cast<float*>(dynamic_bytes)[other],
      dynamic_floats[kWarpSize + 8 * other],
      tile[1][other],
      mirror(float(lane)),
      float(mirror(short(lane))),
      other * kOnes[lane % 2] + taps[lane % 2] - offsets[lane % 2],
  };
  for (int row = 0; row < 12; ++row) *out.at(row, lane) = values[row];
  atomicAdd(&launches, 1);
}

void declarations(View<float> out, cudaStream_t stream) {
  static const float kTaps[] = {10, 20};
  check(cudaMemcpyToSymbolAsync(taps, kTaps, sizeof(kTaps), 0, cudaMemcpyHostToDevice, stream));
  declarations_kernel<<<1, kWarpSize, 9 * kWarpSize * sizeof(float), stream>>>(out);
}

// ---- Code that a hasty checker would take for a fault. Each leaves the sum of x in `out`. ----

__device__ void sum_and_leave(const float* x, int count, float* out) {
  __shared__ float values[128];
  if (threadIdx.x >= count) return;
  values[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  if (threadIdx.x >= 16) return;
  float sum = 0;
  for (int i = threadIdx.x; i < count; i += 16) sum += values[i];
  for (int step = 8; step > 0; step /= 2) sum += __shfl_down_sync(kFullWarp, sum, step);
  if (threadIdx.x == 0) *out = sum;
}

__global__ void early_return_kernel(const float* x, int count, float* out) {
  if (threadIdx.x >= 100) return;
  sum_and_leave(x, count, out);
}

// Lanes fetch from others that have gone, but do not use what they get.
__global__ void guarded_shuffle_kernel(const float* x, int count, float* out) {
  constexpr int kLanes = 5;
  if (threadIdx.x >= kLanes) return;
  float sum = 0;
  for (int i = threadIdx.x; i < count; i += kLanes) sum += x[i];
  for (int step = 16; step > 0; step /= 2) {
    const float other = __shfl_down_sync(kFullWarp, sum, step);
    if (threadIdx.x + step < kLanes) sum += other;
  }
  if (threadIdx.x == 0) *out = sum;
}

__global__ void shrinking_masks_kernel(const float* x, int count, float* out) {
  __shared__ float sums[kWarpSize];
  const int lane = threadIdx.x;
  if (lane >= kWarpSize) return;
  sums[lane] = 0;
  for (int i = lane; i < count; i += kWarpSize) sums[lane] += x[i];
  for (int step = 16; step > 0 && lane < 2 * step; step /= 2) {
    __syncwarp(kFullWarp >> (kWarpSize - 2 * step));
    if (lane < step) sums[lane] += sums[lane + step];
  }
  if (lane == 0) *out = sums[0];
}

__global__ void common_flag_kernel(const float* x, int count, float* out) {
  __shared__ bool any;
  if (threadIdx.x == 0) any = false;
  __syncthreads();
  if (threadIdx.x < count) any = true;
  __syncthreads();
  if (any && threadIdx.x < count) atomicAdd(out, x[threadIdx.x]);
}

// The first warp waits for the last, so it must give way.
__global__ void spin_kernel(const float* x, int count, float* out) {
  __shared__ int arrived;
  if (threadIdx.x == 0) atomicExch(&arrived, 0);
  __syncthreads();
  if (threadIdx.x == 127) atomicExch(&arrived, 1);
  if (threadIdx.x > 0) return;
  while (atomicAdd(&arrived, 0) == 0) {
  }
  for (int i = 0; i < count; ++i) *out += x[i];
}

// A pair of doubles needs only a double's alignment.
__global__ void loose_struct_kernel(const float* x, int count, float* out) {
  struct Range {
    double low, high;
  };
  __shared__ struct {
    double first;
    Range range;
  } totals;
  if (threadIdx.x == 0) {
    Range range{0, 0};
    for (int i = 0; i < count; ++i) range.high += x[i];
    totals.range = range;
  }
  __syncthreads();
  const Range range = totals.range;
  if (threadIdx.x == 1) *out = range.high - range.low;
}

void innocent(int which, const float* x, int count, float* out, cudaStream_t stream) {
  void (*kernels[])(const float*, int, float*) = {
      early_return_kernel, guarded_shuffle_kernel, shrinking_masks_kernel, common_flag_kernel,
      spin_kernel,         loose_struct_kernel};
  check(cudaMemsetAsync(out, 0, sizeof(float), stream));
  launch_overlapped(kernels[which], 1, 128, 0, stream, x, count, out);
}

LADDER_BIND(indices)
LADDER_BIND(warp)
LADDER_BIND(atomics)
LADDER_BIND_AS(halves, &halves<half>, &halves<bfloat16>)
LADDER_BIND(declarations)
LADDER_BIND(innocent)
