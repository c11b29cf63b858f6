// The native operator behind `embed`. embedding.py has checked its arguments.
#include <ladder/extension.h>

using namespace ladder;

// Fills x. The launcher takes the fields of `Embedding` in embedding.cu.
void embed(Launcher launch, Tensor ids, Tensor tokens, Tensor positions, Tensor x) {
  launch(dense(ids, sizeof(int64_t)), dense(tokens), dense(positions), x, ids.numel(), ids.size(1),
         tokens.size(0), tokens.size(1));
}

LADDER_LIBRARY(m) {
  m.def("embed(int launcher, Tensor ids, Tensor tokens, Tensor positions, Tensor(a!) x) -> ()");
}

LADDER_LIBRARY_IMPL(m) { m.impl("embed", TORCH_BOX(&embed)); }
