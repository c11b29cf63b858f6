// Shadow memory: for each word, the stamps of the accesses that a later one might race with.
//
// It is kept small in three ways. A page has stamps only for the kinds of access that it has seen.
// One cell stands for as many bytes as its narrowest access so far. And past a budget, all that is
// known of global memory is dropped, which can hide a race but never invents one.
#pragma once

#include "memory.h"

namespace cuda_emulator {

// A cell has one write. Of each other kind it has two, which stand for any number: the last, and
// the one that lay farthest from it.
enum Plane { kWrites, kReads, kAtomics, kBlockAtomics, kPlanes };

constexpr size_t stamps_per_cell(int plane) { return plane == kWrites ? 1 : 2; }

constexpr int kPageBits = 10;
constexpr size_t kPageBytes = 1 << kPageBits;
constexpr size_t kShadowBudget = 64 << 20;

struct Page {
  std::unique_ptr<Stamp[]> planes[kPlanes];
  int grain = kPageBits;  // a cell stands for 2^grain bytes

  size_t cell_of(Address address) const { return address % kPageBytes >> grain; }
  Stamp* stamps(int plane, size_t cell) const {
    return &planes[plane][cell * stamps_per_cell(plane)];
  }
};

class Shadow {
 public:
  Shadow(Span span, bool is_shared);
  ~Shadow();

  // The page that holds these bytes, with this plane, and with cells that they fill exactly.
  Page& page_for(Address address, size_t bytes, Plane plane) {
    Page& page = pages_[(address >> kPageBits) - first_page_];
    if (((address | bytes) & ((1 << page.grain) - 1)) || !page.planes[plane]) {
      prepare(page, __builtin_ctzll(address | bytes), plane);
    }
    return page;
  }

  void clear();

 private:
  void prepare(Page& page, int grain, Plane plane);
  std::unique_ptr<Stamp[]> allocate(size_t stamps, size_t in_place_of);

  size_t first_page_;
  std::vector<Page> pages_;
  bool is_shared_;
  size_t bytes_ = 0;
};

void give_shadow(Region& region);

}  // namespace cuda_emulator
