#include "cluster/ranks.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <new>
#include <thread>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "cluster/follower.h"
#include "cluster/launch.h"
#include "cluster/leader.h"

namespace lathe::cluster {
namespace {

// For open requests to get their errors, and other ranks the news.
constexpr std::chrono::milliseconds kTimeToTell{500};

std::atomic<bool> was_told_to_stop = false;

[[noreturn]] void end_on_fault(size_t rank, const Link::Fault& fault) {
  if (rank == 0 || fault.is_isolating) log::error("{}", fault.message);
  std::this_thread::sleep_for(kTimeToTell);
  limit_launchers_wait();
  AtomicFile::remove_unfinished();
  std::_Exit(1);
}

// mpirun stops a job by signalling all ranks, and rank 0 then needs the others to save its cache.
// So they wait for it, unless the signal turns out to have been for them alone.
std::function<void(Link&)> linger_when_told_to_stop(const Link::Watch& watch) {
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int /*number*/) { was_told_to_stop = true; });
  }
  return [ticks_left = watch.patience / watch.tick](Link& link) mutable {
    if (!was_told_to_stop || --ticks_left > 0) return;
    link.fail(fmt::format("{} was told to stop", link.name(link.rank())));
  };
}

void lead_ranks(Link& link, const Roster& roster, EngineOptions& options, const Roles& roles) {
  Leader leader(link, roster, roles.digest_folder);
  options.ranks = &leader;
  roles.lead();
  options.ranks = nullptr;
}

void follow_to_the_end(Link& link, const Roster& roster, const EngineOptions& options,
                       const Roles& roles) {
  try {
    const std::filesystem::path model = roles.find_model();  // may change the options
    follow(link, roster, model, options, roles.digest_folder);
  } catch (const JobOver&) {
    return;
  } catch (const std::bad_alloc&) {
    link.fail(fmt::format(
        "{} is out of memory; lower --ctx-size or --batch-size, or give it fewer layers",
        link.name(link.rank())));
  } catch (const std::exception& error) {
    const std::string name = link.name(link.rank());
    const std::string problem = error.what();
    link.fail(problem.starts_with(name) ? problem : fmt::format("{}: {}", name, problem));
  }
}

}  // namespace

void play_role(Link& link, const Member& self, EngineOptions& options, const Roles& roles) {
  const Roster roster(link, self);
  if (options.threads == 0) {
    options.threads =
        std::max<size_t>(machine::usable_cores() / roster.cpu_sharers(link.rank()), 1);
  }
  if (link.rank() == 0) {
    lead_ranks(link, roster, options, roles);
  } else {
    follow_to_the_end(link, roster, options, roles);
  }
  link.close();
}

void run_on_ranks(EngineOptions& options, const Roles& roles) {
  const size_t ranks = launched_ranks();
  if (!options.layer_split.empty() && options.layer_split.size() != ranks) {
    fail<UsageError>(
        "--layer-split has {0} parts, but lathe runs on {1} rank{2}; start it with "
        "`mpirun -np {0}`, or give one part for each rank",
        options.layer_split.size(), ranks, ranks == 1 ? "" : "s");
  }
  if (ranks == 1) return roles.lead();

  std::signal(SIGPIPE, SIG_IGN);
  std::unique_ptr<Transport> transport = open_mpi();
  const size_t rank = transport->rank();
  Link::Watch watch{.patience = std::chrono::seconds(options.rank_timeout)};
  watch.on_fault = [rank](const Link::Fault& fault) { end_on_fault(rank, fault); };
  if (rank != 0) watch.on_tick = linger_when_told_to_stop(watch);
  Link link(std::move(transport), std::move(watch));
  play_role(link, this_member(options), options, roles);
}

}  // namespace lathe::cluster
