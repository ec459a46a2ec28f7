#include "cluster/leader.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "cluster/agreement.h"
#include "cluster/ring.h"
#include "cluster/shares.h"
#include "cluster/wire.h"
#include "engine/plan/expansion.h"

namespace lathe::cluster {
namespace {

std::vector<Offer> gather_offers(Link& link, Offer own) {
  std::vector<Offer> offers{std::move(own)};
  for (size_t rank = 1; rank < link.ranks(); ++rank) {
    offers.push_back(read_offer(link.receive(rank)));
    const auto& terms = offers.front().terms;
    const auto differing = std::ranges::mismatch(terms, offers.back().terms).in1;
    if (differing != terms.end()) {
      fail("{} and {} differ in their {}; give every rank the same", link.name(rank), link.name(0),
           differing->first);
    }
  }
  return offers;
}

}  // namespace

Plan Leader::share_out(const Architecture& architecture, const EngineOptions& options,
                       size_t projector_bytes) {
  const std::vector<Offer> offers =
      gather_offers(link_, make_offer(architecture, options, digest_folder_));
  std::vector<RankMemory> memories;
  for (size_t rank = 0; rank < offers.size(); ++rank) {
    memories.push_back({roster_.memory(rank), offers[rank].weights_budget});
  }
  std::vector<Plan> shares = plan_shares(architecture, options, memories, projector_bytes);
  plan_expansion(shares.front(), architecture.manifest(), options);
  announce(shares.front(), options, link_.name(0));
  Plan plan = leading_plan(shares);
  later_layout_ = architecture.lay_out_cache(options.cache_types, {shares[1].layers.begin}).layout;
  for (size_t rank = 1; rank < shares.size(); ++rank) {
    const Plan& share = shares[rank];
    link_.send(rank, Writer()
                         .add(Assignment{share.layers, share.context_size, share.batch_size})
                         .add_list(plan.pages())
                         .take());
    if (offers[rank].isa == offers[0].isa) continue;
    foreign_kernels_ +=
        fmt::format("{} {} {} ", share.layers.begin, share.layers.end, offers[rank].isa);
    log::warning(
        "{} uses the {} kernels and rank 0 the {} kernels, so the output will differ slightly from "
        "a run on one machine",
        link_.name(rank), offers[rank].isa, offers[0].isa);
  }
  return plan;
}

std::unique_ptr<Stage> Leader::stage() { return open_ring(link_, later_layout_, foreign_kernels_); }

}  // namespace lathe::cluster
