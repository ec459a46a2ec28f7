#include "engine/scheduler.h"

#include <list>
#include <numeric>
#include <random>

#include "support/support.h"

namespace lathe::test {
namespace {

// A model whose cache holds a hash of each prefix. It fails the test if a row finds anything else
// in its pages, and answers with a token that depends on all that came before.
class HashingModel {
 public:
  explicit HashingModel(const Scheduler::Limits& limits)
      : scheduler(limits), limits_(limits), pages_(limits.pages) {}

  Scheduler::Step step() {
    Scheduler::Step step = scheduler.plan();
    EXPECT_LE(step.pass.rows.size(), limits_.rows);
    for (const PageCopy& copy : step.pass.copies) pages_.at(copy.to) = pages_.at(copy.from);
    std::vector<std::pair<Sequence*, Token>> sampled;
    for (const Row& row : step.pass.rows) {
      Sequence& sequence = *step.sequences[row.sequence];
      const uint64_t hash = compute(row, step.pass.page_tables[row.sequence], sequence);
      if (row.position + 1 < sequence.tokens.size()) continue;
      EXPECT_EQ(row.readout, Readout::kLogits);
      sampled.emplace_back(&sequence, hash >> 62);
    }
    scheduler.commit(step);
    for (const auto& [sequence, token] : sampled) sequence->tokens.push_back(token);
    return step;
  }

  Sequence& add(std::vector<Token> prompt) {
    Sequence& sequence = sequences.emplace_back();
    sequence.first_readout = prompt.size() - 1;
    sequence.tokens = std::move(prompt);
    scheduler.add(sequence);
    return sequence;
  }

  // Returns how much of the prompt was cached.
  size_t read(const std::vector<Token>& prompt) {
    Sequence& sequence = add(prompt);
    while (sequence.tokens.size() == prompt.size()) step();
    scheduler.remove(sequence);
    return sequence.cached;
  }

  Scheduler scheduler;
  std::list<Sequence> sequences;

 private:
  uint64_t compute(const Row& row, const std::vector<PageId>& table, const Sequence& sequence) {
    uint64_t hash = 0;
    for (size_t position = 0; position <= row.position; ++position) {
      hash = (hash + sequence.tokens[position] + 1) * 0x9E3779B97F4A7C15;
      uint64_t& slot = pages_.at(table.at(position / kPagePositions))[position % kPagePositions];
      if (position == row.position) slot = hash;
      if (slot != hash) fail("position {} holds another prefix", position);
    }
    return hash;
  }

  Scheduler::Limits limits_;
  std::vector<std::array<uint64_t, kPagePositions>> pages_;
};

std::vector<Token> counting(size_t count, Token first = 0) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

TEST(Scheduler, ReusesAPrefixToTheToken) {
  HashingModel model({.pages = 20, .rows = 512, .readouts = 8, .sequences = 2});
  std::vector<Token> prompt = counting(150);
  EXPECT_EQ(model.read(prompt), 0);
  EXPECT_EQ(model.read(prompt), 149);
  EXPECT_EQ(model.read(counting(200)), 150);
  prompt[70] = 999;
  EXPECT_EQ(model.read(prompt), 70);
  EXPECT_EQ(model.read(counting(201)), 200);
}

TEST(Scheduler, EvictsTheEndOfTheStalestPrefixFirst) {
  HashingModel model({.pages = 5, .rows = 512, .readouts = 8, .sequences = 1});
  model.read(counting(128, 1000));
  model.read(counting(128, 2000));
  model.read(counting(128, 3000));
  EXPECT_EQ(model.read(counting(129, 2000)), 128);
  EXPECT_EQ(model.read(counting(128, 3000)), 127);
  EXPECT_EQ(model.read(counting(128, 1000)), 0);
}

TEST(Scheduler, AReplyKeepsMovingDuringAnothersLongPrompt) {
  HashingModel model({.pages = 20, .rows = 16, .readouts = 8, .sequences = 2});
  const Sequence& replying = model.add(counting(3));
  const Sequence& reading = model.add(counting(500, 1000));
  for (size_t steps = 1; steps <= 10; ++steps) {
    EXPECT_EQ(model.step().pass.rows.size(), 16);
    EXPECT_EQ(replying.tokens.size(), 3 + steps);
  }
  EXPECT_EQ(reading.computed, 13 + 9 * 15);
}

TEST(Scheduler, KeepsTheWorkOfACancelledPrompt) {
  HashingModel model({.pages = 20, .rows = 100, .readouts = 8, .sequences = 2});
  Sequence& cancelled = model.add(counting(500));
  model.step();
  model.scheduler.remove(cancelled);
  EXPECT_EQ(model.read(counting(500)), 100);
}

TEST(Scheduler, LimitsReadoutsAndRecomputesWhatIsToBeScored) {
  HashingModel model({.pages = 20, .rows = 100, .readouts = 8, .sequences = 2});
  model.read(counting(50));
  model.add(counting(50)).first_readout = 0;
  const Pass pass = model.step().pass;
  ASSERT_EQ(pass.rows.size(), 8);
  EXPECT_EQ(pass.rows[0].position, 0);
}

TEST(Scheduler, NeverMixesUpPagesOrStallsUnderPressure) {
  constexpr size_t kLongest = 250;
  for (uint32_t seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    HashingModel model(
        {.pages = 4 + seed % 4, .rows = 1 + seed * 7, .readouts = 4, .sequences = 4});
    for (int round = 0; round < 1500; ++round) {
      if (model.sequences.size() < 6) {
        std::vector<Token> prompt(1 + random() % 200, 1);
        prompt[random() % prompt.size()] = random() % 3;
        model.add(prompt).reuse_prefix = random() % 8 != 0;
      }
      ASSERT_FALSE(model.step().pass.rows.empty());
      model.sequences.remove_if([&](Sequence& sequence) {
        const bool ends = sequence.tokens.size() == kLongest || random() % 100 == 0;
        if (ends) model.scheduler.remove(sequence);
        return ends;
      });
    }
  }
}

}  // namespace
}  // namespace lathe::test
