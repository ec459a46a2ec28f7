#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "cluster/link.h"
#include "engine/options.h"

namespace lathe::cluster {

// What a rank tells all others first.
struct Member {
  std::string version;
  std::string host;
  std::vector<int> cpus;
  size_t free_memory = 0;  // of its host
};

Member this_member(const EngineOptions& options);

// Who is in the job. Ranks divide the memory of a host that they share, and likewise its CPUs.
class Roster {
 public:
  // Waits for every rank. Throws if one runs another version.
  Roster(Link& link, const Member& self);

  size_t memory(size_t rank) const;
  // How many ranks run on the same CPUs as this one, itself included.
  size_t cpu_sharers(size_t rank) const;

 private:
  std::vector<Member> members_;
};

}  // namespace lathe::cluster
