// What threads learn through fences and atomics.
//
// A vector clock for each of a million threads would be too much to copy. So knowledge is a graph
// of facts that never change: to release or merge adds one node, and a question searches back from
// the newest. Only a conflict that no barrier or stream explains asks one.
#include <array>
#include <queue>

#include "order.h"

namespace cuda_emulator {
namespace {

struct Fact {
  Strand strand;
  Time before;  // in a node that only merges, 0 or a reminder of what its sources hold
  Time learnt : 63, only_merges : 1;
  Knowledge sources[2];
};

std::deque<Fact> facts(1);  // the first is kNothing

// Past a budget, a message orders everything, which can hide a race but never invents one.
constexpr size_t kMostFacts = (64 << 20) / sizeof(Fact);
constexpr Knowledge kEverything = ~Knowledge(0);

// A search that the next question can take up, as when one block reads every other block's result.
struct Search {
  Knowledge root = kNothing;
  std::priority_queue<Knowledge> frontier = {};  // the newest first
  std::unordered_map<Strand, Time> found = {};

  const Fact& visit_next() {
    const Knowledge next = frontier.top();
    while (!frontier.empty() && frontier.top() == next) frontier.pop();
    const Fact& fact = facts[next];
    for (Knowledge source : fact.sources) {
      if (source) frontier.push(source);
    }
    if (fact.before) found[fact.strand] = std::max(found[fact.strand], fact.before);
    return fact;
  }
};

// A thread asks its own knowledge and its block's in turn, and a wgmma that of four warps. So the
// latest searches are kept.
Search searches[8];
Search* latest_search = searches;
size_t searches_begun;

// Many threads merge the same two, after a barrier. They then share one node, and with it
// one search.
struct Merge {
  Knowledge older, newer, merged;
};

std::array<Merge, 1021> recent_merges;

Search& search_from(Knowledge root) {
  if (latest_search->root == root) return *latest_search;
  for (Search& search : searches) {
    if (search.root == root) return *(latest_search = &search);
  }
  Search& fresh = searches[searches_begun++ % std::size(searches)] = Search{root};
  fresh.frontier.push(root);
  return *(latest_search = &fresh);
}

// A loop asks about the same old access in every round, such as the copy of a tile that it keeps.
// With a reminder of the oldest answer, the next round's search ends here and not at the start.
bool answer(Knowledge root, Strand strand, Time before) {
  Fact& fact = facts[root];
  if (fact.only_merges && (!fact.before || before < fact.before))
    fact.strand = strand, fact.before = before;
  return true;
}

}  // namespace

Knowledge learn(Strand strand, Time before, Knowledge one, Knowledge other) {
  if (facts.size() == kMostFacts) return kEverything;
  facts.push_back({strand, before, now, before == 0, {one, other}});
  return facts.size() - 1;
}

Knowledge merge(Knowledge one, Knowledge other) {
  const auto [older, newer] = std::minmax(one, other);
  if (newer == kEverything) return kEverything;
  const Knowledge* sources = facts[newer].sources;
  if (!older || older == newer || sources[0] == older || sources[1] == older) return newer;
  Merge& recent = recent_merges[(older + 31 * newer) % recent_merges.size()];
  if (recent.older != older || recent.newer != newer)
    recent = {older, newer, learn(0, 0, older, newer)};
  return recent.merged;
}

// Whether it covers what any of these strands did at this time.
bool knows(Knowledge knowledge, std::initializer_list<Strand> strands, Time time) {
  if (!knowledge || time == kNever) return false;
  if (knowledge == kEverything) return true;
  Search& search = search_from(knowledge);
  for (Strand strand : strands) {
    const auto found = search.found.find(strand);
    if (found != search.found.end() && time < found->second)
      return answer(knowledge, strand, found->second);
  }
  // A fact tells nothing of what came after it.
  while (!search.frontier.empty() && time < facts[search.frontier.top()].learnt) {
    const Fact& fact = search.visit_next();
    if (time < fact.before && std::count(strands.begin(), strands.end(), fact.strand))
      return answer(knowledge, fact.strand, fact.before);
  }
  return false;
}

void forget_knowledge() {
  if (facts.size() == 1) return;
  facts.resize(1);
  recent_merges = {};
  for (Search& search : searches) search = Search{};
}

}  // namespace cuda_emulator
