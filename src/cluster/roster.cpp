#include "cluster/roster.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/machine.h"
#include "cluster/launch.h"
#include "cluster/wire.h"

namespace lathe::cluster {

Member this_member(const EngineOptions& options) {
  return {fmt::format("lathe {} (wire {})", LATHE_VERSION, kWireVersion), host_name(),
          machine::allowed_cpus(),
          options.available_memory ? options.available_memory() : machine::available_memory()};
}

// Every version must be able to read `version` and `host`.
Roster::Roster(Link& link, const Member& self) {
  link.set_host(link.rank(), self.host);
  const std::string own = dump_json({{"version", self.version},
                                     {"host", self.host},
                                     {"cpus", self.cpus},
                                     {"free_memory", self.free_memory}});
  for (size_t rank = 0; rank < link.ranks(); ++rank) {
    if (rank != link.rank()) link.send(rank, own);
  }
  for (size_t rank = 0; rank < link.ranks(); ++rank) {
    const Json said = parse_json(rank == link.rank() ? own : link.receive(rank), link.name(rank));
    Member member{said.at("version"), said.at("host"), {}};
    link.set_host(rank, member.host);
    if (member.version != self.version) {
      link.fail(fmt::format("{} runs {}, but {} runs {}; install the same version everywhere",
                            link.name(rank), member.version, link.name(link.rank()), self.version));
      link.check();
    }
    said.at("cpus").get_to(member.cpus);
    member.free_memory = said.at("free_memory");
    members_.push_back(std::move(member));
  }
}

size_t Roster::memory(size_t rank) const {
  const auto is_neighbour = [&](const Member& other) { return other.host == members_[rank].host; };
  return members_[rank].free_memory / std::count_if(members_.begin(), members_.end(), is_neighbour);
}

size_t Roster::cpu_sharers(size_t rank) const {
  return std::count_if(members_.begin(), members_.end(), [&](const Member& other) {
    return other.host == members_[rank].host && other.cpus == members_[rank].cpus;
  });
}

}  // namespace lathe::cluster
