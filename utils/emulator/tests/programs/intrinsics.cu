// Intrinsics that the course's own kernels have no use for.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include "checks.cuh"

__global__ void numbers(float one, float tiny, double three) {
  CHECK(__fadd_ru(one, tiny) == 1 + 0x1p-23f && __fadd_rd(one, tiny) == 1);
  CHECK(__fsub_rz(one, tiny) == 1 - 0x1p-24f && __fsub_rn(one, tiny) == 1);
  CHECK(__ddiv_ru(1, three) - __ddiv_rd(1, three) == 0x1p-54);
  CHECK(__fsqrt_ru(2 * one) - __fsqrt_rd(2 * one) == 0x1p-23f);
  CHECK(__fmaf_rd(tiny, -tiny, one) == 1 - 0x1p-24f);
  CHECK(__int2float_ru(16777217) == 16777218 && __double2float_rz(-1 / three) > -1 / three);
  CHECK(__float2ll_rd(-1.5f * one) == -2 && __double2int_rn(1e30 * three) == INT_MAX);
  CHECK(fabs(normcdfinv(0.975 * one) - 1.959963984540054) < 1e-13);
  CHECK(fabsf(erfinvf(-0.5f * one) + 0.47693628f) < 1e-6f);
  CHECK(fabsf(sinf(1e6f * one) + 0.3499935f) < 1e-6f);
  CHECK(fabsf(__sinf(1e6f * one) + 0.4713967f) < 1e-5f);
  CHECK(__hiloint2double(__double2hiint(three), 1) == 3 + 0x1p-51);

  CHECK(__umul64hi(1ull << 63, 6) == 3 && __brevll(6) == 3ull << 61 && __sad(-3, 4, 10) == 17);
  CHECK(__vadd4(0x01ff0203, 0x01010101) == 0x02000304 && __vmins2(0xffff0001, 2) == 0xffff0001);

  CHECK(__half_raw(__half(one)).x == 0x3c00);
  volatile __half kept;
  kept = __half(one);
  const __half back = kept;
  CHECK(float(back) == 1);
  __nv_bfloat16_raw raw;
  raw.x = 0x4040;
  CHECK(float(__nv_bfloat16(raw)) == 3 && __hisinf(__half(-1e6f * one)) == -1);
}

__global__ void warps(const int* values) {
  int agree;
  CHECK(__match_all_sync(~0u, blockDim.x, &agree) == ~0u && agree);
  CHECK(__match_all_sync(~0u, threadIdx.x / 31, &agree) == 0 && !agree);
#if __CUDA_ARCH__ >= 800
  CHECK(__reduce_add_sync(~0u, threadIdx.x) == 496);
  CHECK(__reduce_min_sync(~0u, 3 - int(threadIdx.x)) == -28);
#endif
  __shared__ int tile[32];
  __pipeline_memcpy_async(tile + threadIdx.x, values + threadIdx.x, sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  CHECK(tile[threadIdx.x] == values[threadIdx.x]);
}

// A hundredth of a second or two. If clock() counted microseconds, the watchdog would end it.
__global__ void wait_for_ticks() {
  const unsigned start = clock();
  while (unsigned(clock()) - start < 20'000'000) continue;
}

int main() {
  wait_for_ticks<<<1, 1>>>();
  numbers<<<1, 1>>>(1, 1e-10f, 3);
  warps<<<1, 32>>>(to_device(scrambled<int>(32)));
  return done();
}
