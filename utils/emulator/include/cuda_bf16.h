#pragma once

#include "emulator/float16.h"

using __nv_bfloat16 = EmulatedFloat16<cuda_emulator::Format::kBFloat16>;
using __nv_bfloat162 = EmulatedPair<__nv_bfloat16>;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

EMULATOR_FLOAT16(__nv_bfloat16, __nv_bfloat162, bfloat16)
