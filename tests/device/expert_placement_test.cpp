#ifdef __linux__

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "device/cpu/experts.h"
#include "formats/checkpoint.h"
#include "support/random_weights.h"
#include "support/support.h"
#include "support/tensor_file.h"

namespace lathe::test {
namespace {

// Made-up nodes that share this machine's CPUs. Only the second has memory, which is real, so its
// pages are the ones with a policy.
class ExpertPlacement : public testing::Test {
 protected:
  static constexpr size_t kExperts = 5;
  static constexpr size_t kWidth = 256;

  void SetUp() override {
    const std::vector<machine::Node> real = machine::nodes();
    if (real.empty() || !real[0].has_memory) GTEST_SKIP() << "the system shows no NUMA nodes";
    real_ = real[0];
    TensorFile file;
    file.metadata.set("general.architecture", std::string("test"));
    for (const char* name : {"gate", "up", "down"}) {
      file.add({name, BlockType::F32, {kExperts, kWidth, kWidth}},
               random_blocks(BlockType::F32, kExperts * kWidth * kWidth, random, 1.0F / 16));
    }
    file.add({"router", BlockType::F32, {kExperts, kWidth}},
             random_blocks(BlockType::F32, kExperts * kWidth, random));
    checkpoint_.emplace(file.write(folder_.path() / "experts.gguf"));
  }

  WeightStack stack(const char* name) const {
    WeightStack weights;
    for (size_t i = 0; i < kExperts; ++i)
      weights.matrices.push_back(checkpoint_->find(name)->slice(i * kWidth, kWidth));
    return weights;
  }

  // With that many threads on each node. Its binding ends with the thread that runs `body`.
  template <class Body>
  void on_nodes(const std::vector<size_t>& threads, const Body& body) const {
    std::vector<machine::Node> nodes;
    for (const size_t count : threads) {
      const int cpu = real_.cpus[nodes.size() % real_.cpus.size()];
      nodes.push_back({real_.id, std::vector(count, cpu), nodes.size() == 1});
    }
    std::thread([&] {
      Compute compute(kernels::select(""),
                      std::accumulate(threads.begin(), threads.end(), size_t{0}), nodes);
      body(compute);
    }).join();
  }

  std::vector<float> results(const std::vector<size_t>& threads, std::vector<float> inputs) const {
    std::vector<float> out(inputs.size());
    on_nodes(threads, [&](Compute& compute) {
      ExpertWeights weights;
      weights.router = {.experts = kExperts, .chosen = 2};
      weights.router_matrix = {checkpoint_->find("router")};
      weights.gate = stack("gate");
      weights.up = stack("up");
      weights.down = stack("down");
      CpuExperts experts(compute, weights, {});
      const HostRows rows{inputs.data(), inputs.size() / kWidth, kWidth};
      experts.matrices.add_to(compute, experts.router.route(compute, {rows}), rows,
                              {out.data(), rows.count, kWidth});
    });
    return out;
  }

  std::mt19937 random{1};

 private:
  machine::Node real_;
  TempFolder folder_;
  std::optional<Checkpoint> checkpoint_;
};

TEST_F(ExpertPlacement, ChangesNoBit) {
  for (const size_t rows : {1, 9}) {
    const std::vector<float> inputs = random_floats(rows * kWidth, random);
    const std::vector<float> plain = results({}, inputs);
    EXPECT_NE(plain, std::vector<float>(plain.size()));
    for (const std::vector<size_t>& threads : {std::vector<size_t>{1, 1}, {1, 3}, {2, 1, 2}}) {
      EXPECT_EQ(results(threads, inputs), plain);
    }
  }
}

TEST_F(ExpertPlacement, EachNodeHoldsItsShareOfEveryExpert) {
  const auto policy_at = [](const std::byte* address) {
    int mode = -1;
    syscall(SYS_get_mempolicy, &mode, nullptr, 0, address, MPOL_F_ADDR);
    return mode;
  };
  const std::byte on_stack{};
  if (policy_at(&on_stack) != MPOL_DEFAULT) GTEST_SKIP() << "needs leave to set memory policies";
  on_nodes({1, 2, 1}, [&](Compute& compute) {
    const Matrices matrices(compute, stack("gate"), {});
    const size_t quarter = matrices.strips() / 4;
    EXPECT_THAT(std::vector(matrices.node_bounds().begin(), matrices.node_bounds().end()),
                testing::ElementsAre(0, quarter, 3 * quarter, 4 * quarter));
    for (size_t expert = 0; expert < kExperts; ++expert) {
      for (size_t strip = 0; strip < matrices.strips(); ++strip) {
        const bool is_of_second = strip >= quarter && strip < 3 * quarter;
        EXPECT_EQ(policy_at(matrices.strip_data(expert, strip)),
                  is_of_second ? MPOL_PREFERRED : MPOL_DEFAULT)
            << expert << ", " << strip;
      }
    }
  });
}

// A thread takes from its own home first, and here neither gets further before the other has begun.
TEST_F(ExpertPlacement, EachThreadStartsOnItsOwnNodesStrips) {
  on_nodes({1, 1}, [&](Compute& compute) {
    const Matrices matrices(compute, stack("gate"), {});
    const std::vector<RowGroup> groups{{0, 0, 1}, {3, 1, 1}, {4, 2, 1}};
    std::array<std::vector<Tile>, 2> seen;
    std::atomic<int> begun = 0;
    for_group_tiles(compute, matrices, groups,
                    [&](size_t /*group*/, const Tile& tile, size_t thread) {
                      if (seen[thread].empty()) ++begun;
                      seen[thread].push_back(tile);
                      while (begun < 2) std::this_thread::yield();
                    });
    const size_t half = matrices.strips() / 2;
    size_t total = 0;
    for (size_t thread = 0; thread < 2; ++thread) {
      // Its first range is half of its home: more than its share of one expert.
      size_t done = 0;
      for (const Tile& tile : seen[thread]) {
        if (2 * done < groups.size() * half) {
          EXPECT_EQ(tile.first_strip / half, thread);
        }
        done += tile.strips;
      }
      total += done;
    }
    EXPECT_EQ(total, groups.size() * matrices.strips());
  });
}

}  // namespace
}  // namespace lathe::test

#endif
