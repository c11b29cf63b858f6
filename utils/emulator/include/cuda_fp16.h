#pragma once

#include "emulator/float16.h"

using __half = EmulatedFloat16<cuda_emulator::Format::kHalf>;
using __half2 = EmulatedPair<__half>;
using half = __half;
using half2 = __half2;

EMULATOR_FLOAT16(__half, __half2, half)
