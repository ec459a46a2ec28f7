#include "text/grammar/dfa.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/strings.h"
#include "text/bpe/hash_index.h"

namespace lathe::grammar {
namespace {

constexpr uint32_t kNoText = UINT32_MAX;
constexpr size_t kMaxMarkerCharacters = 32768;

struct Prefix {
  std::map<char32_t, uint32_t> longer;
  bool is_marker = false;
};

std::vector<Prefix> trie_of(const std::vector<std::u32string>& markers) {
  std::vector<Prefix> trie(1);
  for (const std::u32string& marker : markers) {
    uint32_t at = 0;
    for (const char32_t character : marker) {
      at = trie[at].longer.try_emplace(character, trie.size()).first->second;
      if (at == trie.size()) trie.emplace_back();
    }
    trie[at].is_marker = true;
  }
  return trie;
}

std::vector<uint32_t> distances_to_accept(const Dfa& dfa) {
  std::vector<std::vector<uint32_t>> sources(dfa.states.size());
  std::vector<uint32_t> distances(dfa.states.size(), kNoText);
  std::vector<uint32_t> queue;
  for (uint32_t state = 0; state < dfa.states.size(); ++state) {
    for (const Dfa::Edge& edge : dfa.states[state].edges) sources[edge.target].push_back(state);
    if (!dfa.states[state].accepts) continue;
    distances[state] = 0;
    queue.push_back(state);
  }
  for (size_t at = 0; at < queue.size(); ++at) {
    for (const uint32_t source : sources[queue[at]]) {
      if (distances[source] != kNoText) continue;
      distances[source] = distances[queue[at]] + 1;
      queue.push_back(source);
    }
  }
  return distances;
}

}  // namespace

void Dfa::State::add(Edge edge) {
  if (!edges.empty() && edges.back().target == edge.target && edges.back().last + 1 == edge.first) {
    edges.back().last = edge.last;
  } else {
    edges.push_back(edge);
  }
}

Dfa Dfa::over(const CharSet& alphabet) {
  State only{{}, true};
  for (const CharSet::Range range : alphabet.ranges()) only.add({range.first, range.last, 0});
  return {{std::move(only)}};
}

// Aho and Corasick's: a prefix goes where its longest end that is also a prefix goes, or grows.
Dfa Dfa::avoiding(const std::vector<std::u32string>& markers, const CharSet& alphabet) {
  size_t characters = 0;
  for (const std::u32string& marker : markers) characters += marker.size();
  if (characters > kMaxMarkerCharacters) {
    fail<SchemaError>(
        "the tools' names and markers have more than {} characters in all; send fewer tools",
        kMaxMarkerCharacters);
  }
  const std::vector<Prefix> trie = trie_of(markers);
  const Dfa any = over(alphabet);
  std::vector<std::pair<uint32_t, uint32_t>> found = {{0, 0}};  // a prefix, and its end's state
  Dfa dfa;
  while (dfa.states.size() < found.size()) {
    const auto [prefix, end] = found[dfa.states.size()];
    const std::map<char32_t, uint32_t>& longer = trie[prefix].longer;
    State state{{}, true};
    for (Edge edge : (prefix == 0 ? any : dfa).states[end].edges) {
      const auto stop = longer.upper_bound(edge.last);
      for (auto at = longer.lower_bound(edge.first); at != stop; ++at) {
        const auto [character, grown] = *at;
        if (edge.first < character) state.add({edge.first, character - 1, edge.target});
        edge.first = character + 1;
        if (trie[grown].is_marker) continue;
        state.add({character, character, static_cast<uint32_t>(found.size())});
        found.emplace_back(grown, edge.target);
      }
      if (edge.first <= edge.last) state.add(edge);
    }
    dfa.states.push_back(std::move(state));
  }
  return dfa;
}

Dfa Dfa::of_words(const std::vector<std::u32string>& words, Budget& budget) {
  for (const std::u32string& word : words) budget.spend(1 + 4 * word.size());
  Dfa dfa;
  for (const Prefix& prefix : trie_of(words)) {
    State& state = dfa.states.emplace_back(State{{}, prefix.is_marker});
    for (const auto& [character, grown] : prefix.longer) state.add({character, character, grown});
  }
  return dfa;
}

Dfa Dfa::labelling(const CharSet& alphabet, uint32_t label, Budget& budget) const {
  const auto refused = static_cast<uint32_t>(states.size());
  Dfa total;
  for (uint32_t at = 0; at <= refused; ++at) {
    State state{{}, true, at < refused && states[at].accepts ? label : 0};
    for (auto [first, last] : alphabet.ranges()) {
      for (const Edge& edge :
           at < refused ? edges_within(at, first, last) : std::span<const Edge>()) {
        if (first < edge.first) state.add({first, edge.first - 1, refused});
        state.add({std::max(first, edge.first), std::min(last, edge.last), edge.target});
        first = edge.last + 1;
      }
      if (first <= last) state.add({first, last, refused});
    }
    budget.spend(4 + state.edges.size());
    total.states.push_back(std::move(state));
  }
  return total;
}

Dfa Dfa::complement(const CharSet& alphabet, Budget& budget) const {
  Dfa others = labelling(alphabet, 1, budget);
  for (State& state : others.states) state.accepts = std::exchange(state.label, 0) == 0;
  return others;
}

Dfa Dfa::beginnings() const {
  const std::vector<uint32_t> distances = distances_to_accept(*this);
  Dfa live = *this;
  for (size_t at = 0; at < states.size(); ++at) live.states[at].accepts = distances[at] != kNoText;
  return live;
}

Dfa Dfa::intersect(const Dfa& other, Budget& budget) const {
  Dfa both;
  std::vector<std::pair<uint32_t, uint32_t>> pairs = {{0, 0}};
  std::unordered_map<uint64_t, uint32_t> ids = {{0, 0}};
  State state;
  while (both.states.size() < pairs.size()) {
    const auto [mine, theirs] = pairs[both.states.size()];
    state.edges.clear();
    state.accepts = states[mine].accepts && other.states[theirs].accepts;
    state.label = states[mine].label | other.states[theirs].label;
    for (const Edge& a : states[mine].edges) {
      for (const Edge& b : other.edges_within(theirs, a.first, a.last)) {
        const auto [entry, is_new] =
            ids.try_emplace(uint64_t{b.target} << 32 | a.target, pairs.size());
        if (is_new) pairs.emplace_back(a.target, b.target);
        state.add({std::max(a.first, b.first), std::min(a.last, b.last), entry->second});
      }
    }
    both.states.push_back(state);
    budget.spend(4 + states[mine].edges.size() + other.states[theirs].edges.size());
  }
  return both;
}

std::span<const Dfa::Edge> Dfa::edges_within(uint32_t state, char32_t first, char32_t last) const {
  const std::vector<Edge>& edges = states[state].edges;
  const auto begin =
      std::ranges::partition_point(edges, [&](const Edge& edge) { return edge.last < first; });
  return {begin,
          std::find_if(begin, edges.end(), [&](const Edge& edge) { return edge.first > last; })};
}

std::optional<uint32_t> Dfa::next(uint32_t state, char32_t character) const {
  const std::span<const Edge> edges = edges_within(state, character, character);
  return edges.empty() ? std::nullopt : std::optional(edges.front().target);
}

bool Dfa::matches(std::u32string_view text) const {
  std::optional<uint32_t> state = 0;
  for (size_t at = 0; state && at < text.size(); ++at) state = next(*state, text[at]);
  return state && states[*state].accepts;
}

std::vector<bool> Dfa::open_to(const CharSet& characters) const {
  // A state is open if these characters cannot lead from it to a refusal.
  Dfa refusals;
  for (uint32_t state = 0; state < states.size(); ++state) {
    State& mirror = refusals.states.emplace_back();
    mirror.accepts = !states[state].accepts;
    for (const CharSet::Range range : characters.ranges()) {
      char32_t uncovered = range.first;
      for (const Edge& edge : edges_within(state, range.first, range.last)) {
        if (edge.first <= uncovered) uncovered = edge.last + 1;
        mirror.edges.push_back(edge);
      }
      if (uncovered <= range.last) mirror.accepts = true;
    }
  }
  return transformed(distances_to_accept(refusals),
                     [](uint32_t steps) { return steps == kNoText; });
}

std::vector<uint32_t> Dfa::shortest_texts(uint32_t longest, Budget& budget) const {
  std::vector<uint32_t> table = distances_to_accept(*this);
  for (size_t length = 0; length < longest; ++length) {
    for (const State& state : states) {
      budget.spend(1 + state.edges.size() / 8);
      uint32_t shortest = kNoText;
      for (const Edge& edge : state.edges) {
        shortest = std::min(shortest, table[length * states.size() + edge.target]);
      }
      table.push_back(shortest == kNoText ? kNoText : shortest + 1);
    }
  }
  return table;
}

// Moore's refinement, cut short.
std::vector<uint32_t> Dfa::first_alike(std::vector<uint32_t> kinds, uint32_t horizon,
                                       Budget& budget) const {
  budget.spend(horizon * states.size());
  const auto same_outlook = [&](uint32_t a, uint32_t b) {
    return kinds[a] == kinds[b] &&
           std::ranges::equal(states[a].edges, states[b].edges, [&](const Edge& x, const Edge& y) {
             return x.first == y.first && x.last == y.last && kinds[x.target] == kinds[y.target];
           });
  };
  std::vector<uint32_t> finer(states.size());
  for (uint32_t round = 0; round < horizon; ++round) {
    bpe::HashIndex firsts(states.size());
    std::vector<uint64_t> hashes(states.size());
    for (uint32_t state = 0; state < states.size(); ++state) {
      uint64_t hash = kinds[state];
      for (const Edge& edge : states[state].edges) {
        hash = (hash + (uint64_t{edge.first + edge.last * 31} << 32 | kinds[edge.target])) *
               0x9E3779B97F4A7C15;
      }
      hashes[state] = hash;
      int32_t& first = firsts.slot(hash ^ hash >> 32, [&](int32_t other) {
        return hashes[other] == hash && same_outlook(other, state);
      });
      if (first == bpe::HashIndex::kAbsent) first = static_cast<int32_t>(state);
      finer[state] = first;
    }
    if (finer == kinds) break;
    kinds.swap(finer);
  }
  return kinds;
}

}  // namespace lathe::grammar
