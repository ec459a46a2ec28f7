#include "engine/run/chain.h"

#include <gmock/gmock.h>

#include <future>

#include "support/support.h"

namespace lathe::test {
namespace {

constexpr std::chrono::minutes kChainPatience{1};

// It holds one slice, and adds its number to each pass's activations.
class MarkingStage final : public Stage {
 public:
  explicit MarkingStage(uint32_t number) : number_(number) { layout_.add(StreamShape{1}); }

  const CacheLayout& layout() const override { return layout_; }
  void start(const Pass& pass, const Activations& earlier) override {
    on_pass(pass);
    result_ = {earlier};
    result_.activations.rows.push_back(number_);
  }
  std::optional<StageResult> take_result(std::chrono::milliseconds /*timeout*/) override {
    return result_;
  }
  void copy_pages(std::span<const PageCopy> /*copies*/) override {}
  void release_page(GroupPage /*page*/) override {}
  void write_slice(const PageSlice& /*slice*/, std::span<const std::byte> bytes) override {
    held_.assign(bytes.begin(), bytes.end());
  }
  void request_slice(const PageSlice& /*slice*/) override {}
  std::optional<std::vector<std::byte>> take_slice(bool /*waits*/) override { return held_; }
  double room(double wanted) override { return wanted; }
  void abandon() override {}

  std::function<void(const Pass&)> on_pass = [](const Pass& /*pass*/) {};

 private:
  uint32_t number_;
  CacheLayout layout_;
  StageResult result_;
  std::vector<std::byte> held_;
};

class Chains : public testing::Test {
 protected:
  Chains() {
    std::vector<std::unique_ptr<Stage>> owned;
    for (uint32_t number = 0; number < 3; ++number)
      stages.push_back(
          static_cast<MarkingStage*>(owned.emplace_back(new MarkingStage(number)).get()));
    chain = chain_stages(std::move(owned), CacheLayout());
  }
  void start(uint32_t position) {
    chain->start({{}, {}, {{0, position}}, {}}, {{position}, {}, {}, {}});
  }

  std::vector<MarkingStage*> stages;
  std::unique_ptr<Stage> chain;
};

TEST_F(Chains, WorkOnSeveralPassesAtOnceAndKeepTheirOrder) {
  std::promise<void> second_began;
  std::future<void> began = second_began.get_future();
  stages[0]->on_pass = [&](const Pass& pass) {
    if (pass.rows[0].position == 11) second_began.set_value();
  };
  stages[2]->on_pass = [&](const Pass& /*pass*/) {
    EXPECT_EQ(began.wait_for(kChainPatience), std::future_status::ready);
  };
  start(10);
  start(11);
  for (const uint32_t position : {10, 11})
    EXPECT_THAT(chain->take_result(kChainPatience)->activations.rows,
                testing::ElementsAre(position, 0, 1, 2));
}

TEST_F(Chains, GiveEachStageItsPartOfASlice) {
  std::vector<std::byte> bytes(3 * kPagePositions);
  for (size_t round = 0; round < 100; ++round) {
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i + round);
    chain->write_slice({}, bytes);
  }
  chain->request_slice({});
  EXPECT_EQ(chain->take_slice(/*waits=*/true), bytes);
}

TEST_F(Chains, GiveNothingAfterAFailureUntilTheyAreAbandoned) {
  stages[1]->on_pass = [](const Pass& pass) {
    if (pass.rows[0].position == 10) fail("no room");
  };
  start(10);
  start(11);
  chain->request_slice({});
  EXPECT_EQ(error_of([&] { chain->take_result(kChainPatience); }), "no room");
  EXPECT_EQ(error_of([&] { chain->take_slice(/*waits=*/true); }), "no room");
  EXPECT_EQ(error_of([&] { chain->check(); }), "no room");
  chain->abandon();
  start(12);
  EXPECT_EQ(chain->take_result(kChainPatience)->activations.rows[0], 12);
}

}  // namespace
}  // namespace lathe::test
