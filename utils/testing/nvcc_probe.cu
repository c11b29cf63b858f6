// If nvcc cannot build this, the fault is the machine's and no student's.
#include <ladder/bind.cuh>

__global__ void empty_kernel() {}
