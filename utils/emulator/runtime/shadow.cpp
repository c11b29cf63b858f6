// Makes and drops the pages of shadow memory.
#include "shadow.h"

namespace cuda_emulator {
namespace {

size_t global_shadow_bytes;

void clear_global_shadows() {
  for (auto* regions : {&buffers, &variables}) {
    for (Region& region : *regions) {
      if (region.shadow && region.space != Space::kShared) region.shadow->clear();
    }
  }
}

}  // namespace

Shadow::Shadow(Span span, bool is_shared)
    : first_page_(span.start >> kPageBits),
      pages_(((span.start + span.bytes) >> kPageBits) - first_page_ + 1),
      is_shared_(is_shared) {}

Shadow::~Shadow() { global_shadow_bytes -= bytes_; }

void Shadow::clear() {
  if (bytes_ == 0) return;
  for (Page& page : pages_) page = {};
  global_shadow_bytes -= std::exchange(bytes_, 0);
}

std::unique_ptr<Stamp[]> Shadow::allocate(size_t stamps, size_t in_place_of) {
  const size_t more = is_shared_ ? 0 : (stamps - in_place_of) * sizeof(Stamp);
  bytes_ += more;
  global_shadow_bytes += more;
  return std::make_unique<Stamp[]>(stamps);
}

NOINLINE void Shadow::prepare(Page& page, int grain, Plane wanted) {
  if (global_shadow_bytes > kShadowBudget) clear_global_shadows();
  grain = std::min(grain, page.grain);
  const size_t cells = kPageBytes >> grain;
  const int finer = page.grain - grain;
  for (int plane = 0; plane < kPlanes && finer > 0; ++plane) {
    if (!page.planes[plane]) continue;
    const size_t width = stamps_per_cell(plane);
    auto stamps = allocate(cells * width, (cells >> finer) * width);
    for (size_t cell = 0; cell < cells; ++cell) {
      for (size_t i = 0; i < width; ++i)
        stamps[cell * width + i] = page.stamps(plane, cell >> finer)[i];
    }
    page.planes[plane] = std::move(stamps);
  }
  page.grain = grain;
  if (!page.planes[wanted]) page.planes[wanted] = allocate(cells * stamps_per_cell(wanted), 0);
}

// Tensors may be views of one another. Those that overlap get one shadow between them.
void give_shadow(Region& region) {
  if (region.shadow || region.space == Space::kConstant || is_sampled()) return;
  std::vector<Region*> group{&region};
  Address start = region.start, end = start + region.bytes;
  for (size_t before = 0; before != group.size();) {
    before = group.size();
    for (Region& other : buffers) {
      const bool overlaps = other.start < end && start < other.start + other.bytes;
      if (!overlaps || std::count(group.begin(), group.end(), &other)) continue;
      group.push_back(&other);
      start = std::min(start, other.start);
      end = std::max(end, other.start + other.bytes);
    }
  }
  const auto shadow = std::make_shared<Shadow>(Span{start, end - start}, false);
  for (Region* member : group) member->shadow = shadow;
}

}  // namespace cuda_emulator
