// The native operators behind `AdamW`. They take any number of parameters, and deal them out to
// launches: in Python, that would take longer than the kernels do.
#include <ladder/extension.h>

using namespace ladder;
using Tensors = std::vector<Tensor>;

constexpr size_t kSlots = 18;     // kTensors in adamw.cu
constexpr int64_t kChunk = 8192;  // the same there

// One launch's `Slots`: a tensor of each list from `first` on, or null from a list that is empty.
// A tensor that is not dense is replaced by a copy, for as long as this lives.
class Slots {
 public:
  Slots(std::initializer_list<const Tensors*> lists, size_t first) {
    const Tensors& gradients = **lists.begin();
    for (size_t i = first; i < first + kSlots; ++i) {
      for (const Tensors* list : lists) {
        i < list->size() ? add((*list)[i], list != &gradients) : arguments.add(std::nullopt);
      }
      const int64_t count = i < gradients.size() ? gradients[i].numel() : 0;
      arguments.add(count);
      chunks += (count + kChunk - 1) / kChunk;
    }
  }

  void write_back() {
    for (auto& [original, copy] : written_) torch::stable::copy_(original, copy);
  }

  Arguments arguments;
  int64_t chunks = 0;

 private:
  void add(const Tensor& tensor, bool is_written) {
    const Tensor usable = dense(tensor);
    if (usable.get() != tensor.get()) (is_written ? written_ : read_).emplace_back(tensor, usable);
    arguments.add(flat(usable));
  }

  std::vector<std::pair<Tensor, Tensor>> read_, written_;
};

// `rounded` is empty, or has a tensor for each parameter. `settings` come before the norm's.
void adamw(Launcher launch, Tensors gradients, Tensors values, Tensors means, Tensors squares,
           Tensors rounded, std::vector<double> settings, OptionalTensor norm, double max_norm) {
  for (size_t first = 0; first < gradients.size(); first += kSlots) {
    Slots slots({&gradients, &values, &means, &squares, &rounded}, first);
    for (double setting : settings) slots.arguments.add(setting);
    slots.arguments.add(std::tuple(norm, max_norm));
    launch(slots.arguments);
    slots.write_back();
  }
}

// For each chunk, the sum of the squares of its true gradients.
Tensor sum_squares(Launcher launch, Tensors gradients, double unscale) {
  int64_t chunks = 0, done = 0;
  for (const Tensor& gradient : gradients) chunks += (gradient.numel() + kChunk - 1) / kChunk;
  const Tensor sums = launch.new_output(gradients[0], {chunks}, aoti_torch_dtype_float32());
  for (size_t first = 0; first < gradients.size(); first += kSlots) {
    const Tensors none;
    Slots slots({&gradients, &none, &none, &none, &none}, first);
    slots.arguments.add(std::tuple(unscale, sums, done));
    launch(slots.arguments);
    done += slots.chunks;
  }
  return sums;
}

LADDER_LIBRARY(m) {
  m.def(
      "adamw(int launcher, Tensor[] gradients, Tensor(a!)[] values, Tensor(b!)[] means, "
      "Tensor(c!)[] squares, Tensor(d!)[] rounded, float[] settings, Tensor? norm, "
      "float max_norm) -> ()");
  m.def("sum_squares(int launcher, Tensor[] gradients, float unscale) -> Tensor");
}

LADDER_LIBRARY_IMPL(m) {
  m.impl("adamw", TORCH_BOX(&adamw));
  m.impl("sum_squares", TORCH_BOX(&sum_squares));
}
