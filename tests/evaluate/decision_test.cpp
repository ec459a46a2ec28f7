#include "evaluate/gate/decision.h"

#include "support/support.h"

namespace lathe::gate {
namespace {

Policy policy_of(const std::string& json) {
  const test::TempFolder folder;
  return read_policy(folder.write("policy.json", json));
}

// A task of 100 items, of which the base gets half right.
struct Quiz {
  explicit Quiz(size_t right) {
    trial.tasks.push_back({"quiz", "quiz.jsonl", std::vector<Item>(100)});
    Both<std::vector<Attempt>>& attempts = evidence.tasks.emplace_back().attempts;
    for (size_t i = 0; i < 100; ++i) {
      attempts[kBase].push_back({{}, {}, i < 50});
      attempts[kCandidate].push_back({{}, {}, i < right});
    }
  }

  void add_text(double loss, bool same_vocabulary) {
    trial.corpus.emplace();
    evidence.text.emplace().same_vocabulary = same_vocabulary;
    evidence.text->scores.chunks = {{100, 400, loss, 200, 0, 100}};
  }

  std::string verdict(const std::string& json = "{}") const {
    const Policy policy = policy_of(json);
    return decide(summarize(trial, evidence, policy), policy).verdict();
  }

  Trial trial;
  Evidence evidence;
};

TEST(Policy, ListsItsRulesInTheOrderOfTheMetrics) {
  for (size_t i = 0; i < kRules.size(); ++i) EXPECT_EQ(kRules[i].metric, static_cast<Metric>(i));
}

TEST(Policy, RefusesWhatItDoesNotUnderstand) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"max_kl": 1})", R"("max_kl" is not a key of a policy)"},
      {R"({"tasks": {"a": {"max_kl_mean": 1}}})", R"("max_kl_mean" is not a key of a task)"},
      {R"({"max_accuracy_drop": 2})", "max_accuracy_drop must be null or a share"},
      {R"({"max_kl_mean": "0.1"})", "max_kl_mean must be null or a number"},
      {R"({"version": 2})", "this lathe reads policies of version 1"},
      {R"({"decide_on": true})", "decide_on must be"},
      {"[]", "a policy must be a JSON object"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT(test::error_of([&] { policy_of(entry.first); }),
                testing::HasSubstr("policy.json: " + entry.second));
  }
}

TEST(Decision, AllowsADropUpToTheLimit) {
  EXPECT_EQ(Quiz(48).verdict(), "ACCEPT: 1 of 1 limits passed");
  EXPECT_EQ(Quiz(47).verdict(), "REJECT: max_accuracy_drop (quiz) failed");
  EXPECT_EQ(Quiz(47).verdict(
                R"({"max_accuracy_drop": 0, "tasks": {"quiz": {"max_accuracy_drop": 0.03}}})"),
            "ACCEPT: 1 of 1 limits passed");
}

TEST(Decision, SparesOneItemOfASmallTaskByDefault) {
  const auto verdict = [](size_t items, size_t lost, const std::string& policy) {
    Quiz quiz(50);
    quiz.trial.tasks[0].items.resize(items);
    for (size_t i = 0; i < lost; ++i)
      quiz.evidence.tasks[0].attempts[kCandidate][i].correct = false;
    return quiz.verdict(policy).substr(0, 6);
  };
  EXPECT_EQ(verdict(30, 1, "{}"), "ACCEPT");
  EXPECT_EQ(verdict(30, 2, "{}"), "REJECT");
  EXPECT_EQ(verdict(19, 1, "{}"), "REJECT");
  EXPECT_EQ(verdict(30, 1, R"({"max_accuracy_drop": 0.02})"), "REJECT");
}

TEST(Decision, CanDemandAGainAndItsProof) {
  const std::string gain = R"("tasks": {"quiz": {"min_accuracy_gain": 0.1}}})";
  const std::string failed = "REJECT: min_accuracy_gain (quiz) failed";
  EXPECT_EQ(Quiz(59).verdict("{" + gain), failed);
  EXPECT_EQ(Quiz(60).verdict("{" + gain), "ACCEPT: 2 of 2 limits passed");
  EXPECT_EQ(Quiz(60).verdict(R"({"decide_on": "interval", )" + gain), failed);
  EXPECT_EQ(Quiz(70).verdict(R"({"decide_on": "interval", )" + gain),
            "ACCEPT: 2 of 2 limits passed");

  Quiz memorised(70);
  for (size_t i = 50; i < 70; ++i) memorised.trial.tasks[0].items[i].trained_on = true;
  EXPECT_EQ(memorised.verdict("{" + gain), failed);
}

TEST(Decision, NeverPassesWhatItCouldNotCheck) {
  for (const Rule& rule : kRules) {
    if (rule.source == Source::kTask) continue;
    EXPECT_EQ(Quiz(50).verdict(fmt::format(R"({{"{}": 1}})", rule.key)),
              fmt::format("REJECT: {} could not run", rule.key));
  }
  EXPECT_EQ(Quiz(50).verdict(R"({"tasks": {"other": {"min_accuracy": 0}}})"),
            "REJECT: min_accuracy (other) could not run");
  EXPECT_EQ(Quiz(50).verdict(R"({"max_accuracy_drop": null})"),
            "REJECT: no limit on text or tasks was checked");

  Quiz quiz(50);
  quiz.add_text(NAN, true);
  EXPECT_EQ(quiz.verdict(), "REJECT: max_perplexity_ratio failed");
  quiz.add_text(200, false);
  EXPECT_EQ(quiz.verdict(R"({"decide_on": "interval", "max_accuracy_drop": 1})"),
            "REJECT: max_bits_per_byte_ratio could not run");
  quiz.evidence.tasks[0].problem = "the checker died";
  EXPECT_EQ(quiz.verdict(), "REJECT: max_accuracy_drop (quiz) could not run");
}

TEST(Decision, UsesBitsPerByteWhereVocabulariesDiffer) {
  Quiz quiz(50);
  quiz.add_text(204.5, true);
  EXPECT_EQ(quiz.verdict(), "ACCEPT: 3 of 3 limits passed");
  quiz.add_text(204.5, false);
  EXPECT_EQ(quiz.verdict(), "REJECT: max_bits_per_byte_ratio failed");
  quiz.add_text(203, false);
  EXPECT_EQ(quiz.verdict(), "ACCEPT: 2 of 2 limits passed");
  EXPECT_EQ(quiz.verdict(R"({"max_kl_mean": 1})"), "REJECT: max_kl_mean could not run");
}

}  // namespace
}  // namespace lathe::gate
