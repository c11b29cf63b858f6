// How streams, graphs and the host share memory, rightly and wrongly.
#include "scenarios.cuh"

__global__ void produce(int* made, int value) {
  made[threadIdx.x] = value + threadIdx.x;  // AT produce
}

__global__ void consume(const int* made, int* sum) {
  atomicAdd(sum, made[threadIdx.x]);  // AT consume
}

cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, flags);
  return stream;
}

cudaEvent_t record(cudaStream_t stream) {
  cudaEvent_t event;
  cudaEventCreate(&event);
  cudaEventRecord(event, stream);
  return event;
}

int* on_device(size_t count) {
  int* values;
  cudaMalloc(&values, count * sizeof(int));
  return values;
}

// ---- Between streams ----

SCENARIO(event) {
  cudaStream_t first = new_stream(), middle = new_stream(), last = new_stream();
  int *made = on_device(2), *sum = zeros(1);
  produce<<<1, 2, 0, first>>>(made, 3);
  if (!flawed) cudaStreamWaitEvent(middle, record(first));
  cudaStreamWaitEvent(last, record(middle));
  consume<<<1, 2, 0, last>>>(made, sum);
  expect(sum, 7);
}

SCENARIO(event_recorded_early) {
  cudaStream_t first = new_stream(), second = new_stream();
  int *made = on_device(2), *sum = zeros(1);
  cudaEvent_t early = record(first);
  produce<<<1, 2, 0, first>>>(made, 3);
  cudaStreamWaitEvent(second, flawed ? early : record(first));
  consume<<<1, 2, 0, second>>>(made, sum);
  expect(sum, 7);
}

SCENARIO(through_the_host) {
  cudaStream_t first = new_stream(), second = new_stream();
  int *made = on_device(2), *sum = zeros(1);
  produce<<<1, 2, 0, first>>>(made, 3);
  while (cudaStreamQuery(flawed ? second : first) == cudaErrorNotReady) continue;
  consume<<<1, 2, 0, second>>>(made, sum);
  expect(sum, 7);
}

SCENARIO(default_stream) {
  cudaStream_t stream = new_stream(flawed ? cudaStreamNonBlocking : cudaStreamDefault);
  int *made = on_device(2), *sum = zeros(1);
  produce<<<1, 2, 0, stream>>>(made, 3);
  consume<<<1, 2>>>(made, sum);
  produce<<<1, 2, 0, stream>>>(made, 4);
  cudaStreamDestroy(stream);
  consume<<<1, 2>>>(made, sum);
  expect(sum, 16);
}

// Chunks go to two streams in turn. Each needs a buffer of its own.
SCENARIO(reuse) {
  cudaStream_t streams[] = {new_stream(), new_stream()};
  int *pinned = zeros(8), *buffers = on_device(4), *sum = zeros(1);
  for (int i = 0; i < 8; ++i) pinned[i] = i;
  for (int chunk = 0; chunk < 4; ++chunk) {
    int* buffer = buffers + (flawed ? 0 : chunk % 2 * 2);
    cudaStream_t stream = streams[chunk % 2];
    cudaMemcpyAsync(buffer, pinned + 2 * chunk, 8, cudaMemcpyDefault, stream);  // AT reuse
    consume<<<1, 2, 0, stream>>>(buffer, sum);
  }
  expect(sum, 28);
}

__constant__ int gain;

__global__ void add_gain(int* sum) {
  *sum += gain;  // AT constant
}

SCENARIO(constant) {
  int *one = zeros(1), *sum = zeros(1);
  *one = 1;
  cudaStream_t stream = new_stream();
  cudaMemcpyToSymbolAsync(gain, one, 4, 0, cudaMemcpyHostToDevice, stream);  // AT constant
  add_gain<<<1, 1, 0, flawed ? new_stream() : stream>>>(sum);
  expect(sum, 1);
}

SCENARIO(free_in_stream) {
  cudaStream_t stream = new_stream();
  int* made;
  cudaMallocAsync(&made, 8, stream);
  produce<<<1, 2, 0, stream>>>(made, 3);
  cudaFreeAsync(made, flawed ? new_stream() : stream);  // AT free_in_stream
}

// ---- With the host ----

SCENARIO(host_reads) {
  int* made = zeros(4);
  produce<<<1, 2>>>(made, 3);
  made[2] = made[3];  // which the kernel leaves alone
  if (!flawed) cudaFree(on_device(1));
  assert(made[1] == 4);  // AT host_reads
}

SCENARIO(host_waits_for_one) {
  cudaStream_t first = new_stream(), second = new_stream();
  int* made = zeros(4);
  produce<<<1, 2, 0, first>>>(made, 3);
  produce<<<1, 2, 0, second>>>(made + 2, 3);
  cudaEventSynchronize(record(first));
  assert(made[flawed ? 3 : 1] == 4);  // AT host_waits_for_one
}

SCENARIO(download) {
  cudaStream_t stream = new_stream();
  int *made = on_device(2), pageable[2];
  int* target = flawed ? zeros(2) : pageable;  // a copy to pageable memory ends before it returns
  produce<<<1, 2, 0, stream>>>(made, 3);
  cudaMemcpyAsync(target, made, 8, cudaMemcpyDeviceToHost, stream);  // AT download
  assert(target[1] == 4);                                            // AT download
}

SCENARIO(staging) {
  cudaStream_t stream = new_stream();
  int *pinned = zeros(1), *device = on_device(1);
  cudaMemcpyAsync(device, pinned, 4, cudaMemcpyHostToDevice, stream);  // AT staging
  assert(*pinned == 0);
  if (!flawed) cudaStreamSynchronize(stream);
  *pinned = 1;  // AT staging
}

void count_call(void* calls) {
  ++*static_cast<int*>(calls);  // AT host_function
}

SCENARIO(host_function) {
  cudaStream_t stream = new_stream();
  int* calls = zeros(1);
  produce<<<1, 1, 0, stream>>>(calls, 3);
  cudaLaunchHostFunc(stream, count_call, calls);
  if (!flawed) cudaStreamSynchronize(stream);
  assert(*calls == 4);  // AT host_function
}

__global__ void tell_host(int* value, volatile int* flag, bool flawed) {
  *value = 9;  // AT host_polls
  flawed ? __threadfence() : __threadfence_system();
  *flag = 1;
}

SCENARIO(host_polls) {
  int* value = zeros(1);
  volatile int* flag = zeros(1);
  tell_host<<<1, 1>>>(value, flag, flawed);
  while (!*flag) continue;
  assert(*value == 9);  // AT host_polls
}

// ---- Graphs ----

template <typename Issue>
cudaGraphExec_t capture(cudaStream_t stream, size_t nodes, Issue issue) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  size_t count;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  issue();
  cudaStreamEndCapture(stream, &graph);  // AT graph_join
  cudaGraphGetNodes(graph, nullptr, &count);
  assert(count == nodes);
  cudaGraphInstantiate(&executable, graph, nullptr, nullptr, 0);
  cudaGraphDestroy(graph);
  return executable;
}

// A replay has the arguments of the capture, and the memory of the moment.
SCENARIO(graph_replay) {
  cudaStream_t stream = new_stream();
  int *made = on_device(3), *sum = zeros(1), *pinned = zeros(1), value = 3;
  cudaGraphExec_t graph = capture(stream, 3, [&] {
    produce<<<1, 2, 0, stream>>>(made, value);
    cudaMemcpyAsync(made + 2, pinned, 4, cudaMemcpyHostToDevice, stream);
    consume<<<1, 3, 0, stream>>>(made, sum);
  });
  expect(sum, 0);
  value = *pinned = 100;
  cudaGraphLaunch(graph, new_stream());
  cudaGraphLaunch(graph, stream);
  expect(sum, 214);
  graph = capture(stream, 1, [&] { produce<<<1, 1, 0, stream>>>(sum, 1); });
  cudaGraphLaunch(graph, stream);
  if (!flawed) cudaStreamSynchronize(stream);
  assert(*sum == 1);  // AT graph_replay
  cudaGraphExecDestroy(graph);
}

void fork_and_join(bool forks_early, bool joins) {
  cudaStream_t trunk = new_stream(), branch = new_stream();
  int *made = on_device(2), *sum = zeros(1);
  cudaGraphExec_t graph = capture(trunk, 3, [&] {
    cudaEvent_t early = record(trunk);
    produce<<<1, 2, 0, trunk>>>(made, 3);
    cudaStreamWaitEvent(branch, forks_early ? early : record(trunk));
    consume<<<1, 2, 0, branch>>>(made, sum);
    consume<<<1, 2, 0, trunk>>>(made, sum);
    if (joins) cudaStreamWaitEvent(trunk, record(branch));
  });
  for (int i = 0; i < 2; ++i) cudaGraphLaunch(graph, trunk);
  cudaStreamSynchronize(trunk);
  assert(*sum == 28);
}

SCENARIO(graph_fork) { fork_and_join(flawed, true); }

SCENARIO(graph_join) { fork_and_join(false, !flawed); }

SCENARIO(wait_in_capture) {
  cudaStream_t stream = new_stream();
  capture(stream, 0, [&] {
    if (flawed) cudaStreamSynchronize(stream);  // AT wait_in_capture
  });
}

SCENARIO(default_stream_in_capture) {
  cudaStream_t stream = new_stream(cudaStreamDefault);
  int* values = on_device(1);
  capture(stream, 1, [&] {
    cudaMemsetAsync(values, 0, 4, flawed ? 0 : stream);  // AT default_stream_in_capture
  });
}

SCENARIO(destroyed_stream) {
  cudaStream_t stream = new_stream();
  if (flawed) cudaStreamDestroy(stream);
  produce<<<1, 1, 0, stream>>>(zeros(1), 0);  // AT destroyed_stream
}
