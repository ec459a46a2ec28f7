#pragma once

#include <cstddef>
#include <list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "layers/pass.h"

namespace lathe {

// Hands out pages and remembers which tokens each holds. The pages form a tree, in which a path
// from the root spells a prefix at one depth. A page that no sequence uses keeps its contents until
// its room is needed, least recently used first.
class PrefixCache {
 public:
  explicit PrefixCache(size_t pages);

  struct Claim {
    std::vector<PageId> pages;
    size_t reused = 0;  // leading positions that they already hold
  };

  // Pages for `positions` positions, which begin with as much of `reusable` as is cached. Full
  // pages are shared, and a partly matching one is copied. Nothing if there is no room.
  std::optional<Claim> claim(std::span<const Token> reusable, size_t positions, const Depth& depth);
  // Adds a page to a claim's table; false if there is none.
  bool extend(std::vector<PageId>& pages, const Depth& depth);
  // Notes that the next position of a claim has been computed.
  void record(std::span<const PageId> pages, size_t position, Token token);
  void release(std::span<const PageId> pages);

  // The copies that must be made before the next pass.
  std::vector<PageCopy> take_copies() { return std::exchange(copies_, {}); }
  size_t spare_pages() const { return page_count_ - pages_.size() + free_.size() + idle_.size(); }

 private:
  static constexpr PageId kRoot = UINT32_MAX;

  struct Page {
    PageId parent = kRoot;
    Depth depth;
    std::vector<Token> tokens;
    std::vector<PageId> children;
    size_t users = 0;
    std::list<PageId>::iterator idle_entry;  // valid while it has tokens and no users
  };

  struct Match {
    PageId page = kRoot;
    size_t length = 0;
  };

  std::vector<PageId>& children_of(PageId parent);
  Match best_child(PageId parent, std::span<const Token> tokens, const Depth& depth);
  void continue_from(Match partial, Claim& claim, const Depth& depth);
  void use(PageId page);
  void discard(PageId page);

  size_t page_count_;
  std::vector<Page> pages_;  // those ever handed out
  std::vector<PageId> roots_;
  std::vector<PageId> free_;
  // Whoever uses a page uses its parent, so children come before their parents here.
  std::list<PageId> idle_;
  std::vector<PageCopy> copies_;
};

}  // namespace lathe
