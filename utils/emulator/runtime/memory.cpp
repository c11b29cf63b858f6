// Turns each access into a MemoryEvent, and hands that to all who watch.
#include "shadow.h"
#include "threads.h"
#include "trace.h"

namespace cuda_emulator {
namespace {

std::vector<Site*> used_sites;
Region nowhere{};

NOINLINE unsigned find_site(Address code, Access access, Scope scope) {
  const uint64_t key = site_key(code, access, scope);
  unsigned slot = home_slot(code, access);
  while (sites[slot].key && sites[slot].key != key) slot = (slot + 1) % kSites;
  if (sites[slot].key) return slot;
  if (used_sites.size() + 1 == kSites)
    fail("too-large", {}, "more than 65,535 of its instructions access memory");
  sites[slot] = {key, {}, nullptr, false, access, scope, false, false, code, &nowhere, 0};
  used_sites.push_back(&sites[slot]);
  return slot;
}

inline unsigned site_of(Address code, Access access, Scope scope) {
  const unsigned slot = home_slot(code, access);
  return sites[slot].key == site_key(code, access, scope) ? slot : find_site(code, access, scope);
}

// A launcher cannot know what came before its first kernel, so that may have used any tensor.
void check_has_waited(const Region& region, Place place, Access access) {
  if (!launched->overlaps || block->has_waited || !torch_stream || launches_in_call > 1) return;
  report_finding("race", place,
                 "this thread %s %s, which the kernel before this one may still be using. A launch "
                 "that overlaps it must first wait for it (griddepcontrol.wait)",
                 is_read(access) ? "reads" : "writes", region.name);
}

NOINLINE void find_region(Site& site, Thread& thread, Address address, size_t bytes) {
  Region& region = require_region({&thread, site.code}, address, bytes, site.access);
  if (region.space == Space::kConstant && !is_read(site.access) && !region.is_padding) {
    fail("out-of-bounds", {&thread, site.code}, "this thread writes %s, which is constant",
         region.name);
  }
  if (region.space == Space::kGlobal) check_has_waited(region, {&thread, site.code}, site.access);
  check_owner_runs(region, {&thread, site.code});
  give_shadow(region);
  site.region = &region;
  site.is_shared = region.space == Space::kShared;
  site.pages = region.shadow ? region.shadow->page_at(0) : nullptr;
  const bool is_watched = settings.on_launch || is_sampled() || is_traced();
  site.shortcut = {region.start, is_watched ? 0 : region.bytes};
}

}  // namespace

// Checks the bounds.
inline MemoryEvent locate(Thread& thread, Address address, size_t bytes, Access access,
                          Address code, Scope scope) {
  const unsigned number = site_of(code, access, scope);
  Site& site = sites[number];
  if (!site.region->holds(address, bytes)) find_region(site, thread, address, bytes);
  return {thread, *site.region, address, bytes, access, number};
}

inline void observe(const MemoryEvent& event) {
  if (is_traced()) trace_access(event);
  if (is_sampled()) {
    event.thread.accesses += event.region.space == Space::kGlobal;
    if (!is_traced()) spend_sample(event);
  } else if (event.region.shadow) {
    check_race(event);
  }
  if (settings.on_launch && event.region.space != Space::kConstant) record_access(event);
}

inline void check_alignment(Thread& thread, Address address, size_t alignment, const char* what,
                            Address code) {
  if ((address & (alignment - 1)) == 0) return;
  // A local array has no alignment to keep: on a GPU it would be in registers.
  const Region* region = find_device_region(address, 1);
  if (!region) return;
  fail("misaligned", {&thread, code},
       "%s needs an address that is a multiple of %zu, but byte %zu of %s is %zu past one", what,
       alignment, size_t(address - region->start), region->name, size_t(address % alignment));
}

Region& check_access(Thread& thread, Address address, size_t bytes, Access access, Address code,
                     size_t alignment) {
  check_alignment(thread, address, alignment ? alignment : bytes, "this access", code);
  const MemoryEvent event = locate(thread, address, bytes, access, code);
  observe(event);
  return event.region;
}

NOINLINE void check_bulk_access(Span span, Access access, Address code) {
  const MemoryEvent event = locate(*running, span.start, span.bytes, access, code);
  if (event.region.space == Space::kShared) {
    fail("out-of-bounds", {running, code},
         "this bulk copy needs an address in global memory, not one in %s", event.region.name);
  }
  (is_read(access) ? counts.bulk_load_bytes : counts.bulk_store_bytes) += span.bytes;
  if (is_traced()) trace_bulk_access(event);
  if (is_sampled()) return is_traced() ? void() : spend_sample(event);
  if (!event.region.shadow) return;
  check_race(event);
  if (is_read(access)) check_global_proxy(event);
}

void require_shared(const Region& region, Place place, const char* instruction) {
  if (region.space == Space::kShared) return;
  fail("out-of-bounds", place, "%s needs an address in shared memory, not one in %s", instruction,
       region.name);
}

NOINLINE void check_host_access(Address address, size_t bytes, Access access, Address code) {
  Region* region = require_host_may_access(address, bytes, access, code);
  if (region && viewpoint.horizon != kNever)
    observe_from_host(*region, address, bytes, access, code);
}

NOINLINE void observe_from_host(Region& region, Address address, size_t bytes, Access access,
                                Address code) {
  if (is_sampled()) return;
  if (region.space == Space::kConstant && !region.shadow) {  // a copy can change it under a kernel
    region.shadow = std::make_shared<Shadow>(Span{region.start, region.bytes}, false);
  }
  give_shadow(region);
  check_race({host_thread, region, address, bytes, access, site_of(code, access, Scope::kSystem)});
}

void forget_recent_regions() {
  for (Site* site : used_sites) site->region = &nowhere, site->shortcut = {};
}

void forget_sites() {
  for (Site* site : used_sites) site->key = 0;
  used_sites.clear();
}

}  // namespace cuda_emulator
