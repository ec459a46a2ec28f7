#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "cluster/ranks.h"
#include "support/support.h"

namespace lathe::test {

// Carries messages between threads, in place of MPI.
class LocalNetwork {
 public:
  explicit LocalNetwork(size_t ranks) : inboxes_(ranks), data_bytes_(ranks) {}

  std::unique_ptr<cluster::Transport> endpoint(size_t rank) {
    return std::make_unique<Endpoint>(*this, rank);
  }
  // From now on, what the two send each other is lost.
  void cut(size_t a, size_t b) {
    const std::lock_guard lock(mutex_);
    cuts_.insert({{a, b}, {b, a}});
  }
  size_t data_bytes_from(size_t rank) {
    const std::lock_guard lock(mutex_);
    return data_bytes_[rank];
  }

 private:
  class Endpoint : public cluster::Transport {
   public:
    Endpoint(LocalNetwork& network, size_t rank) : network_(network), rank_(rank) {}

    size_t rank() const override { return rank_; }
    size_t ranks() const override { return network_.inboxes_.size(); }
    void send(cluster::Message message) override {
      const std::lock_guard lock(network_.mutex_);
      const size_t to = std::exchange(message.peer, rank_);
      network_.data_bytes_[rank_] += message.bytes.size();
      if (!network_.cuts_.contains({rank_, to}))
        network_.inboxes_[to].push_back(std::move(message));
    }
    std::optional<cluster::Message> receive() override {
      const std::lock_guard lock(network_.mutex_);
      std::deque<cluster::Message>& inbox = network_.inboxes_[rank_];
      if (inbox.empty()) return std::nullopt;
      cluster::Message message = std::move(inbox.front());
      inbox.pop_front();
      return message;
    }
    bool is_moving() const override { return false; }
    void close() override {}

   private:
    LocalNetwork& network_;
    size_t rank_;
  };

  std::mutex mutex_;
  std::vector<std::deque<cluster::Message>> inboxes_;
  std::vector<size_t> data_bytes_;
  std::set<std::pair<size_t, size_t>> cuts_;
};

// A job whose ranks are threads, on the hosts "h0", "h1" and so on.
struct LocalJob {
  struct Rank {
    cluster::Member member;
    std::filesystem::path model;
    EngineOptions options;
    std::string error = {};
  };

  LocalJob(size_t count, const std::filesystem::path& model, const EngineOptions& options)
      : network(count) {
    for (size_t rank = 0; rank < count; ++rank) {
      ranks.push_back({cluster::this_member(options), model, options});
      ranks.back().member.host = fmt::format("h{}", rank);
      ranks.back().member.free_memory = size_t{1} << 30;
    }
  }

  // Returns rank 0's error, or nothing.
  std::string run(const std::function<void(const EngineOptions&)>& lead) {
    std::vector<std::thread> others;
    for (size_t rank = 1; rank < ranks.size(); ++rank) {
      others.emplace_back([this, rank] { play(rank, {}); });
    }
    play(0, [&] { lead(ranks[0].options); });
    for (std::thread& other : others) other.join();
    return ranks[0].error;
  }

  LocalNetwork network;
  std::vector<Rank> ranks;
  cluster::Link::Watch watch{.patience = std::chrono::minutes(1)};

 private:
  void play(size_t number, const std::function<void()>& lead) {
    Rank& rank = ranks[number];
    cluster::Link link(network.endpoint(number), watch);
    try {
      cluster::play_role(link, rank.member, rank.options, {lead, [&] { return rank.model; }});
    } catch (const Error& error) {
      rank.error = error.what();
      link.fail(rank.error);  // as mpirun would end the others
    }
  }
};

}  // namespace lathe::test
