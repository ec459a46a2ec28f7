#include "engine/cache/prefix_cache.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lathe {

PrefixCache::PrefixCache(size_t pages, size_t further, std::span<const WindowLimit> windows,
                         const StateLimit& states)
    : most_in_use_(pages), node_count_(pages + further), snapshots_(states) {
  for (const WindowLimit& limit : windows) windows_.emplace_back(limit, further);
}

std::vector<PageId>& PrefixCache::children_of(Tree& tree, PageId parent) {
  return parent == kRoot ? tree.roots : nodes_[parent].children;
}

bool PrefixCache::can_go_on(PageId last, size_t length) const {
  for (const WindowPages& group : windows_) {
    PageId node = last;
    for (size_t end = divide_up(length, kPagePositions); end > group.first_needed(length + 1);
         --end) {
      if (group.find(node) == kNoPage) return false;
      node = nodes_[node].parent;
    }
  }
  return true;
}

// `ends` has the shortest first. Any node that holds a snapshot's last position will do for it.
std::vector<PrefixCache::Match> PrefixCache::ends_at_snapshots(const Tree& tree,
                                                               std::span<const Token> tokens,
                                                               std::span<const Match> ends,
                                                               std::vector<Snapshot*>& passed) {
  const auto ends_between = [&](size_t least, size_t most) {
    const auto shorter_than = [&](size_t length) {
      return std::partition_point(ends.begin(), ends.end(),
                                  [&](const Match& end) { return end.length < length; });
    };
    return std::span(shorter_than(least), shorter_than(most + 1));
  };
  std::vector<Match> found;
  for (Snapshot& snapshot : snapshots_.all()) {
    const size_t position = snapshot.state.position;
    const size_t start = position - snapshot.tail.size();
    const std::span parents = ends_between(start, start);
    const auto is_parent = [&](const Match& end) { return end.last == snapshot.parent; };
    if (snapshot.tree != &tree || position > tokens.size() ||
        (start > 0 && std::none_of(parents.begin(), parents.end(), is_parent)) ||
        !std::equal(snapshot.tail.begin(), snapshot.tail.end(), tokens.begin() + start)) {
      continue;
    }
    passed.push_back(&snapshot);
    for (const Match& end : ends_between(position, round_up(position, kPagePositions)))
      found.push_back({end.last, position, 0, snapshot.state.slot});
  }
  return found;
}

// Sequences that ran side by side may have left equal nodes, and any of them may be continued.
PrefixCache::Match PrefixCache::best_match(Tree& tree, std::span<const Token> tokens,
                                           const Depth& depth) {
  std::vector<Match> ends;  // the shortest first
  size_t matched = 0;
  for (std::vector<PageId> parents{kRoot}; !parents.empty();) {
    const size_t start = matched;
    std::vector<PageId> full;
    for (const PageId parent : parents) {
      for (const PageId child : children_of(tree, parent)) {
        if (cached_depth(nodes_[child].depth) != cached_depth(depth)) continue;
        const std::vector<Token>& held = nodes_[child].tokens;
        const size_t length =
            std::mismatch(held.begin(), held.end(), tokens.begin() + start, tokens.end()).first -
            held.begin();
        if (length > 0) ends.push_back({child, start + length});
        if (length == kPagePositions) full.push_back(child);
        matched = std::max(matched, start + length);
      }
    }
    parents = std::move(full);
  }
  const auto is_shorter = [](const Match& a, const Match& b) { return a.length < b.length; };
  std::stable_sort(ends.begin(), ends.end(), is_shorter);
  std::vector<Snapshot*> passed;
  if (snapshots_.are_needed()) {
    ends = ends_at_snapshots(tree, tokens, ends, passed);
    std::stable_sort(ends.begin(), ends.end(), is_shorter);
  }
  const auto best = std::find_if(ends.rbegin(), ends.rend(), [this](const Match& end) {
    return can_go_on(end.last, end.length);
  });
  if (best == ends.rend()) return {kRoot, 0, matched, {}, std::move(passed)};
  return {best->last, best->length, matched, best->slot, std::move(passed)};
}

size_t PrefixCache::cached_length(std::span<const Token> tokens, const Depth& depth,
                                  const std::string& owner) {
  return best_match(trees_[owner], tokens, depth).length;
}

// Clients can make up any number of owners, by scaling an adapter.
void PrefixCache::forget_empty_trees() {
  std::erase_if(trees_, [this](const auto& entry) {
    const auto hangs_on_it = [&](const Snapshot& each) { return each.tree == &entry.second; };
    return entry.second.roots.empty() && std::ranges::none_of(snapshots_.all(), hangs_on_it);
  });
}

std::optional<PrefixCache::Claim> PrefixCache::claim(const Prompt& prompt) {
  forget_empty_trees();
  const Depth& depth = prompt.depth;
  Tree& tree = trees_[prompt.owner];
  const Match match = best_match(tree, prompt.reusable, depth);
  // A last page that is not full is taken over if nobody else has a use for it.
  const size_t tail = match.length % kPagePositions;
  const bool copies =
      tail > 0 && (nodes_[match.last].users > 0 || nodes_[match.last].tokens.size() > tail);
  std::vector<PageId> shared;
  for (PageId node = copies ? nodes_[match.last].parent : match.last; node != kRoot;
       node = nodes_[node].parent) {
    shared.push_back(node);
  }
  std::reverse(shared.begin(), shared.end());

  const size_t needed = divide_up(prompt.positions, kPagePositions);
  const size_t in_use = std::count_if(shared.begin(), shared.end(),
                                      [&](PageId node) { return nodes_[node].users > 0; });
  const auto lacks_room = [&](const WindowPages& group) {
    return group.first_needed(match.length + 1) + group.spare() <
           divide_up(match.length, kPagePositions);
  };
  if (needed - in_use > spare_nodes() ||
      std::any_of(windows_.begin(), windows_.end(), lacks_room)) {
    return std::nullopt;
  }

  Lease lease{{shared},
              {match.length, match.matched, prompt.end, prompt.boundaries},
              {match.slot, match.length},
              ++leases_};
  snapshots_.review(match.passed, lease.landmarks);
  for (const PageId node : shared) {
    if (nodes_[node].users++ == 0) idle_.erase(nodes_[node].idle_entry);
  }
  for (WindowPages& group : windows_) {
    std::vector<PageId>& pages = lease.pages.emplace_back(shared.size(), kNoPage);
    for (size_t i = group.first_needed(match.length + 1); i < shared.size(); ++i)
      pages[i] = group.hold(shared[i]);
  }
  if (copies) copy_last_page(tree, match, depth, lease);
  while (lease.nodes().size() < needed) add_node(tree, depth, lease);
  return Claim{std::move(lease), match.length};
}

// A source may be the very page that is evicted for its copy, whose contents then stay in place.
void PrefixCache::copy_last_page(Tree& tree, const Match& match, const Depth& depth, Lease& lease) {
  std::vector<PageId> sources{match.last};
  for (const WindowPages& group : windows_) sources.push_back(group.find(match.last));
  std::vector<Token> tokens = nodes_[match.last].tokens;
  tokens.resize(match.length % kPagePositions);
  add_node(tree, depth, lease);
  cover(lease, match.length);
  tree.recorded_tokens += tokens.size();
  nodes_[lease.nodes().back()].tokens = std::move(tokens);
  for (uint32_t group = 0; group < sources.size(); ++group) {
    if (sources[group] == kNoPage) continue;
    copies_.push_back(
        {group, sources[group], lease.pages[group].back(), static_cast<uint32_t>(depth.loops)});
  }
}

void PrefixCache::add_node(Tree& tree, Depth depth, Lease& lease) {
  if (free_.empty() && nodes_.size() < node_count_) {
    free_.push_back(nodes_.size());
    nodes_.emplace_back();
  } else if (free_.empty()) {
    discard(idle_.front());
    idle_.pop_front();
  }
  const PageId id = free_.back();
  free_.pop_back();
  Node& node = nodes_[id];
  node.tree = &tree;
  node.parent = lease.nodes().empty() ? kRoot : lease.nodes().back();
  node.users = 1;
  node.depth = depth;
  children_of(tree, node.parent).push_back(id);
  for (std::vector<PageId>& pages : lease.pages) pages.push_back(kNoPage);
  lease.pages[0].back() = id;
}

bool PrefixCache::extend(Lease& lease) {
  if (spare_nodes() == 0) return false;
  const Node& last = nodes_[lease.nodes().back()];
  add_node(*last.tree, last.depth, lease);
  return true;
}

bool PrefixCache::cover(Lease& lease, size_t position) {
  const size_t index = position / kPagePositions;
  for (size_t group = 1; group < lease.pages.size(); ++group) {
    PageId& page = lease.pages[group][index];
    if (page == kNoPage) page = windows_[group - 1].hold(lease.nodes()[index]);
    if (page == kNoPage) return false;
  }
  return true;
}

void PrefixCache::release_window_page(Lease& lease, size_t group, size_t index,
                                      bool is_last_window) {
  if (std::exchange(lease.pages[group][index], kNoPage) == kNoPage) return;
  WindowPages& pages = windows_[group - 1];
  const auto mark = lease.landmarks.marks().upper_bound(index * kPagePositions);
  const bool is_needed_at_mark =
      mark != lease.landmarks.marks().end() && pages.first_needed(mark->first) <= index;
  pages.release(lease.nodes()[index], is_last_window || is_needed_at_mark);
}

void PrefixCache::record(Lease& lease, size_t first, std::span<const Token> tokens) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    Node& node = nodes_[lease.nodes()[(first + i) / kPagePositions]];
    node.tokens.push_back(tokens[i]);
    ++node.tree->recorded_tokens;
  }
  for (size_t group = 1; group < lease.pages.size(); ++group) {
    const WindowPages& pages = windows_[group - 1];
    for (size_t index = pages.first_needed(first);
         index < pages.first_needed(first + tokens.size()); ++index) {
      release_window_page(lease, group, index, /*is_last_window=*/false);
    }
  }
}

void PrefixCache::add_snapshot(const Lease& lease, const KeptState& state, Landmark kind) {
  const size_t full_pages = state.position / kPagePositions;
  Snapshot snapshot{
      state, kind, Snapshots::cost_of(kind, state.position, lease.landmarks.prompt_end()),
      nodes_[lease.nodes().front()].tree, full_pages == 0 ? kRoot : lease.nodes()[full_pages - 1]};
  if (const size_t tail = state.position % kPagePositions; tail > 0) {
    const std::vector<Token>& tokens = nodes_[lease.nodes()[full_pages]].tokens;
    snapshot.tail.assign(tokens.begin(), tokens.begin() + tail);
  }
  snapshot.lease = lease.id;
  snapshots_.add(std::move(snapshot), lease.landmarks);
}

std::vector<KeptState> PrefixCache::snapshots_along(std::span<const Token> tokens,
                                                    const std::string& owner) {
  if (!snapshots_.are_needed()) return {};
  std::vector<Snapshot*> passed = best_match(trees_[owner], tokens, {}).passed;
  std::stable_sort(passed.begin(), passed.end(),
                   [](const Snapshot* a, const Snapshot* b) { return a->worth > b->worth; });
  std::vector<KeptState> states;
  for (const Snapshot* snapshot : passed) {
    if (snapshot->worth > 0) states.push_back(snapshot->state);
  }
  return states;
}

void PrefixCache::release(Lease& lease, bool is_outgrown) {
  if (lease.state.slot && !is_outgrown) add_snapshot(lease, lease.state, Landmark::kBoundary);
  for (size_t index = lease.nodes().size(); index-- > 0;) {
    for (size_t group = 1; group < lease.pages.size(); ++group)
      release_window_page(lease, group, index, !is_outgrown);
    const PageId id = lease.nodes()[index];
    Node& node = nodes_[id];
    if (--node.users > 0) continue;
    if (node.tokens.empty() || (is_outgrown && node.tokens.size() < kPagePositions)) {
      discard(id);
    } else {
      node.idle_entry = idle_.insert(idle_.end(), id);
    }
  }
  lease = {};
}

// Snapshots and the pages that windows have passed go first, and the landmarks of prefixes that are
// in use last.
std::vector<GroupPage> PrefixCache::evict() {
  if (const std::optional<PageId> slot = snapshots_.evict()) return {{kStateGroup, *slot}};
  for (uint32_t group = 1; group <= windows_.size(); ++group) {
    if (const std::optional<PageId> page = windows_[group - 1].evict(idle_.empty()))
      return {{group, *page}};
  }
  if (idle_.empty()) return {};
  const PageId node = idle_.front();
  idle_.pop_front();
  return discard(node);
}

std::vector<GroupPage> PrefixCache::discard(PageId node) {
  Node& forgotten = nodes_[node];
  std::erase(children_of(*forgotten.tree, forgotten.parent), node);
  forgotten.tree->recorded_tokens -= forgotten.tokens.size();
  forgotten.tokens.clear();
  ++forgotten.stamp;
  snapshots_.forget_children(node);
  free_.push_back(node);
  std::vector<GroupPage> freed{{0, node}};
  for (uint32_t group = 1; group <= windows_.size(); ++group) {
    if (const PageId page = windows_[group - 1].forget(node); page != kNoPage)
      freed.push_back({group, page});
  }
  return freed;
}

std::map<std::string, size_t> PrefixCache::recorded_tokens_by_owner() const {
  std::map<std::string, size_t> counts;
  for (const auto& [owner, tree] : trees_) counts[owner] = tree.recorded_tokens;
  return counts;
}

std::optional<std::vector<PageId>> PrefixCache::pages_of(PageId node) const {
  std::vector<PageId> pages{node};
  for (const WindowPages& group : windows_) {
    if (pages.emplace_back(group.find(node)) == kNoPage) return std::nullopt;
  }
  return pages;
}

bool PrefixCache::may_evict_windows(size_t new_pages) const {
  return std::any_of(windows_.begin(), windows_.end(),
                     [&](const WindowPages& group) { return group.may_evict(new_pages); });
}

}  // namespace lathe
