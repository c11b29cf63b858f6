// CUDA graphs: a capture keeps a stream's tasks in place of running them, and a launch runs them.
//
// Each stream that joins the capture becomes a branch of the graph. A replay gives each branch a
// stream of its own, so a dependency that the capture lacks is a race in every replay.
#include "../../include/emulator/stream_api.h"
#include "streams.h"

struct CUgraphNode_st {
  cuda_emulator::Task task;
  size_t branch;
  cuda_emulator::Clock after;  // for each branch: the nodes before this number that are on it
};

struct CUgraph_st {
  std::vector<CUgraphNode_st> nodes;
  size_t branches;
  cudaStreamCaptureMode mode;
};

struct CUgraphExec_st {
  CUgraph_st graph;
  std::vector<cuda_emulator::Stream> streams;  // for each branch
  cuda_emulator::Clock last_replay;
};

namespace cuda_emulator {
namespace {

std::list<CUgraph_st> capturing, graphs;
std::list<CUgraphExec_st> executables;

template <typename T>
auto find_handle(std::list<T>& all, const T* handle, Address code) {
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const T& one) { return &one == handle; });
  if (found != all.end()) return found;
  fail("invalid-call", {nullptr, code}, "this graph was never made, or is already destroyed");
}

// Returns what follows it. Two replays of one graph never overlap.
Clock replay(CUgraphExec_st& executable, Clock start) {
  start.join(executable.last_replay);
  Clock end = start;
  std::vector<Clock> done;  // for each node
  for (const CUgraphNode_st& node : executable.graph.nodes) {
    Stream& stream = executable.streams[node.branch];
    stream.clock = start;
    for (Time count : node.after.times) {
      if (count > 0) stream.clock.join(done[count - 1]);
    }
    run_task(stream, node.task);
    end.join(done.emplace_back(stream.clock));
  }
  return executable.last_replay = end;
}

}  // namespace

void capture_task(Stream& stream, Task task) {
  auto& [graph, after] = stream.capture;
  graph->nodes.push_back({std::move(task), stream.branch, after});
  after.advance(stream.branch, graph->nodes.size());
}

void join_capture(Stream& stream, const CapturePoint& point, Address code) {
  if (&stream == &stream_of(nullptr, code)) {
    fail("invalid-call", {nullptr, code}, "the default stream cannot be captured. Create a stream");
  }
  if (!stream.capture.graph) {
    stream.capture.graph = point.graph;
    stream.branch = point.graph->branches++;
  } else if (stream.capture.graph != point.graph) {
    fail("invalid-call", {nullptr, code}, "this stream is already in another capture");
  }
  stream.capture.after.join(point.after);
}

void refuse_in_capture(const char* call, Address code) {
  if (capturing.empty()) return;
  fail("invalid-call", {nullptr, code},
       "%s is not allowed during a capture, whose work is only recorded. Move it before "
       "cudaStreamBeginCapture or after cudaStreamEndCapture",
       call);
}

void refuse_in_strict_capture(const char* call, Address code) {
  for (const CUgraph_st& graph : capturing) {
    if (graph.mode != cudaStreamCaptureModeRelaxed) refuse_in_capture(call, code);
  }
}

void forget_captures() {
  capturing.clear();
  for (CUgraphExec_st& executable : executables) {
    executable.streams.assign(executable.graph.branches, {});
    executable.last_replay = {};
  }
}

}  // namespace cuda_emulator

using namespace cuda_emulator;

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  Stream& stream = stream_of(handle, CALLER);
  join_capture(stream, {&capturing.emplace_back(CUgraph_st{{}, 0, mode}), {}}, CALLER);
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* result) {
  const Stream& stream = stream_of(handle, CALLER);
  CUgraph_st* graph = stream.capture.graph;
  if (!graph || stream.branch != 0) {
    fail("invalid-call", {nullptr, CALLER}, "no capture was begun on this stream");
  }
  for (size_t i = 0; i < graph->nodes.size(); ++i) {
    if (i < stream.capture.after.of(graph->nodes[i].branch)) continue;
    fail("invalid-call", {nullptr, CALLER},
         "the capture ends, but this stream has not waited for %s, on a stream that was forked "
         "from it. Record an event there, and wait for it here",
         graph->nodes[i].task.name);
  }
  end_capture_in_streams(graph);
  graphs.splice(graphs.end(), capturing, find_handle(capturing, graph, CALLER));
  *result = graph;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const bool is_capturing = stream_of(stream, CALLER).capture.graph;
  *status = is_capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  std::vector<CUgraphNode_st>& all = find_handle(graphs, graph, CALLER)->nodes;
  for (size_t i = 0; nodes && i < *count; ++i) nodes[i] = i < all.size() ? &all[i] : nullptr;
  *count = nodes ? std::min(*count, all.size()) : all.size();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  find_handle(graphs, graph, CALLER);
  *executable =
      &executables.emplace_back(CUgraphExec_st{*graph, std::vector<Stream>(graph->branches), {}});
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  Stream& stream = stream_of(handle, CALLER);
  if (stream.capture.graph) refuse_in_capture("cudaGraphLaunch", CALLER);
  stream.clock = replay(*find_handle(executables, executable, CALLER), next_in(stream, CALLER));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  graphs.erase(find_handle(graphs, graph, CALLER));
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  executables.erase(find_handle(executables, executable, CALLER));
  return cudaSuccess;
}
