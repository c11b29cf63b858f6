// What crosses from torch's side of an extension (extension.h) to CUDA's (bind.cuh).
//
// Neither side includes the other's headers, which is why each builds in seconds.
#pragma once

#include <cstdint>

namespace ladder {

enum class Kind : int64_t {
  kNone,
  kInteger,
  kReal,
  kF32,
  kF16,
  kBF16,
  kI32,
  kI64,
  kU8,
  kBool,
  kI16
};

// A number, or a tensor's memory. Dimensions past its rank have size 1 and stride 0.
struct Argument {
  static constexpr int kMaxRank = 4;
  Kind kind;
  union {
    int64_t integer;
    double real;
    void* data;
  };
  int64_t size[kMaxRank];
  int64_t stride[kMaxRank];  // in elements
};

}  // namespace ladder
