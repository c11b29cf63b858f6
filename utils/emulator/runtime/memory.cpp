// Turns each access into a MemoryEvent, and hands that to all who watch.
#include "shadow.h"
#include "threads.h"

namespace cuda_emulator {
namespace {

constexpr size_t kRecentSites = 8192;

std::unordered_map<uint64_t, uint16_t> site_numbers;  // by key; 0 is no site
uint16_t recent_sites[kRecentSites];
Region nowhere{};

NOINLINE unsigned find_site(uint64_t key, Address code, Access access, Scope scope) {
  const auto [entry, is_new] = site_numbers.try_emplace(key, site_numbers.size() + 1);
  if (entry->second == 0) {
    site_numbers.erase(entry);
    fail("too-large", {}, "more than 65,535 of its instructions access memory");
  }
  if (is_new) sites[entry->second] = {key, &nowhere, code, access, scope, false, 0};
  return entry->second;
}

EMULATOR_INLINE unsigned site_of(Address code, Access access, Scope scope) {
  const uint64_t key = code << 5 | int(access) << 2 | int(scope);
  uint16_t& recent = recent_sites[(code / 4 * 2 + is_read(access)) % kRecentSites];
  if (sites[recent].key != key) recent = find_site(key, code, access, scope);
  return recent;
}

NOINLINE void find_region(Site& site, Thread& thread, Address address, size_t bytes) {
  Region& region = require_region({&thread, site.code}, address, bytes, site.access);
  if (region.space == Space::kConstant && !is_read(site.access)) {
    fail("out-of-bounds", {&thread, site.code}, "this thread writes %s, which is constant",
         region.name);
  }
  give_shadow(region);
  site.region = &region;
}

}  // namespace

// Checks the bounds.
EMULATOR_INLINE MemoryEvent locate(Thread& thread, Address address, size_t bytes, Access access,
                                   Address code, Scope scope) {
  const unsigned number = site_of(code, access, scope);
  Site& site = sites[number];
  if (!site.region->holds(address, bytes)) find_region(site, thread, address, bytes);
  return {thread, *site.region, address, bytes, access, number};
}

EMULATOR_INLINE void observe(const MemoryEvent& event) {
  if (is_sampled()) {
    spend_sample(MemoryEvent(event));
  } else if (event.region.shadow) {
    check_race(event);
  }
  if (settings.on_launch && event.region.space != Space::kConstant)
    record_access(MemoryEvent(event));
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

Region& check_access(Thread& thread, Address address, size_t bytes, Access access, Address code) {
  check_alignment(thread, address, bytes, "this access", code);
  const MemoryEvent event = locate(thread, address, bytes, access, code);
  observe(event);
  return event.region;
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
  for (size_t site = 1; site <= site_numbers.size(); ++site) sites[site].region = &nowhere;
}

void forget_sites() {
  for (size_t site = 1; site <= site_numbers.size(); ++site) sites[site].key = 0;
  site_numbers.clear();
}

}  // namespace cuda_emulator
