#pragma once

#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/cache/snapshots.h"
#include "engine/cache/window_pages.h"

namespace lathe {

// Where a token is read out changes nothing in the cache, unless its later loops are skipped.
inline Depth cached_depth(const Depth& depth) {
  return depth.skips_after_exit ? depth : Depth{depth.loops};
}

// The pages that one sequence holds.
struct Lease {
  // By group, then position. Group 0 has the nodes; the others have pages only where the window is.
  std::vector<std::vector<PageId>> pages;
  Landmarks landmarks = {};
  KeptState state = {};  // of a recurrent model: the latest that has been computed
  uint64_t id = 0;

  std::span<const PageId> nodes() const {
    return pages.empty() ? std::span<const PageId>() : pages[0];
  }
};

// Hands out pages and remembers which tokens each holds. Each owner's pages of group 0 are the
// nodes of a tree, in which a path from the root spells a prefix at one depth. A node that no
// sequence uses keeps its contents until its room is needed, least recently used first.
//
// A prefix is reused up to the last matching position from which every group can go on, and, if
// the model is recurrent, at which there is a snapshot.
class PrefixCache {
 public:
  // Sequences may use `pages` nodes at once. There are `further` more, so that unused ones last
  // longer.
  PrefixCache(size_t pages, size_t further, std::span<const WindowLimit> windows,
              const StateLimit& states);

  struct Prompt {
    std::span<const Token> reusable;
    size_t positions;  // that it needs nodes for
    const Depth& depth;
    const std::string& owner;
    size_t end = 0;  // this and the next are for its `Landmarks`
    std::span<const size_t> boundaries = {};
  };
  struct Claim {
    Lease lease;
    size_t reused = 0;  // leading positions that it already holds
  };
  // Nodes that begin with as much of the prompt as can be reused. Full pages are shared, and a
  // partly matching one is copied. Nothing if there is no room.
  std::optional<Claim> claim(const Prompt& prompt);
  // How many positions a claim would reuse.
  size_t cached_length(std::span<const Token> tokens, const Depth& depth, const std::string& owner);

  // These two return false if there is no room. The first adds a node. The second gives every group
  // a page for a position that is about to be written.
  bool extend(Lease& lease);
  bool cover(Lease& lease, size_t position);
  // Notes that a lease's next positions, from `first` on, have been computed, and gives back the
  // pages that its windows have passed.
  void record(Lease& lease, size_t first, std::span<const Token> tokens);
  // Lets later prompts go on from a state of the lease, whose positions have been recorded.
  void add_snapshot(const Lease& lease, const KeptState& state, Landmark kind);
  // The states along these tokens that are still wanted, the most valuable first.
  std::vector<KeptState> snapshots_along(std::span<const Token> tokens, const std::string& owner);
  Snapshots& snapshots() { return snapshots_; }
  // If it `is_outgrown`, another page goes on from all that its last one holds.
  void release(Lease& lease, bool is_outgrown = false);
  // Forgets something unused, and returns the pages that this frees: none if all are in use.
  std::vector<GroupPage> evict();

  // The copies that must be made before the next pass.
  std::vector<PageCopy> take_copies() { return std::exchange(copies_, {}); }
  std::map<std::string, size_t> recorded_tokens_by_owner() const;
  // Stays the same for as long as the node keeps the positions that were recorded in it.
  uint64_t stamp(PageId node) const { return nodes_[node].stamp; }
  // By group. Nothing if it has lost one of them.
  std::optional<std::vector<PageId>> pages_of(PageId node) const;
  bool may_evict_windows(size_t new_pages) const;

 private:
  static constexpr PageId kRoot = kNoPage;

  struct Tree {
    std::vector<PageId> roots;
    size_t recorded_tokens = 0;
  };
  struct Node {
    Tree* tree = nullptr;
    PageId parent = kRoot;
    Depth depth;
    std::vector<Token> tokens;
    std::vector<PageId> children;
    size_t users = 0;
    uint64_t stamp = 0;
    std::list<PageId>::iterator idle_entry;  // valid while it has tokens and no users
  };
  struct Match {
    PageId last = kRoot;  // holds the last of the positions
    size_t length = 0;    // from which every group can go on
    size_t matched = 0;   // may be more
    Slot slot = {};
    std::vector<Snapshot*> passed = {};  // all that lie on the tokens
  };

  size_t spare_nodes() const { return most_in_use_ + free_.size() + idle_.size() - nodes_.size(); }
  void forget_empty_trees();
  std::vector<PageId>& children_of(Tree& tree, PageId parent);
  Match best_match(Tree& tree, std::span<const Token> tokens, const Depth& depth);
  std::vector<Match> ends_at_snapshots(const Tree& tree, std::span<const Token> tokens,
                                       std::span<const Match> ends, std::vector<Snapshot*>& passed);
  bool can_go_on(PageId last, size_t length) const;
  void copy_last_page(Tree& tree, const Match& match, const Depth& depth, Lease& lease);
  void add_node(Tree& tree, Depth depth, Lease& lease);
  void release_window_page(Lease& lease, size_t group, size_t index, bool is_last_window);
  std::vector<GroupPage> discard(PageId node);

  size_t most_in_use_;
  size_t node_count_;
  std::vector<Node> nodes_;            // those ever handed out
  std::map<std::string, Tree> trees_;  // by owner
  std::vector<PageId> free_;
  // Whoever uses a node uses its parent, so children come before their parents here.
  std::list<PageId> idle_;
  std::vector<WindowPages> windows_;  // of group 1 and later
  std::vector<PageCopy> copies_;
  Snapshots snapshots_;
  uint64_t leases_ = 0;  // ever handed out
};

}  // namespace lathe
