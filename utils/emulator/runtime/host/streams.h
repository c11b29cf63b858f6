// Streams, and the work that the host puts into them.
#pragma once

#include <optional>

#include "../order.h"

struct CUgraph_st;

namespace cuda_emulator {

struct Task {
  const char* name;
  bool is_kernel;
  std::function<void()> run;
};

// A place in a graph that is being captured. Here a Clock counts nodes, for each of the graph's
// branches.
struct CapturePoint {
  CUgraph_st* graph;  // null outside a capture
  Clock after;
};

struct Stream {
  bool is_blocking;              // it takes turns with the default stream
  std::optional<size_t> number;  // in every Clock, from its first work on
  Clock clock;                   // what its next work comes after
  CapturePoint capture;
  size_t branch;
};

// ---- streams.cpp ----

Stream& stream_of(cudaStream_t handle, Address code);
Clock& next_in(Stream& stream, Address code);
void run_task(Stream& stream, const Task& task);
void enqueue(cudaStream_t handle, Task task, Address code);
void synchronize_stream(cudaStream_t handle, const char* call, Address code);
void synchronize_device(const char* call, Address code);
void end_capture_in_streams(const CUgraph_st* graph);
cudaStream_t pytorch_stream();
void forget_streams();

// ---- graphs.cpp ----

void capture_task(Stream& stream, Task task);
void join_capture(Stream& stream, const CapturePoint& point, Address code);
void refuse_in_capture(const char* call, Address code);
void refuse_in_strict_capture(const char* call, Address code);
void forget_captures();

}  // namespace cuda_emulator
