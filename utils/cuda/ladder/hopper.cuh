// Hopper's own instructions (sm_90a). They run on the GPU only: the emulator lacks them.
#pragma once

#include <ladder/hopper/barriers.cuh>
#include <ladder/hopper/tma.cuh>
#include <ladder/hopper/wgmma.cuh>
