// Programs include this out of habit.
#include <cuda_runtime.h>
