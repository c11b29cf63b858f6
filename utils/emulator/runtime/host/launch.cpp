// A launch: checks it against the card's limits, and puts it into its stream.
#include <unwind.h>

#include "../../include/emulator/launch_api.h"
#include "../threads.h"
#include "../trace.h"
#include "session.h"
#include "streams.h"

namespace cuda_emulator {
namespace {

constexpr size_t kMostArgumentBytes = 32764;

struct alignas(128) ArgumentBytes {
  char bytes[128];
};

Launch prepared;  // `call.run` is null if there is none
std::vector<ArgumentBytes> prepared_arguments;
bool entering;
unsigned grid_arrivals;

Place launch_place() { return {nullptr, Address((launched ? *launched : prepared).call.caller)}; }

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
  if (prepared.call.max_threads != 0 && count > prepared.call.max_threads) {
    fail("launch", launch_place(), "the block has %u threads, but __launch_bounds__ allows %u",
         count, prepared.call.max_threads);
  }
}

void check_cluster(dim3 asked) {
  const dim3 declared = prepared.call.attributes.cluster, grid = prepared.grid;
  const dim3 cluster = prepared.cluster = asked.x ? asked : declared.x ? declared : dim3(1);
  prepared.has_clusters = asked.x || declared.x;
  if (!prepared.has_clusters) return;
  if (settings.capability < 90) {
    fail("launch", launch_place(), "a cluster needs sm_90, but the %s is sm_%d", settings.card,
         int(settings.capability));
  }
  if (declared.x && memcmp(&declared, &cluster, sizeof(cluster)) != 0) {
    fail("launch", launch_place(), "the cluster is %s, but __cluster_dims__ says %s",
         Coordinates(cluster).text, Coordinates(declared).text);
  }
  if (prepared.cluster_size() - 1 >= (allowed_large_clusters.count(prepared.kernel) ? 16 : 8)) {
    fail("launch", launch_place(),
         "the cluster is %s, but may have from 1 to 8 blocks, or to 16 with "
         "cudaFuncAttributeNonPortableClusterSizeAllowed",
         Coordinates(cluster).text);
  }
  if (grid.x % cluster.x || grid.y % cluster.y || grid.z % cluster.z) {
    fail("launch", launch_place(), "the grid is %s, which is no whole number of clusters of %s",
         Coordinates(grid).text, Coordinates(cluster).text);
  }
}

// Its blocks may wait for each other, so all of them must be resident at once.
void check_cooperative(const Launch& launch) {
  const size_t blocks = size_t(launch.grid.x) * launch.grid.y * launch.grid.z;
  const size_t bytes = facts_of(launch.kernel, 0).shared_bytes + launch.dynamic_bytes;
  const size_t room = resident_blocks(launch.block.x * launch.block.y * launch.block.z, bytes);
  if (blocks <= room) return;
  fail("launch", launch_place(),
       "this cooperative launch has %zu blocks, but the %s holds %zu at a time. Size the grid with "
       "cudaOccupancyMaxActiveBlocksPerMultiprocessor",
       blocks, settings.card, room);
}

// Thrust's and CUB's kernels pass data between blocks without fences, and move unwritten values
// about. Their for_each only calls the program's own code.
bool is_library_kernel(const char* file) {
  return !torch_stream && (strstr(file, "/cccl/cub/") || strstr(file, "/cccl/thrust/")) &&
         !strstr(file, "/for_each");
}

void run_launch(Launch launch, const void* arguments) {
  launch.call.closure = arguments;
  launch.is_trusted = is_library_kernel(launch.call.file);
  launched = &launch;
  count_recorded_requests();  // any that a fault left behind
  counts = {};
  summary = {launch.call.name, 0, 0, launch.grid, launch.block};
  ++launches_in_call;
  grid_arrivals = 0;
  gridDim = launch.grid;
  blockDim = launch.block;
  begin_launch_memory();
  if (settings.after_launch || is_traced()) {
    summary.kernel_code = library_offset(Address(launch.kernel));
    summary.code = library_offset(Address(launch.call.caller));
  }
  if (is_traced()) begin_trace();
  run_grid();
  if (is_traced()) deliver_trace();
  report_suspects();
  is_sampled() ? drop_lazy_pages() : report_undefined_shuffle();
  forget_launch();
  deliver_findings();
  if (settings.on_launch)
    settings.on_launch(launch.call.name, &launch.grid, &launch.block, &counts);
  if (is_sampled()) list_reaches();
  if (settings.after_launch) settings.after_launch(&summary);
}

}  // namespace

void check_shared_total(size_t bytes, Address declaration) {
  const Place place{nullptr, Address(launched->call.caller), declaration};
  const size_t dynamic_bytes = launched->dynamic_bytes;
  const auto allowed = allowed_shared_bytes.find(launched->kernel);
  if (bytes > size_t(settings.shared_memory)) {
    fail("launch", place, "the block needs %zu bytes of shared memory, but the %s has %zu", bytes,
         settings.card, size_t(settings.shared_memory));
  }
  if (allowed == allowed_shared_bytes.end() ? bytes > kDefaultSharedBytes
                                            : dynamic_bytes > allowed->second) {
    fail(
        "launch", place,
        "the block needs %zu bytes of shared memory, %zu of them dynamic. Ask for that first, with "
        "cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)",
        bytes, dynamic_bytes);
  }
}

void check_nothing_prepared() {
  if (!prepared.call.run) return;
  prepared.call.run = nullptr;
  report_finding("launch", launch_place(), "the kernel %s is called without <<<grid, block>>>",
                 prepared.call.name);
}

void forget_launch() {
  prepared.call.run = nullptr;
  running = nullptr;
  running_stack = 0;
  launched = nullptr;
  forget_conflicts();
  forget_recent_regions();
  forget_undefined_shuffle();
}

const void* kernel_to_enter() {
  entering = true;
  return launched->kernel;
}

bool is_entering() { return std::exchange(entering, false); }

void prepare(const KernelCall& call) {
  require_first_thread();
  if (running) {
    fail("launch", {running, Address(call.caller)},
         "GPU only: the emulator cannot launch a kernel from a kernel");
  }
  check_nothing_prepared();
  prepared.call = call;
  prepared.kernel = _Unwind_FindEnclosingFunction(__builtin_return_address(0));
  if (call.closure_bytes > kMostArgumentBytes) {
    fail("launch", launch_place(), "the arguments take %zu bytes, but a kernel may have %zu",
         call.closure_bytes, kMostArgumentBytes);
  }
  prepared_arguments.resize(call.closure_bytes / sizeof(ArgumentBytes) + 1);
  memcpy(prepared_arguments.data(), call.closure, call.closure_bytes);
  // A sample knows a repeated launch by these bytes.
  if (is_sampled()) call.clear_padding(prepared_arguments.data());
}

void prepare_from(const void* kernel, void** arguments) {
  const KernelFacts facts = facts_of(kernel, CALLER);
  if (!facts.call) {
    fail("launch", {running, CALLER},
         "to launch a kernel with an array of arguments, the emulator needs a plain name for each "
         "of its parameters");
  }
  facts.call(kernel, arguments);
  prepared.call.caller = __builtin_return_address(0);
}

bool is_in_kernel() { return running; }

bool is_cooperative() { return running && launched->is_cooperative; }

unsigned* grid_barrier() {
  if (!is_cooperative()) {
    fail("launch", {running, CALLER},
         "a grid can synchronise only if cudaLaunchCooperativeKernel has launched it");
  }
  if (!find_variable(&grid_arrivals))
    declare_variable(&grid_arrivals, sizeof(unsigned), "the grid's barrier", Space::kGlobal);
  return &grid_arrivals;
}

void launch(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  if (!prepared.call.run)
    fail("launch", {running, CALLER}, "only a __global__ function can be launched");
  launch({grid, block, shared_bytes, stream, nullptr, 0});
}

void launch(const cudaLaunchConfig_t& config) {
  const auto [grid, block, shared_bytes, stream, attributes, attribute_count] = config;
  if (!prepared.call.run)
    fail("launch", {running, CALLER}, "only a __global__ function can be launched");
  prepared = {prepared.call, prepared.kernel, grid, block, shared_bytes};
  dim3 cluster = 0;
  for (const auto* attribute = attributes; attribute < attributes + attribute_count; ++attribute) {
    if (attribute->id == cudaLaunchAttributeCooperative)
      prepared.is_cooperative = attribute->val.cooperative;
    if (attribute->id == cudaLaunchAttributeClusterDimension) cluster = attribute->val.clusterDim;
    if (attribute->id == cudaLaunchAttributeProgrammaticStreamSerialization &&
        settings.capability >= 90)
      prepared.overlaps = attribute->val.programmaticStreamSerializationAllowed;
  }
  launched = &prepared;
  check_shape("grid", grid, {0x7fffffff, 65535, 65535});
  check_shape("block", block, {1024, 1024, 64});
  check_threads(block);
  check_cluster(cluster);
  if (torch_stream && stream != torch_stream) {
    fail("launch", launch_place(),
         "the launch is not on PyTorch's stream, so on a GPU it could run before its inputs are "
         "ready. Write <<<grid, block, 0, stream>>>");
  }
  check_shared_total(shared_bytes, 0);
  if (prepared.is_cooperative) check_cooperative(prepared);
  const auto run = [launch = prepared, arguments = prepared_arguments] {
    run_launch(launch, arguments.data());
  };
  const Place place = launch_place();
  forget_launch();
  enqueue(stream, {prepared.call.name, true, run}, place.code);
}

}  // namespace cuda_emulator
