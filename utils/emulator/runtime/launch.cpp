// A launch: checks it against the card's limits, then runs its blocks one after another.
#include <unwind.h>

#include "runtime.h"

namespace cuda_emulator {
namespace {

constexpr size_t kMostArgumentBytes = 32764;

KernelCall prepared;  // `run` is null if there is none
alignas(128) char argument_bytes[kMostArgumentBytes];
size_t dynamic_bytes;

Place launch_place() { return {nullptr, Address(prepared.caller)}; }

void check_shape(const char* what, dim3 shape, dim3 most) {
  if (shape.x - 1 < most.x && shape.y - 1 < most.y && shape.z - 1 < most.z) return;
  fail("launch", launch_place(), "the %s is %s, but the %s allows from (1, 1, 1) to %s", what,
       Coordinates(shape).text, settings.card, Coordinates(most).text);
}

void check_threads(dim3 block) {
  const unsigned count = block.x * block.y * block.z;
  if (count > settings.max_threads) {
    fail("launch", launch_place(), "the block has %u threads, but the %s allows %d", count,
         settings.card, int(settings.max_threads));
  }
  if (prepared.max_threads != 0 && count > prepared.max_threads) {
    fail("launch", launch_place(), "the block has %u threads, but __launch_bounds__ allows %u",
         count, prepared.max_threads);
  }
}

// Once a second has passed, the blocks so far tell how long the rest would take.
void check_pace(double started, double blocks_done, double blocks) {
  const double elapsed = seconds_used - started, expected = elapsed / blocks_done * blocks;
  if (elapsed < std::min(1.0, settings.launch_seconds) || expected <= settings.launch_seconds)
    return;
  fail("too-large", launch_place(), "its %.0f blocks would take about %.0f s", blocks, expected);
}

}  // namespace

void check_shared_total(Address declaration) {
  const Place place{nullptr, Address(prepared.caller), declaration};
  const auto allowed = allowed_shared_bytes.find(prepared_kernel);
  if (block_shared_bytes > size_t(settings.shared_memory)) {
    fail("launch", place, "the block needs %zu bytes of shared memory, but the %s has %zu",
         block_shared_bytes, settings.card, size_t(settings.shared_memory));
  }
  if (allowed == allowed_shared_bytes.end() ? block_shared_bytes > kDefaultSharedBytes
                                            : dynamic_bytes > allowed->second) {
    fail(
        "launch", place,
        "the block needs %zu bytes of shared memory, %zu of them dynamic. Ask for that first, with "
        "cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)",
        block_shared_bytes, dynamic_bytes);
  }
}

void check_nothing_prepared() {
  if (!prepared.run) return;
  fail("launch", launch_place(), "the kernel %s is called without <<<grid, block>>>",
       prepared.name);
}

void forget_launch() {
  prepared.run = nullptr;
  running = nullptr;
  running_stack = 0;
  running_name = nullptr;
  end_launch_memory();
  forget_undefined_shuffle();
}

void prepare(const KernelCall& call) {
  if (running) {
    fail("launch", {running, Address(call.caller)},
         "GPU only: the emulator cannot launch a kernel from a kernel");
  }
  check_nothing_prepared();
  prepared = call;
  prepared_kernel = _Unwind_FindEnclosingFunction(__builtin_return_address(0));
  if (call.closure_bytes > kMostArgumentBytes) {
    fail("launch", launch_place(), "the arguments take %zu bytes, but a kernel may have %zu",
         call.closure_bytes, kMostArgumentBytes);
  }
  prepared.closure = memcpy(argument_bytes, call.closure, call.closure_bytes);
}

void launch(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  if (!prepared.run)
    fail("launch", {running, CALLER}, "only a __global__ function can be launched");
  running_name = prepared.name;
  check_shape("grid", grid, {0x7fffffff, 65535, 65535});
  check_shape("block", block, {1024, 1024, 64});
  check_threads(block);
  if (torch_stream && stream != torch_stream) {
    fail("launch", launch_place(),
         "the launch is not on PyTorch's stream, so on a GPU it could run before its inputs are "
         "ready. Write <<<grid, block, 0, stream>>>");
  }
  block_shared_bytes = dynamic_bytes = shared_bytes;
  check_shared_total(0);

  count_recorded_requests();  // any that a fault left behind
  counts = {};
  gridDim = grid;
  blockDim = block;
  begin_launch_memory(prepared, shared_bytes);
  const double started = seconds_used, blocks = double(grid.x) * grid.y * grid.z;
  double blocks_done = 0;
  for (blockIdx.z = 0; blockIdx.z < grid.z; ++blockIdx.z) {
    for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
        block_started = seconds_used;
        begin_block_memory();
        run_block(prepared, block);
        report_unwritten_read();
        counts.shared_bytes = std::max<int64_t>(counts.shared_bytes, block_shared_bytes);
        if (++blocks_done < blocks) check_pace(started, blocks_done, blocks);
      }
    }
  }
  report_undefined_shuffle();
  forget_launch();
  if (settings.on_launch) settings.on_launch(prepared.name, &grid, &block, &counts);
}

}  // namespace cuda_emulator
