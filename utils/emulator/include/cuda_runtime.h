// The emulator's stand-in for CUDA. As with nvcc, every `.cu` file gets it without asking.
#pragma once

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "emulator/arithmetic.h"
#include "emulator/cooperation.h"
#include "emulator/copy_api.h"
#include "emulator/host_api.h"
#include "emulator/language.h"
#include "emulator/stream_api.h"
#include "emulator/vectors.h"

#define __CUDACC__ 1
#define __CUDA_ARCH__ (10 * LADDER_ARCH)
#define __trap() ::cuda_emulator::fail_assertion("__trap()")
