// torch's side of an extension: what a folder's binding.cpp needs to turn tensors into a launch.
//
// It stands on torch's stable ABI, whose headers compile in seconds where <torch/extension.h> takes
// a minute. A binding is built into each rung's library under the CUDA key, and once more by itself
// under the CPU key, where its launches go to the emulator.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <ladder/argument.h>
#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

// STABLE_TORCH_LIBRARY and its _IMPL, in a namespace that no other build has: torch cannot forget
// an operator, so a rebuilt library must not declare the same ones again.
#define LADDER_LIBRARY(m) LADDER_EXPAND(STABLE_TORCH_LIBRARY_FRAGMENT, TORCH_EXTENSION_NAME, m)
#ifdef USE_CUDA
#define LADDER_LIBRARY_IMPL(m) \
  LADDER_EXPAND(STABLE_TORCH_LIBRARY_IMPL, TORCH_EXTENSION_NAME, CUDA, m)
#else
#define LADDER_LIBRARY_IMPL(m) \
  LADDER_EXPAND(STABLE_TORCH_LIBRARY_IMPL, TORCH_EXTENSION_NAME, CPU, m)
#endif
#define LADDER_EXPAND(macro, ...) macro(__VA_ARGS__)

namespace ladder {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Sizes = torch::headeronly::IntHeaderOnlyArrayRef;

// What LADDER_BIND exports. It returns null, or what went wrong.
using Entry = const char*(const Argument* arguments, int count, void* stream, int device);

constexpr int kMaxRank = Argument::kMaxRank, kVectorBytes = 16;

inline int32_t dtype_of(const Tensor& tensor) {
  int32_t dtype;
  aoti_torch_get_dtype(tensor.get(), &dtype);
  return dtype;
}

inline bool is_aligned(const Tensor& tensor, int bytes = kVectorBytes) {
  return reinterpret_cast<uintptr_t>(tensor.data_ptr()) % bytes == 0;
}

inline std::vector<int64_t> contiguous_strides(Sizes sizes) {
  std::vector<int64_t> strides(sizes.size(), 1);
  for (int d = int(sizes.size()) - 2; d >= 0; --d) {
    strides[d] = strides[d + 1] * std::max<int64_t>(sizes[d + 1], 1);
  }
  return strides;
}

// An unset tensor on `like`'s device.
inline Tensor allocate(const Tensor& like, Sizes sizes, Sizes strides, int32_t dtype) {
  int32_t device_type;
  aoti_torch_get_device_type(like.get(), &device_type);
  AtenTensorHandle made;
  if (aoti_torch_empty_strided(sizes.size(), sizes.data(), strides.data(), dtype, device_type,
                               like.get_device_index(), &made) != AOTI_TORCH_SUCCESS) {
    throw std::runtime_error("An allocation failed");  // utils/build/library.py knows these words
  }
  return Tensor(made);
}

#ifndef USE_CUDA
// The same with no memory behind it, for a launch that the emulator samples at full size.
inline Tensor allocate_lazily(const Tensor& like, Sizes sizes, Sizes strides, int32_t dtype) {
  using torch::stable::detail::from, torch::stable::detail::to;
  int64_t count = 1;
  for (int64_t size : sizes) count *= size;
  StableIValue stack[] = {from(allocate(like, {0}, {1}, dtype)), from(count)};
  TORCH_ERROR_CODE_CHECK(
      torch_call_dispatcher("ladder_emulator::lazy_elements", "", stack, TORCH_ABI_VERSION));
  AtenTensorHandle made;
  TORCH_ERROR_CODE_CHECK(aoti_torch__reinterpret_tensor(to<Tensor>(stack[0]).get(), sizes.size(),
                                                        sizes.data(), strides.data(), 0, &made));
  return Tensor(made);
}
#endif

inline Tensor dense_copy(const Tensor& tensor) {
  const Sizes sizes = tensor.sizes();
  Tensor copy = allocate(tensor, sizes, contiguous_strides(sizes), dtype_of(tensor));
  return torch::stable::copy_(copy, tensor);
}

// `tensor` as a kernel wants it: contiguous and aligned. Copies only if it must.
inline Tensor dense(const Tensor& tensor, int alignment = kVectorBytes) {
  return tensor.is_contiguous() && is_aligned(tensor, alignment) ? tensor : dense_copy(tensor);
}

inline OptionalTensor dense(const OptionalTensor& tensor) {
  return tensor ? dense(*tensor) : tensor;
}

// A tensor's memory under other sizes and strides, for the length of one launch. It saves a view.
struct Strided {
  const Tensor* tensor;  // or null
  int64_t rank, size[kMaxRank], stride[kMaxRank];
};

// A dense tensor of any rank as [elements], or as [rows, last dimension].
inline Strided flat(const Tensor& tensor) { return {&tensor, 1, {tensor.numel()}, {1}}; }

inline Strided matrix(const Tensor& tensor) {
  const int64_t columns = tensor.size(-1);
  return {&tensor, 2, {tensor.numel() / columns, columns}, {columns, 1}};
}

inline Strided matrix(const OptionalTensor& tensor) { return tensor ? matrix(*tensor) : Strided{}; }

// `tensor`'s sizes, but for the last.
inline std::vector<int64_t> with_width(const Tensor& tensor, int64_t width) {
  std::vector<int64_t> sizes = tensor.sizes().vec();
  sizes.back() = width;
  return sizes;
}

// A launcher's arguments, gathered one by one.
class Arguments {
 public:
  template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
  void add(Number number) {
    if constexpr (std::is_integral_v<Number>) {
      push(Kind::kInteger).integer = number;
    } else {
      push(Kind::kReal).real = number;
    }
  }

  void add(const std::vector<int64_t>& numbers) {
    for (int64_t number : numbers) add(number);
  }

  template <typename... Field>
  void add(const std::tuple<Field...>& fields) {
    std::apply([&](const Field&... field) { (add(field), ...); }, fields);
  }

  void add(std::nullopt_t) { push(Kind::kNone); }
  void add(const OptionalTensor& tensor) { tensor ? add(*tensor) : add(std::nullopt); }
  void add(const Tensor& tensor) { add(tensor, tensor.sizes(), tensor.strides()); }

  void add(const Strided& view) {
    if (!view.tensor) return add(std::nullopt);
    add(*view.tensor, Sizes(view.size, view.rank), Sizes(view.stride, view.rank));
  }

  const char* pass_to(Entry* entry) const {
    void* stream = nullptr;
#ifdef USE_CUDA
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(device_, &stream));
#endif
    return entry(values_, count_, stream, device_);
  }

 private:
  static constexpr int kMost = 128;

  Argument& push(Kind kind) {
    STD_TORCH_CHECK(count_ < kMost, "A launcher takes up to 128 values.");
    return values_[count_++] = {kind};
  }

  void add(const Tensor& tensor, Sizes sizes, Sizes strides) {
    STD_TORCH_CHECK(sizes.size() <= kMaxRank, "A launcher takes tensors of up to 4 dimensions.");
    Argument& argument = push(kind_of(tensor));
    argument.data = tensor.data_ptr();
    for (size_t d = 0; d < kMaxRank; ++d) {
      argument.size[d] = d < sizes.size() ? sizes[d] : 1;
      argument.stride[d] = d < sizes.size() ? strides[d] : 0;
    }
    if (device_ < 0) device_ = tensor.get_device_index();  // pinned host memory has none
  }

  static Kind kind_of(const Tensor& tensor) {
    static const int32_t dtypes[] = {// in the order of Kind
                                     aoti_torch_dtype_float32(),  aoti_torch_dtype_float16(),
                                     aoti_torch_dtype_bfloat16(), aoti_torch_dtype_int32(),
                                     aoti_torch_dtype_int64(),    aoti_torch_dtype_uint8(),
                                     aoti_torch_dtype_bool(),     aoti_torch_dtype_int16()};
    const int32_t* found = std::find(std::begin(dtypes), std::end(dtypes), dtype_of(tensor));
    STD_TORCH_CHECK(found != std::end(dtypes), "A launcher cannot take a tensor of this dtype.");
    return Kind(int(Kind::kF32) + (found - dtypes));
  }

  Argument values_[kMost];
  int count_ = 0, device_ = -1;
};

// The rung that an operator is to run: its first argument, an `int` in the schema.
class Launcher {
 public:
  // Calls the function that the rung exports with LADDER_BIND, on torch's current stream.
  template <typename... Value>
  void operator()(const Value&... values) const {
    Arguments arguments;
    (arguments.add(values), ...);
    (*this)(arguments);
  }

  void operator()(const Arguments& arguments) const {
    const char* message = arguments.pass_to(handle_->entry);
    if (message) throw std::runtime_error(std::string(handle_->label) + message);
  }

  // A contiguous tensor for the kernel to fill, on `like`'s device and by default of its dtype.
  Tensor new_output(const Tensor& like, Sizes sizes, std::optional<int32_t> dtype = {}) const {
    return new_strided_output(like, sizes, contiguous_strides(sizes), dtype);
  }

  // The same with its dimensions in another order. Under a check it starts with every bit set,
  // which is NaN in each float format, so that a gap shows.
  Tensor new_strided_output(const Tensor& like, Sizes sizes, Sizes strides,
                            std::optional<int32_t> dtype = {}) const {
    const int32_t type = dtype.value_or(dtype_of(like));
#ifndef USE_CUDA
    if (handle_->is_sampling()) return allocate_lazily(like, sizes, strides, type);
#endif
    const Tensor output = allocate(like, sizes, strides, type);
    if (*handle_->poisons && output.numel() > 0) {
      const int64_t bytes = output.numel() * output.element_size();
      fill_(from_blob(output.data_ptr(), {bytes}, {1}, like.device(), ScalarType::Byte), 0xff);
    }
    return output;
  }

 private:
  const struct {  // `Handle` in utils/build/library.py
    Entry* entry;
    const char* label;
    const bool* poisons;
    bool (*is_sampling)();
  }* handle_;
};

// Every extension has this operator, for a launcher that is called from Python as it stands.
// `order` has a letter for each argument: t(ensor), i(nteger), r(eal) or n(one).
inline void launch(Launcher launcher, std::string order, std::vector<Tensor> tensors,
                   std::vector<int64_t> integers, std::vector<double> reals) {
  Arguments arguments;
  size_t t = 0, i = 0, r = 0;
  for (char letter : order) {
    if (letter == 't') arguments.add(tensors.at(t++));
    if (letter == 'i') arguments.add(integers.at(i++));
    if (letter == 'r') arguments.add(reals.at(r++));
    if (letter == 'n') arguments.add(std::nullopt);
  }
  launcher(arguments);
}

LADDER_LIBRARY(m) {
  m.def("launch(int launcher, str order, Tensor[] tensors, int[] integers, float[] reals) -> ()");
}

LADDER_LIBRARY_IMPL(m) { m.impl("launch", TORCH_BOX(&launch)); }

}  // namespace ladder
