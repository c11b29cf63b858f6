// What a program asks of the card and of its kernels, and what nvcc defines for it.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstring>

#include "checks.cuh"

#if !defined(__CUDACC__) || __CUDACC_VER_MAJOR__ < 12 || CUDART_VERSION < 12000
#error "a version macro is missing"
#elif !defined(__CUDA_RUNTIME_H__) || !defined(__DRIVER_TYPES_H__)
#error "a header's guard is missing"
#endif

struct Cell {
  float value;
  __device__ Cell() {}
};

template <int kCells>
__global__ void __launch_bounds__(256)
    through_shared(float* __restrict__ out, Cell unused, char add) {
  __shared__ Cell cells[kCells];
  cells[threadIdx.x].value = threadIdx.x;
  __syncthreads();
  for (int times : {1, 2})
    out[threadIdx.x] += times * (cells[blockDim.x - 1 - threadIdx.x].value + add);
}

__global__ void plain() {}

int attribute(cudaDeviceAttr which) {
  int value = -1;
  CHECK(cudaDeviceGetAttribute(&value, which, 0) == cudaSuccess);
  return value;
}

template <typename Kernel>
int occupancy(Kernel kernel, int threads, size_t dynamic_bytes) {
  int blocks = -1;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, dynamic_bytes);
  return blocks;
}

cudaMemoryType type_of(const void* pointer) {
  cudaPointerAttributes found;
  cudaPointerGetAttributes(&found, pointer);
  return found.type;
}

int main() {
  nvtxRangePushA("everything");
  cudaDeviceProp card;
  cudaGetDeviceProperties(&card, 0);
  CHECK(attribute(cudaDevAttrL2CacheSize) == card.l2CacheSize && card.l2CacheSize >= 4 << 20);
  CHECK(attribute(cudaDevAttrGlobalMemoryBusWidth) == card.memoryBusWidth);
  CHECK(attribute(cudaDevAttrMaxGridDimY) == 65535 && attribute(cudaDevAttrCooperativeLaunch));
  CHECK(attribute(cudaDevAttrClockRate) > 500000 && attribute(cudaDevAttrMemoryClockRate) > 500000);

  cudaFuncAttributes facts;
  cudaFuncGetAttributes(&facts, through_shared<5000>);
  CHECK(facts.sharedSizeBytes == 20000 && facts.maxThreadsPerBlock == 256);
  cudaFuncGetAttributes(&facts, (const void*)plain);
  CHECK(facts.sharedSizeBytes == 0 && facts.maxThreadsPerBlock == 1024);

  const size_t room = card.sharedMemPerMultiprocessor, reserved = card.reservedSharedMemPerBlock;
  CHECK(occupancy(plain, 256, 0) == card.maxThreadsPerMultiProcessor / 256);
  CHECK(occupancy(plain, 32, 0) == card.maxBlocksPerMultiProcessor);
  CHECK(occupancy(plain, 32, 30 << 10) == room / ((30 << 10) + reserved));
  CHECK(occupancy(through_shared<5120>, 32, 10 << 10) == room / ((30 << 10) + reserved));
  CHECK(occupancy(plain, 32, 49 << 10) == 0);
  size_t available;
  cudaOccupancyAvailableDynamicSMemPerBlock(&available, plain, 8, 32);  // under 48 KiB each
  CHECK(available + reserved >= room / 8 && available <= room / 8);
  int grid, block;
  cudaOccupancyMaxPotentialBlockSize(&grid, &block, through_shared<256>);
  CHECK(block == 256 &&
        grid * block == card.multiProcessorCount * card.maxThreadsPerMultiProcessor);

  float *out = to_device(std::vector<float>(2)), *pinned, *managed, unused = 0;
  char add = 10;
  void* arguments[] = {&out, &unused, &add};
  cudaLaunchKernel((const void*)through_shared<2>, 1, 2, arguments, 0, nullptr);
  CHECK(to_host(out, 2) == std::vector<float>{33, 30});

  cudaMallocHost(&pinned, 4);
  cudaMallocManaged(&managed, 4);
  CHECK(type_of(out + 1) == cudaMemoryTypeDevice && type_of(&add) == cudaMemoryTypeUnregistered);
  CHECK(type_of(pinned) == cudaMemoryTypeHost && type_of(managed) == cudaMemoryTypeManaged);
  CHECK(strcmp(cudaGetErrorName(cudaErrorNotSupported), "cudaErrorNotSupported") == 0);
  nvtxRangePop();
  return done();
}
