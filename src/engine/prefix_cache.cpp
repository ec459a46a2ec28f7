#include "engine/prefix_cache.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lathe {

PrefixCache::PrefixCache(size_t pages, size_t further)
    : most_in_use_(pages), page_count_(pages + further) {}

std::vector<PageId>& PrefixCache::children_of(PageId parent) {
  return parent == kRoot ? roots_ : pages_[parent].children;
}

PrefixCache::Match PrefixCache::best_child(PageId parent, std::span<const Token> tokens,
                                           const Depth& depth) {
  Match best;
  for (const PageId child : children_of(parent)) {
    if (cached_depth(pages_[child].depth) != cached_depth(depth)) continue;
    const std::vector<Token>& held = pages_[child].tokens;
    const size_t length =
        std::mismatch(held.begin(), held.end(), tokens.begin(), tokens.end()).first - held.begin();
    // Of equal pages the newest wins: it is the likeliest to have been continued.
    if (length > 0 && length >= best.length) best = {child, length};
  }
  return best;
}

std::optional<PrefixCache::Claim> PrefixCache::claim(std::span<const Token> reusable,
                                                     size_t positions, const Depth& depth) {
  Claim claim;
  size_t already_in_use = 0;
  Match match = best_child(kRoot, reusable, depth);
  while (match.length == kPagePositions) {
    claim.pages.push_back(match.page);
    claim.reused += kPagePositions;
    already_in_use += pages_[match.page].users > 0 ? 1 : 0;
    match = best_child(match.page, reusable.subspan(claim.reused), depth);
  }
  const size_t needed = divide_up(positions, kPagePositions);
  if (needed - already_in_use > spare_pages()) return std::nullopt;

  for (const PageId page : claim.pages) use(page);
  if (match.length > 0) continue_from(match, claim, depth);
  while (claim.pages.size() < needed) extend(claim.pages, depth);
  return claim;
}

void PrefixCache::continue_from(Match partial, Claim& claim, const Depth& depth) {
  claim.reused += partial.length;
  const Page& source = pages_[partial.page];
  if (source.users == 0 && source.tokens.size() == partial.length) {
    use(partial.page);
    claim.pages.push_back(partial.page);
    return;
  }
  // The source may be the very page that `extend` evicts, whose contents then stay in place.
  std::vector<Token> tokens(source.tokens.begin(), source.tokens.begin() + partial.length);
  extend(claim.pages, depth);
  pages_[claim.pages.back()].tokens = std::move(tokens);
  recorded_tokens_ += partial.length;
  copies_.push_back({partial.page, claim.pages.back(), depth.loops});
}

bool PrefixCache::extend(std::vector<PageId>& pages, const Depth& depth) {
  if (spare_pages() == 0) return false;
  if (free_.empty() && pages_.size() < page_count_) {
    free_.push_back(pages_.size());
    pages_.emplace_back();
  } else if (free_.empty()) {
    evict();
  }
  const PageId page = free_.back();
  free_.pop_back();
  pages_[page].parent = pages.empty() ? kRoot : pages.back();
  pages_[page].users = 1;
  pages_[page].depth = depth;
  children_of(pages_[page].parent).push_back(page);
  pages.push_back(page);
  return true;
}

void PrefixCache::record(std::span<const PageId> pages, size_t position, Token token) {
  pages_[pages[position / kPagePositions]].tokens.push_back(token);
  ++recorded_tokens_;
}

void PrefixCache::release(std::span<const PageId> pages) {
  for (size_t i = pages.size(); i-- > 0;) {
    const PageId id = pages[i];
    Page& page = pages_[id];
    if (--page.users > 0) continue;
    if (page.tokens.empty()) {
      discard(id);
    } else {
      page.idle_entry = idle_.insert(idle_.end(), id);
    }
  }
}

std::optional<PageId> PrefixCache::evict() {
  if (idle_.empty()) return std::nullopt;
  const PageId page = idle_.front();
  idle_.pop_front();
  discard(page);
  return page;
}

void PrefixCache::use(PageId page) {
  if (pages_[page].users++ == 0) idle_.erase(pages_[page].idle_entry);
}

void PrefixCache::discard(PageId page) {
  std::erase(children_of(pages_[page].parent), page);
  recorded_tokens_ -= pages_[page].tokens.size();
  pages_[page].tokens.clear();
  ++pages_[page].stamp;
  free_.push_back(page);
}

}  // namespace lathe
