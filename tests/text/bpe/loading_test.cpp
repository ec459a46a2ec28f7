#include <fmt/ranges.h>
#include <cmath>
#include <numeric>
#include <random>

#include "base/mapped_file.h"
#include "formats/checkpoint.h"
#include "formats/gguf_writer.h"
#include "support/support.h"
#include "text/bpe/specs.h"

namespace lathe::bpe {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Texts = std::vector<std::string>;

// A tiny byte-level tokenizer, with `changes` made to its `tokenizer.ggml.` keys.
Tokenizer gguf_tokenizer_with(const std::vector<Metadata::Entry>& changes) {
  Metadata keys;
  keys.set("general.architecture", std::string("llama"));
  keys.set("tokenizer.ggml.model", std::string("gpt2"));
  keys.set("tokenizer.ggml.pre", std::string("gpt-2"));
  keys.set("tokenizer.ggml.tokens", Texts{"<unk>", "<s>", "</s>", "a", "b", "ab"});
  keys.set("tokenizer.ggml.merges", Texts{"a b"});
  for (const Metadata::Entry& change : changes) {
    keys.set("tokenizer.ggml." + change.first, change.second);
  }
  std::string bytes;
  GgufWriter(keys, {}, [&](std::span<const std::byte> data) {
    bytes.append(reinterpret_cast<const char*>(data.data()), data.size());
  }).finish();
  const test::TempFolder folder;
  return Tokenizer(Checkpoint(folder.write("vocab.gguf", bytes)));
}

TEST(GgufTokenizer, RefusesInconsistentKeysByName) {
  const std::vector<std::pair<Metadata::Entry, std::string>> cases = {
      {{"model", std::string("rwkv")}, "tokenizer.ggml.model \"rwkv\" is not supported"},
      {{"pre", std::string("novel")}, "tokenizer.ggml.pre \"novel\" is not supported"},
      {{"tokens", Texts{"a", std::string(kMaxTokenBytes + 1, 'b')}}, "token 1 is longer than"},
      {{"tokens", std::vector<int32_t>{1}}, "tokenizer.ggml.tokens"},
      {{"token_type", std::vector<int32_t>{1, 1}}, "6 tokens have 2 types"},
      {{"token_type", std::vector<int32_t>(6, 257)}, "257 is not a token type"},
      {{"merges", Texts{"ab"}}, "the merge \"ab\" is not two tokens"},
      {{"merges", Texts{"b a"}}, "not in the vocabulary"},
      {{"bos_token_id", uint32_t{6}}, "tokenizer.ggml.bos_token_id is 6"},
      {{"eos_token_id", (uint64_t{1} << 32) + 2}, "tokenizer.ggml.eos_token_id is 4294967298"},
      {{"add_eos_token", true}, "tokenizer.ggml.eos_token_id is not"},
      {{"eos_token_ids", std::vector<int32_t>{6}}, "tokenizer.ggml.eos_token_ids is 6"},
      {{"eot_token_id", int32_t{-2}}, "tokenizer.ggml.eot_token_id is -2"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT(test::error_of([&] { gguf_tokenizer_with({bad.first}); }),
                AllOf(HasSubstr("vocab.gguf"), HasSubstr(bad.second)));
  }
}

TEST(GgufTokenizer, RefusesBadScores) {
  const auto error_with = [](const std::vector<float>& scores) {
    return test::error_of([&] {
      gguf_tokenizer_with({{"model", std::string("llama")}, {"scores", scores}});
    });
  };
  EXPECT_THAT(error_with({0, 0}), HasSubstr("6 tokens have 2 scores"));
  EXPECT_THAT(error_with({0, 0, 0, NAN, 0, 0}), HasSubstr("token 3 is not a number"));
}

TEST(GgufTokenizer, GlmLooksWholeWordsUpAndHasThreeEndings) {
  const Tokenizer glm =
      gguf_tokenizer_with({{"pre", std::string("glm4")},
                           {"tokens", Texts{"<end>", "<user>", "<result>", "a", "b", "ab", "aab"}},
                           {"bos_token_id", uint32_t{0}},
                           {"eos_token_id", uint32_t{0}},
                           {"eot_token_id", uint32_t{1}},
                           {"eom_token_id", uint32_t{2}}});
  EXPECT_THAT(glm.with_bos(parsed(glm, "aab")), ElementsAre(6));
  for (Token token = 0; token < 7; ++token) EXPECT_EQ(glm.ends_generation(token), token < 3);
}

TEST(GgufTokenizer, AddsBosByFamilyUnlessTheFileSays) {
  const Metadata::Entry bos = {"bos_token_id", uint32_t{1}};
  const Metadata::Entry llama3 = {"pre", std::string("llama-bpe")};
  EXPECT_THAT(gguf_tokenizer_with({bos}).with_bos({}), ElementsAre());
  EXPECT_THAT(gguf_tokenizer_with({bos, {"add_bos_token", true}}).with_bos({}), ElementsAre(1));
  EXPECT_THAT(gguf_tokenizer_with({bos, llama3}).with_bos({}), ElementsAre(1));
  EXPECT_THAT(gguf_tokenizer_with({bos, llama3, {"add_bos_token", false}}).with_bos({}),
              ElementsAre());
  const Tokenizer llama2 = gguf_tokenizer_with({{"model", std::string("llama")}});
  EXPECT_THAT(llama2.with_bos({}), ElementsAre(1));
  EXPECT_EQ(llama2.eos(), 2);
}

TEST(GgufTokenizer, WithoutPreLlama3IsKnownByItsVocabularyAndAStrangerIsRefused) {
  Texts tokens(128'001);
  tokens[0] = "a";
  tokens[1] = "b";
  tokens[2] = "ab";
  tokens[3] = "aab";
  tokens[1000] = "indow";
  tokens[30'000] = "Ġshrink";
  const auto load = [&] {
    return gguf_tokenizer_with({{"pre", std::string("default")}, {"tokens", tokens}});
  };
  // So far it might be GPT-4's, on which Llama 3's builds.
  EXPECT_THAT(test::error_of(load), HasSubstr("--override-kv tokenizer.ggml.pre=str:NAME"));
  tokens.back() = "<|begin_of_text|>";
  EXPECT_THAT(parsed(load(), "aab"), ElementsAre(3));
}

TEST(GgufTokenizer, AppendsEosOnlyIfTheFileSays) {
  const Metadata::Entry eos = {"eos_token_id", uint32_t{2}};
  EXPECT_TRUE(gguf_tokenizer_with({eos}).trailing_tokens().empty());
  const Tokenizer tokenizer = gguf_tokenizer_with({eos, {"add_eos_token", true}});
  EXPECT_EQ(fmt::format("{}", tokenizer.trailing_tokens()), "[2]");
  EXPECT_THAT(tokenizer.with_bos(parsed(tokenizer, "a")), ElementsAre(3));
}

TEST(GgufTokenizer, EndsAtTheSeparatorsOfFilesAndAtEveryListedEos) {
  const Texts tokens = {"<|fim_pad|>",
                        "<|repo_name|>",
                        "<|file_sep|>",
                        "<eos>",
                        "<end_of_utterance>",
                        "<listed>",
                        "<keyed>",
                        "</s>",
                        "<|fim_middle|>",
                        "a",
                        "b",
                        "ab"};
  const Tokenizer tokenizer =
      gguf_tokenizer_with({{"tokens", tokens},
                           {"token_type", std::vector<int32_t>{4, 4, 3, 3, 3, 3, 3, 4, 3, 1, 1, 1}},
                           {"eos_token_ids", std::vector<int32_t>{-1, 5}},
                           {"fim_sep_token_id", uint32_t{6}}});
  // Gemma's `</s>` is only a tag of HTML.
  for (Token token = 0; token < 12; ++token) EXPECT_EQ(tokenizer.ends_generation(token), token < 7);
}

TEST(GgufTokenizer, MakesADeclaredEosAMarkerUnlessItIsAWord) {
  const Tokenizer tokenizer =
      gguf_tokenizer_with({{"eos_token_id", uint32_t{2}}, {"eot_token_id", uint32_t{5}}});
  EXPECT_THAT(parsed(tokenizer, "a</s>"), ElementsAre(3, 2));
  EXPECT_TRUE(tokenizer.is_control(2));
  EXPECT_TRUE(tokenizer.ends_generation(5));
  EXPECT_THAT(tokenizer.encode("ab", Tokenizer::Specials::kAsText), ElementsAre(5));
}

// An oracle's folder without its tokenizer_config.json.
class FolderTokenizer : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"model.safetensors", "tokenizer.json"}) {
      folder.write(name, MappedFile(test::data_path("oracles/llama") / name).text());
    }
    folder.write("config.json", R"({"model_type": "llama", "bos_token_id": 3, "eos_token_id": 4})");
  }

  Tokenizer load() const { return Tokenizer(Checkpoint(folder.path())); }

  test::TempFolder folder;
};

TEST_F(FolderTokenizer, PrefersNamesToNumbersAndEndsOnEveryEos) {
  EXPECT_EQ(load().bos(), 3);
  EXPECT_EQ(load().eos(), 4);
  folder.write("generation_config.json", R"({"bos_token_id": null, "eos_token_id": [5, 6]})");
  EXPECT_EQ(load().eos(), 5);
  folder.write("special_tokens_map.json", R"({"bos_token": {"content": "<|im_start|>"}})");
  EXPECT_EQ(load().bos(), 1);
  EXPECT_THAT(load().with_bos({}), ElementsAre());
  folder.write("tokenizer_config.json", R"({"bos_token": "<|endoftext|>", "add_bos_token": true,
                                            "eos_token": "<|im_end|>"})");
  const Tokenizer tokenizer = load();
  EXPECT_THAT(tokenizer.with_bos({}), ElementsAre(0));
  EXPECT_EQ(tokenizer.eos(), 2);
  for (const Token token : {2, 4, 5, 6}) EXPECT_TRUE(tokenizer.ends_generation(token));
  EXPECT_FALSE(tokenizer.ends_generation(3));
}

TEST_F(FolderTokenizer, HasNoBosIfItsSettingsSaySo) {
  folder.write("tokenizer_config.json", R"({"bos_token": null})");
  EXPECT_EQ(load().bos(), std::nullopt);
}

TEST_F(FolderTokenizer, TakesTokensThatOnlyItsSettingsAdd) {
  folder.write("tokenizer_config.json",
               R"({"added_tokens_decoder": {"322": {"content": "<new>", "special": true}}})");
  EXPECT_THAT(parsed(load(), "<new>"), ElementsAre(322));
  EXPECT_EQ(load().piece(321), "");
}

TEST_F(FolderTokenizer, NamesTheFileAtFault) {
  std::vector<int> ids(300);
  std::iota(ids.begin(), ids.end(), 0);
  const std::vector<Texts> cases = {
      {"generation_config.json", R"({"eos_token_id": [2, 320]})", "eos_token_id is 320"},
      {"generation_config.json", R"({"eos_token_id": "2"})", "not an id"},
      {"tokenizer_config.json", R"({"eos_token": "<none>"})", "\"<none>\", which is not in"},
      {"tokenizer_config.json", R"({"add_bos_token": 1})", "not true or false"},
      {"tokenizer_config.json", R"({"added_tokens_decoder": {"x": {}}})", "not an id"},
      {"tokenizer_config.json", R"({"added_tokens_decoder": {"999": {}}})", "content"},
      {"tokenizer.json", R"({"added_tokens": [{"id": 1e300}], "model": {"vocab": {"a": 0}},
                             "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"}})",
       "not an id, but \"1e+300"},
      {"generation_config.json", fmt::format(R"({{"eos_token_id": [{}]}})", fmt::join(ids, ",")),
       "more than 256 ids"},
      {"tokenizer.json", "version https://git-lfs.github.com/spec/v1\n", "LFS pointer"},
      {"tokenizer.json", R"({"model": {"vocab": {"a": 0, )", "not valid JSON"},
      {"tokenizer.json", "[]", "not a tokenizer"},
      {"tokenizer.json", std::string(1000, '['), "more than 128 levels deep"},
      {"tokenizer.json", R"({"model": {"vocab": {"a": 4294967296}}})", "is 4294967296"},
      {"tokenizer.json", R"({"model": {"vocab": {"a": -1}}})", "not an id"},
      {"tokenizer.json", R"({"model": {"vocab": {"a": 0, "b": 0}}})", "to two tokens"},
      {"tokenizer.json", R"({"model": {"merges": [["a"]]}})", "not two tokens"},
  };
  for (const Texts& bad : cases) {
    SetUp();
    const std::filesystem::path file = folder.write(bad[0], bad[1]);
    EXPECT_THAT(test::error_of([&] { load(); }), AllOf(HasSubstr(bad[0]), HasSubstr(bad[2])));
    std::filesystem::remove(file);
  }
  EXPECT_THAT(test::error_of([&] { load(); }), HasSubstr("tokenizer.json is missing"));
}

TEST_F(FolderTokenizer, DamageLeadsToATokenizerOrToAnErrorThatNamesAFile) {
  const std::string original(MappedFile(folder.path() / "tokenizer.json").text());
  constexpr std::string_view kNoise = "019-\"[]{},: a";
  std::mt19937 random(3);
  for (int round = 0; round < 100; ++round) {
    std::string damaged = original;
    damaged[random() % damaged.size()] = kNoise[random() % kNoise.size()];
    folder.write("tokenizer.json", damaged);
    try {
      EXPECT_FALSE(parsed(load(), "the <|im_end|> is near").empty());
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr(".json: "));
    }
  }
}

TEST(SentencePieceMerges, AreNotSoughtInManyLongTokens) {
  Spec spec = sentencepiece_spec();
  for (int i = 0; i < 33; ++i) add_token(spec, fmt::format("{:8192}", i));
  spec.scores.resize(spec.tokens.size());
  EXPECT_THAT(test::error_of([&] { return Tokenizer(spec); }), HasSubstr("too many long tokens"));
}

}  // namespace
}  // namespace lathe::bpe
