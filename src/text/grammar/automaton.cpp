#include "text/grammar/automaton.h"

#include <algorithm>
#include <utility>

namespace lathe::grammar {
namespace {

constexpr size_t kRowSize = 256;
constexpr size_t kMaxRows = 8192;  // 8 MB
constexpr size_t kMaxStoredThreads = 100'000;
constexpr size_t kMaxWorkPerToken = 4'000'000;
constexpr uint32_t kMaxHeight = 1024;  // `copy` and `unite` recurse so deep

static_assert(std::has_unique_object_representations_v<Automaton::Thread>);

}  // namespace

size_t Automaton::Hash::operator()(const Threads& threads) const {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(threads.data()), threads.size() * sizeof(Thread)});
}

Automaton::Automaton() { clear(); }

void Automaton::clear() {
  ids_.clear();
  sets_.clear();
  unions_.clear();
  rows_.clear();
  heights_.clear();
  transitions_.assign(kRowSize, kUnknown);
  stored_threads_ = 0;
  intern({});
}

Automaton::State Automaton::start(const Node& root) {
  pending_ = {Thread{Frame{&root}, intern({Thread{}})}};
  return settle();
}

Automaton::State Automaton::read(State state, std::string_view bytes) {
  keys_.set_recording(true);
  for (const char byte : bytes) state = step(state, static_cast<uint8_t>(byte));
  return state;
}

bool Automaton::accepts(State state) const {
  return state != kDead && threads(state).front().frame.node == nullptr;  // it sorts first
}

Automaton::State Automaton::edit(State state, const std::function<bool(Frame&)>& change) {
  Threads kept;
  for (Thread thread : threads(state)) {
    if (thread.frame.node == nullptr || change(thread.frame)) kept.push_back(thread);
  }
  return merge(kept);
}

void Automaton::spend(size_t work) {
  work_ += work;
  if (work_ > kMaxWorkPerToken) {
    fail(
        "the schema or grammar leaves too many alternatives open at once; make them differ sooner");
  }
}

Automaton::State Automaton::learn(State state, uint8_t byte) {
  keys_.set_recording(false);
  const State target = step(state, byte);
  if (rows_[state] == 0 && transitions_.size() < kMaxRows * kRowSize) {
    rows_[state] = transitions_.size();
    transitions_.resize(transitions_.size() + kRowSize, kUnknown);
  }
  if (rows_[state] != 0) transitions_[rows_[state] + byte] = target;
  return target;
}

Automaton::State Automaton::step(State state, uint8_t byte) {
  spend(threads(state).size());
  pending_.clear();
  for (Thread thread : threads(state)) {
    const Node* node = thread.frame.node;
    if (node != nullptr && node->step(thread.frame, byte, keys_)) pending_.push_back(thread);
  }
  return pending_.empty() ? kDead : settle();
}

// Makes every move that takes no byte, from the pending threads.
Automaton::State Automaton::settle() {
  settled_.clear();
  visited_.clear();
  const auto visit = [&](const Thread& thread) {
    spend(1);
    if (visited_.insert(thread).second) pending_.push_back(thread);
  };
  while (!pending_.empty()) {
    const Thread thread = pending_.back();
    pending_.pop_back();
    Moves moves;
    if (thread.frame.node != nullptr) thread.frame.node->expand(thread.frame, moves);
    if (moves.reads || thread.frame.node == nullptr) settled_.push_back(thread);
    if (moves.ends) std::ranges::for_each(threads(thread.below), visit);
    for (const Frame& fork : moves.forks) visit({fork, thread.below});
    const uint64_t below = moves.resume ? intern({{*moves.resume, thread.below}}) : thread.below;
    const uint32_t depth = thread.frame.depth + (moves.nests ? 1 : 0);
    for (const Node* node : moves.starts) {
      if (node->fits(depth)) visit({Frame{node, depth}, below});
    }
  }
  return merge(settled_);
}

Automaton::State Automaton::merge(Threads& threads) {
  std::sort(threads.begin(), threads.end());
  size_t kept = 0;
  for (size_t first = 0, end = 0; first < threads.size(); first = end) {
    while (end < threads.size() && threads[first].frame == threads[end].frame) ++end;
    if (end - first > 1) {
      std::vector<State> belows;
      for (size_t at = first; at < end; ++at) belows.push_back(threads[at].below);
      threads[first].below = unite(std::move(belows));
    }
    threads[kept++] = threads[first];
  }
  threads.resize(kept);
  return intern(threads);
}

Automaton::State Automaton::unite(std::vector<State> states) {
  states.erase(std::unique(states.begin(), states.end()), states.end());
  if (states.size() == 1) return states.front();
  if (const auto known = unions_.find(states); known != unions_.end()) return known->second;
  Threads all;
  for (const State state : states) {
    all.insert(all.end(), threads(state).begin(), threads(state).end());
  }
  spend(all.size());
  const State united = merge(all);
  unions_.emplace(std::move(states), united);
  return united;
}

Automaton::State Automaton::intern(const Threads& threads) {
  const auto [entry, is_new] = ids_.try_emplace(threads, sets_.size());
  if (is_new) {
    sets_.push_back(&entry->first);
    rows_.push_back(0);
    stored_threads_ += threads.size();
    uint32_t height = 0;
    for (const Thread& thread : threads) height = std::max(height, heights_[thread.below] + 1);
    heights_.push_back(height);
    if (height > kMaxHeight) fail("the reply nests more than {} rules of its grammar", kMaxHeight);
  }
  return entry->second;
}

bool Automaton::is_full() const {
  return transitions_.size() >= kMaxRows * kRowSize || stored_threads_ > kMaxStoredThreads;
}

Automaton::State Automaton::keep_only(State state) {
  const auto old_ids = std::exchange(ids_, {});  // owns the old sets
  const auto old_sets = std::exchange(sets_, {});
  clear();
  std::vector<State> copies(old_sets.size(), kUnknown);
  return copy(old_sets, state, copies);
}

Automaton::State Automaton::copy(const std::vector<const Threads*>& old_sets, State old,
                                 std::vector<State>& copies) {
  if (copies[old] == kUnknown) {
    Threads copied = *old_sets[old];
    for (Thread& thread : copied) thread.below = copy(old_sets, thread.below, copies);
    copies[old] = intern(copied);
  }
  return copies[old];
}

}  // namespace lathe::grammar
