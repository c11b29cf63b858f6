// An FP32 value as two FP16 ones: value = (high + low) 2^(exponent - kSplitHeadroom).
#pragma once

namespace ladder {

// Scaled values lie just under 2^15. FP16 ends at 65504, and the higher they lie, the more of the
// small values' bits stay above its smallest step, 2^-24.
constexpr int kSplitHeadroom = 14;

// The exponent of a row or column without any finite value but zero: far below every real one.
constexpr int kNoExponent = -1000;

}  // namespace ladder
