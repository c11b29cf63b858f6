// Picks a step's images from the data set on the card, normalises them, and lays them out.
//
// A thread owns one pixel's three colours. A replayed graph cannot be given new arguments, so the
// kernel reads the step's number from memory and finds its place in the epoch's order by itself.
#include <ladder/bind.cuh>
#include <ladder/ptx.cuh>

using namespace ladder;

namespace {

constexpr int kThreads = 256;
constexpr int kColours = 3;

struct Source {
  const uint8_t* pixels;  // [images, 3, H, W]
  const uint8_t* labels;  // [images]
  const int64_t* order;   // [batches, N]: which images make each batch of the epoch
  int batches;
  const int* step;  // counted from the start of training
  using Fields = Types<const uint8_t*, const uint8_t*, const int64_t*, int, const int*>;
};

__global__ void gather_batch_kernel(Source source,
                                    const float* moments,  // [2, 3]: means, then deviations
                                    View<half> batch,      // [N, C, H, W], in any layout
                                    uint8_t* labels) {     // [N]
  allow_next_kernel();
  wait_for_previous_kernel();
  const int width = batch.size[3], area = batch.size[2] * width;
  const int slot = blockIdx.x, pixel = blockIdx.y * blockDim.x + threadIdx.x;
  if (pixel >= area) return;
  const int64_t image = source.order[*source.step % source.batches * batch.size[0] + slot];
  uint8_t colours[kColours];
#pragma unroll
  for (int c = 0; c < kColours; ++c) {
    colours[c] = source.pixels[(image * kColours + c) * area + pixel];
  }
#pragma unroll
  for (int c = 0; c < kColours; ++c) {  // channels past the third are padding, and stay zero
    const float value = (colours[c] / 255.0f - moments[c]) / moments[kColours + c];
    *batch.at(slot, c, pixel / width, pixel % width) = from_float<half>(value);
  }
  if (pixel == 0) labels[slot] = source.labels[image];
}

void gather_batch(Source source, const float* moments, View<half> batch, uint8_t* labels,
                  cudaStream_t stream) {
  require(source.batches > 0 && batch.size[1] >= kColours, "there must be a batch of RGB images");
  const dim3 grid(batch.size[0], ceil_div(batch.size[2] * batch.size[3], kThreads));
  launch_overlapped(gather_batch_kernel, grid, kThreads, 0, stream, source, moments, batch, labels);
}

}  // namespace

LADDER_BIND(gather_batch)
