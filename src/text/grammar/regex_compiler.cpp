#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "text/grammar/regex.h"

namespace lathe::grammar {
namespace {

// Thompson's construction, then the subset construction. A look-ahead is compiled on its own, and a
// thread that passes it takes on the duty to satisfy it with the rest of the text.
class RegexCompiler {
 public:
  // Where in the text a match may begin.
  enum class Begin { kAnywhere, kAtStart, kAfterStart };

  RegexCompiler(const Regex& regex, Begin begin, Budget& budget) : budget_(budget) {
    add({Regex::Kind::kCharacter, &all_characters(), {kMatched}});
    const uint32_t start = add({Regex::Kind::kChoice, nullptr, {build(regex, kMatched)}});
    if (begin == Begin::kAnywhere) {
      const uint32_t skip = add({Regex::Kind::kCharacter, &all_characters(), {start}});
      places_[start].next.push_back(skip);
    }
    marks_.resize(places_.size());
    number({});
    add_state({{start, 0}}, begin != Begin::kAfterStart);
  }

  Dfa run() {
    for (size_t state = 0; state < dfa_.states.size(); ++state) add_edges(state);
    return std::move(dfa_);
  }

 private:
  struct Place {
    Regex::Kind kind;
    const CharSet* characters;
    std::vector<uint32_t> next;
    const Regex* source = nullptr;
  };
  // What the text after a look-ahead may be.
  struct Condition {
    Dfa rest;
    std::vector<bool> is_met;  // at each state, whatever follows
  };
  using Duties = std::set<std::pair<uint32_t, uint32_t>>;  // each a condition and its state
  using Thread = std::pair<uint32_t, uint32_t>;            // a place and the number of its duties
  using Threads = std::vector<Thread>;

  // The place after a match, which takes anything.
  static constexpr uint32_t kMatched = 0;

  uint32_t add(Place place) {
    places_.push_back(std::move(place));
    return places_.size() - 1;
  }

  // Returns the place at which `regex` starts, if `next` is to follow it.
  uint32_t build(const Regex& regex, uint32_t next) {
    budget_.spend(4);
    if (regex.kind == Regex::Kind::kRepeat) return repeat(regex.parts[0], regex.repeats, next);
    if (regex.kind == Regex::Kind::kSequence) {
      for (size_t at = regex.parts.size(); at > 0; --at) next = build(regex.parts[at - 1], next);
      return next;
    }
    if (regex.kind != Regex::Kind::kChoice)
      return add({regex.kind, &regex.characters, {next}, &regex});
    Place place{regex.kind, nullptr, {}};
    for (const Regex& option : regex.parts) place.next.push_back(build(option, next));
    return add(std::move(place));
  }

  uint32_t repeat(const Regex& part, Counts repeats, uint32_t end) {
    uint32_t next = end;
    if (repeats.max == kUnbounded) {
      next = add({Regex::Kind::kChoice, nullptr, {end}});
      const uint32_t again = build(part, next);
      places_[next].next.push_back(again);
    } else {
      for (uint32_t count = repeats.min; count < repeats.max; ++count) {
        next = add({Regex::Kind::kChoice, nullptr, {build(part, next), end}});
      }
    }
    for (uint32_t count = 0; count < repeats.min; ++count) next = build(part, next);
    return next;
  }

  uint32_t condition_of(const Regex& look, bool at_start) {
    const auto [entry, is_new] = condition_ids_.try_emplace({&look, at_start}, conditions_.size());
    if (is_new) {
      Dfa rest =
          RegexCompiler(look.parts[0], at_start ? Begin::kAtStart : Begin::kAfterStart, budget_)
              .run();
      if (look.kind == Regex::Kind::kNotAhead) rest = rest.complement(all_characters(), budget_);
      std::vector<bool> is_met = rest.open_to(all_characters());
      conditions_.push_back({std::move(rest), std::move(is_met)});
    }
    return entry->second;
  }

  uint32_t number(Duties duties) {
    budget_.spend(4 + 4 * duties.size());
    std::erase_if(duties,
                  [&](const auto& duty) { return conditions_[duty.first].is_met[duty.second]; });
    const auto [entry, is_new] = duty_ids_.try_emplace(std::move(duties), duties_.size());
    if (is_new) duties_.push_back(&entry->first);
    return entry->second;
  }

  // Nothing if the character breaks one of them.
  std::optional<uint32_t> duties_after(uint32_t duties, char32_t character) {
    if (duties == 0) return 0;
    Duties moved;
    for (const auto& [condition, state] : *duties_[duties]) {
      const std::optional<uint32_t> next = conditions_[condition].rest.next(state, character);
      if (!next) return std::nullopt;
      moved.emplace(condition, *next);
    }
    return number(std::move(moved));
  }

  // The threads that take a character, and that are reached from these without one.
  Threads closure(Threads pending, bool at_start, bool at_end) {
    ++mark_;
    std::set<Thread> met;  // those with duties
    Threads readers;
    while (!pending.empty()) {
      budget_.spend(1);
      auto [at, duties] = pending.back();
      pending.pop_back();
      if (at == kMatched && duties == 0) return {{kMatched, 0}};
      if (duties == 0 ? std::exchange(marks_[at], mark_) == mark_ : !met.emplace(at, duties).second)
        continue;
      const Place& place = places_[at];
      if (place.kind == Regex::Kind::kAhead || place.kind == Regex::Kind::kNotAhead) {
        Duties more = *duties_[duties];
        more.emplace(condition_of(*place.source, at_start), 0);
        duties = number(std::move(more));
      }
      if (place.kind == Regex::Kind::kCharacter) {
        readers.emplace_back(at, duties);
      } else if ((place.kind != Regex::Kind::kStart || at_start) &&
                 (place.kind != Regex::Kind::kEnd || at_end)) {
        for (const uint32_t next : place.next) pending.emplace_back(next, duties);
      }
    }
    std::ranges::sort(readers);
    return readers;
  }

  bool may_end(Thread thread) const {
    return thread.first == kMatched &&
           std::ranges::all_of(*duties_[thread.second], [&](const auto& duty) {
             return conditions_[duty.first].rest.states[duty.second].accepts;
           });
  }

  uint32_t add_state(const Threads& threads, bool at_start) {
    const bool accepts = std::ranges::any_of(closure(threads, at_start, true),
                                             [&](Thread thread) { return may_end(thread); });
    const auto [entry, is_new] =
        ids_.try_emplace({closure(threads, at_start, false), accepts}, dfa_.states.size());
    if (is_new) {
      dfa_.states.push_back({{}, accepts});
      readers_.push_back(&entry->first.first);
    }
    return entry->second;
  }

  // From each of these to the next, all characters move the threads alike.
  std::vector<char32_t> cuts_of(const Threads& readers) {
    std::vector<char32_t> cuts;
    const auto add_cuts = [&](const auto& ranges) {
      for (const auto& range : ranges) cuts.insert(cuts.end(), {range.first, range.last + 1});
      budget_.spend(ranges.size());
    };
    for (const auto& [at, duties] : readers) {
      add_cuts(places_[at].characters->ranges());
      for (const auto& [condition, state] : *duties_[duties]) {
        add_cuts(conditions_[condition].rest.states[state].edges);
      }
    }
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  void add_edges(size_t state) {
    const Threads& readers = *readers_[state];
    const std::vector<char32_t> cuts = cuts_of(readers);
    std::map<Threads, uint32_t> targets;
    for (size_t cut = 0; cut + 1 < cuts.size(); ++cut) {
      budget_.spend(readers.size());
      Threads moved;
      for (const auto& [at, duties] : readers) {
        if (!places_[at].characters->contains(cuts[cut])) continue;
        if (const std::optional<uint32_t> left = duties_after(duties, cuts[cut])) {
          moved.emplace_back(places_[at].next[0], *left);
        }
      }
      if (moved.empty()) continue;
      const auto [entry, is_new] = targets.try_emplace(moved);
      if (is_new) entry->second = add_state(moved, false);
      dfa_.states[state].add({cuts[cut], cuts[cut + 1] - 1, entry->second});
    }
  }

  Budget& budget_;
  std::vector<Place> places_;
  std::vector<uint32_t> marks_;  // the last closure that met each place without duties
  uint32_t mark_ = 0;
  std::vector<Condition> conditions_;
  std::map<std::pair<const Regex*, bool>, uint32_t> condition_ids_;
  std::vector<const Duties*> duties_;
  std::map<Duties, uint32_t> duty_ids_;
  std::map<std::pair<Threads, bool>, uint32_t> ids_;
  std::vector<const Threads*> readers_;  // of each state
  Dfa dfa_;
};

}  // namespace

Dfa compile_regex(const Regex& regex, Budget& budget) {
  return RegexCompiler(regex, RegexCompiler::Begin::kAnywhere, budget).run();
}

Dfa compile_whole_regex(Regex regex, Budget& budget) {
  Regex whole;
  whole.parts.push_back(std::move(regex));
  whole.parts.push_back({Regex::Kind::kEnd});
  return RegexCompiler(whole, RegexCompiler::Begin::kAtStart, budget).run();
}

}  // namespace lathe::grammar
