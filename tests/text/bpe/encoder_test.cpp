#include <random>

#include "support/support.h"
#include "text/bpe/specs.h"
#include "text/excerpt.h"

namespace lathe::bpe {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(BpeMerges, ApplyByRankAndThenFromTheLeft) {
  Spec spec = byte_level_spec();
  const Token bc = add_merge(spec, "b", "c");
  add_merge(spec, "a", "b");
  const Token aa = add_merge(spec, "a", "a");
  const Tokenizer tokenizer(spec);
  EXPECT_THAT(parsed(tokenizer, "abc"), ElementsAre('a', bc));
  EXPECT_THAT(parsed(tokenizer, "aaa"), ElementsAre(aa, 'a'));
}

TEST(BpeMerges, FollowScoresWhenNoneAreListed) {
  Spec spec = sentencepiece_spec(SpacePrefix::kNever);
  add_token(spec, "ab");
  add_token(spec, "bc");
  spec.scores.assign(spec.tokens.size(), -2);
  spec.scores.back() = -1;
  const Tokenizer tokenizer(spec);
  EXPECT_THAT(pieces_of(tokenizer, parsed(tokenizer, "abc")), ElementsAre("a", "bc"));
}

TEST(BpeMerges, FollowIdsWhenAllScoresAreEqual) {
  Spec spec = sentencepiece_spec(SpacePrefix::kNever);
  add_token(spec, "bc");
  add_token(spec, "ab");
  spec.scores.assign(spec.tokens.size(), -1000);
  const Tokenizer tokenizer(spec);
  EXPECT_THAT(pieces_of(tokenizer, parsed(tokenizer, "abc")), ElementsAre("a", "bc"));
}

TEST(BpeMerges, AreSkippedByLlama3ForAWordThatIsAToken) {
  for (const bool whole : {true, false}) {
    Spec spec = byte_level_spec(whole ? "llama-bpe" : "smaug-bpe");
    add_token(spec, "ĠViá»ĩt");
    EXPECT_EQ(parsed(Tokenizer(spec), " Việt").size(), whole ? 1 : 7);
  }
}

TEST(BpeAlphabet, FusesUnknownCharactersThatHaveNoFallback) {
  Spec spec = sentencepiece_spec(SpacePrefix::kNever);
  spec.byte_fallback = false;
  spec.fuse_unknown = true;
  spec.unknown = add_token(spec, "<unk>", TokenType::kUnknown);
  const Tokenizer tokenizer(spec);
  EXPECT_THAT(pieces_of(tokenizer, parsed(tokenizer, "axyb")), ElementsAre("a", "<unk>", "b"));
}

TEST(BpeAlphabet, AnyBytesSurviveARoundTrip) {
  std::vector<Spec> specs = {sentencepiece_spec()};
  for (const NamedPreTokenizer& named : known_pre_tokenizers()) {
    specs.push_back(byte_level_spec(named.name));
  }
  // These make whole, cut, overlong and surrogate sequences, and nothing that NFC would change.
  const std::string_view bytes("ab 1\n\0\x80\xA0\xB8\xC0\xE4\xED\xF0\xF4\xFF", 15);
  std::mt19937 random(1);
  for (const Spec& spec : specs) {
    const Tokenizer tokenizer(spec);
    for (int round = 0; round < 200; ++round) {
      std::string text(random() % 24, ' ');
      for (char& byte : text) byte = bytes[random() % bytes.size()];
      ASSERT_EQ(tokenizer.decode(parsed(tokenizer, text)), text);
    }
  }
}

TEST(BpeNormalizer, ComposesAroundBytesThatAreNotUtf8) {
  const Tokenizer tokenizer(byte_level_spec("qwen2"));
  EXPECT_EQ(tokenizer.decode(parsed(tokenizer,
                                    "e\u0301\xFF\u0301\xE4"
                                    "a\u0301\u0323")),
            "\u00E9\xFF\u0301\xE4\u1EA1\u0301");
  EXPECT_EQ(tokenizer.decode(parsed(tokenizer, "\u1100\u1161\u11A7")), "\uAC00\u11A7");
}

TEST(BpeSplitter, RefusesWhatPcre2WouldReadDifferently) {
  for (const char* pattern : {R"(\h+)", "[a-z&&[^b]]", "[a[b]]", "(a"}) {
    Spec spec = byte_level_spec();
    spec.pre.patterns = {pattern};
    EXPECT_THAT(test::error_of([&] { return Tokenizer(spec); }),
                HasSubstr("test.gguf: the pre-tokenizer's pattern " + excerpt(pattern)));
  }
}

TEST(BpeSplitter, GivesUpOnAPatternThatBacktracksWithoutEnd) {
  Spec spec = byte_level_spec();
  spec.pre.patterns = {"(a+)+[bc]"};
  EXPECT_THAT(test::error_of([&] { parsed(Tokenizer(spec), std::string(100, 'a')); }),
              HasSubstr("match limit"));
}

TEST(BpeSpecials, BosIsAddedOnlyIfAskedForAndMissing) {
  Spec spec = byte_level_spec();
  const Token bos = add_marker(spec, "<s>");
  spec.bos = bos;
  EXPECT_THAT(Tokenizer(spec).with_bos({'a'}), ElementsAre('a'));
  EXPECT_THAT(Tokenizer(spec).with_bos({bos, 'a'}), ElementsAre(bos, 'a'));
  spec.add_bos = true;
  const Tokenizer tokenizer(spec);
  EXPECT_THAT(tokenizer.with_bos({}), ElementsAre(bos));
  EXPECT_THAT(tokenizer.with_bos(parsed(tokenizer, "a")), ElementsAre(bos, 'a'));
  EXPECT_THAT(tokenizer.with_bos(parsed(tokenizer, "<s>a")), ElementsAre(bos, 'a'));
}

TEST(BpeSpecials, EndOfTurnMarkersEndGenerationUnlessTheyAreText) {
  Spec spec = byte_level_spec();
  spec.eos = {add_marker(spec, "</s>"), add_marker(spec, "<stop>")};
  const Token end_of_turn = add_marker(spec, "<|eot_id|>");
  const Token start = add_marker(spec, "<|im_start|>");
  const Token think = add_marker(spec, "</think>", TokenType::kUserDefined);
  const Token text = add_token(spec, "<|end|>");
  const Tokenizer tokenizer(spec);
  EXPECT_EQ(tokenizer.eos(), spec.eos[0]);
  for (const Token token : {spec.eos[0], spec.eos[1], end_of_turn}) {
    EXPECT_TRUE(tokenizer.ends_generation(token));
  }
  for (const Token token : {start, think, text}) EXPECT_FALSE(tokenizer.ends_generation(token));
  EXPECT_TRUE(tokenizer.is_control(start));
  EXPECT_FALSE(tokenizer.is_control(think));
}

TEST(BpeSpecials, PaddingAndIdsOutOfRangeHaveNoText) {
  Spec spec = byte_level_spec();
  const Token padding = add_token(spec, "[PAD256]", TokenType::kUnused);
  const Tokenizer tokenizer(spec);
  for (const Token token : {-1, padding, padding + 1}) {
    EXPECT_EQ(tokenizer.piece(token), "");
    EXPECT_FALSE(tokenizer.is_control(token));
    EXPECT_FALSE(tokenizer.ends_generation(token));
  }
}

}  // namespace
}  // namespace lathe::bpe
