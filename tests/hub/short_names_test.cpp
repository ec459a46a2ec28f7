#include "hub/short_names.h"

#include <random>
#include <set>

#include "support/support.h"

namespace lathe::hub {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

const std::vector<std::string> kInventory{"HuggingFaceTB/SmolLM2-135M-Instruct",
                                          "Qwen/Qwen3-0.6B",
                                          "Qwen/Qwen3-0.6B-GGUF:Q8_0",
                                          "Qwen/Qwen3-Embedding-0.6B",
                                          "org/two-GGUF:F16",
                                          "org/two-GGUF:Q4_K_M",
                                          "qwen2.5-coder",
                                          "tiny"};

TEST(ShortNames, TheClosestRuleDecides) {
  for (const char* name : {"smollm2", "SmolLM2-135M", "smollm2:135m", "smollm2:latest",
                           "hf.co/HuggingFaceTB/SmolLM2-135M-Instruct:latest"}) {
    EXPECT_THAT(names_meant(kInventory, name), ElementsAre(kInventory[0])) << name;
  }
  EXPECT_THAT(names_meant(kInventory, "qwen3-0.6b"), ElementsAre("Qwen/Qwen3-0.6B"));
  EXPECT_THAT(names_meant(kInventory, "qwen3-0.6b:q8_0"), ElementsAre("Qwen/Qwen3-0.6B-GGUF:Q8_0"));
  EXPECT_THAT(names_meant(kInventory, "tiny.gguf"), ElementsAre("tiny"));
}

TEST(ShortNames, GivesAllThatFitEquallyWell) {
  EXPECT_THAT(names_meant(kInventory, "two"), ElementsAre(kInventory[4], kInventory[5]));
  EXPECT_EQ(names_meant(kInventory, "qwen3").size(), 3);
}

TEST(ShortNames, AnotherSizeVersionOrOwnerIsAnotherModel) {
  for (const char* name : {"", ":", "/", "smol", "smollm2:360m", "qwen2", "other/Qwen3-0.6B",
                           "two:q8_0", "/tiny", "./tiny", "../tiny", "instruct"}) {
    EXPECT_THAT(names_meant(kInventory, name), IsEmpty()) << name;
  }
}

TEST(ShortNames, EveryNameMeansItselfAlone) {
  std::mt19937 random(26);
  for (int round = 0; round < 200; ++round) {
    std::set<std::string> distinct;
    while (distinct.size() < 8) {
      std::string name;
      for (size_t i = random() % 6; i-- > 0;) name += "aAb-/:."[random() % 7];
      distinct.insert(name);
    }
    const std::vector<std::string> names(distinct.begin(), distinct.end());
    for (const std::string& name : names) EXPECT_THAT(names_meant(names, name), ElementsAre(name));
  }
}

TEST(ShortNames, TakesTheAddressesOfTheHub) {
  EXPECT_EQ(without_site("hf.co/org/repo:Q8_0"), "org/repo:Q8_0");
  EXPECT_EQ(without_site("https://huggingface.co/org/repo/"), "org/repo");
  EXPECT_EQ(without_site("https://huggingface.co/org/repo/tree/main?x=1"), "org/repo");
  EXPECT_EQ(without_site("https://hf.co/org/repo/resolve/main/a/b%20c.gguf?download=true"),
            "org/repo:a/b c.gguf");
  EXPECT_EQ(without_site("https://huggingface.co/org/repo/tree/v2"), "org/repo/tree/v2");
  EXPECT_EQ(without_site("https://example.org/org/repo"), "https://example.org/org/repo");
}

}  // namespace
}  // namespace lathe::hub
