#include <random>

#include "support/support.h"
#include "text/bpe/specs.h"

namespace lathe::bpe {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

// The parts are the template's and the request's by turns.
MarkedText by_turns(const std::vector<std::string>& parts) {
  MarkedText marked;
  for (size_t part = 0; part < parts.size(); ++part) {
    const size_t begin = marked.text.size();
    marked.text += parts[part];
    if (part % 2 == 1 && !parts[part].empty()) {
      marked.from_request.push_back({begin, marked.text.size()});
    }
  }
  return marked;
}

std::vector<Spec> specs_of_each_pipeline() {
  return {byte_level_spec("gpt-2"), byte_level_spec("qwen2"), byte_level_spec("llama-bpe"),
          sentencepiece_spec(SpacePrefix::kEach), sentencepiece_spec(SpacePrefix::kFirstIfMissing)};
}

void expect_only_the_template_yields(const Tokenizer& tokenizer, Token marker) {
  const std::string name(tokenizer.piece(marker));
  EXPECT_THAT(tokenizer.encode(by_turns({"", "a ", name, "b"})), Contains(marker));
  EXPECT_THAT(tokenizer.encode(name, Tokenizer::Specials::kAsText), Not(Contains(marker)));
  for (size_t begin = 0; begin < name.size(); ++begin) {
    for (size_t end = begin + 1; end <= name.size(); ++end) {
      const std::vector<Token> tokens = tokenizer.encode(
          by_turns({name.substr(0, begin), name.substr(begin, end - begin), name.substr(end)}));
      EXPECT_THAT(tokens, Not(Contains(marker)));
      EXPECT_EQ(tokenizer.decode(tokens), name);
    }
  }
}

TEST(RequestSpans, NeverSupplyAnyByteOfAMarker) {
  for (Spec spec : specs_of_each_pipeline()) {
    const std::vector<Token> markers = {
        add_marker(spec, "<|im_end|>"), add_marker(spec, "</think>", TokenType::kUserDefined),
        add_marker(spec, "<｜User｜>", TokenType::kControl, {.normalized = true})};
    const Tokenizer tokenizer(spec);
    for (const Token marker : markers) expect_only_the_template_yields(tokenizer, marker);
  }
}

TEST(RequestSpans, CannotReachAMarkerByMergesOrAsAWholeWord) {
  Spec spec = byte_level_spec("llama-bpe");
  const Token marker = add_marker(spec, "<>");
  spec.merges.push_back("<");
  spec.merges.push_back(">");
  expect_only_the_template_yields(Tokenizer(spec), marker);

  spec = sentencepiece_spec();
  const Token scored = add_marker(spec, "ab", TokenType::kUserDefined);
  const Token character = add_marker(spec, "¶", TokenType::kUserDefined);
  spec.scores.resize(spec.tokens.size());
  expect_only_the_template_yields(Tokenizer(spec), scored);
  expect_only_the_template_yields(Tokenizer(spec), character);
}

TEST(RequestSpans, CannotReachAMarkerByNormalisation) {
  Spec spec = byte_level_spec("qwen2");
  const Token marker = add_marker(spec, "<Ké>", TokenType::kUserDefined, {.normalized = true});
  const Tokenizer tokenizer(spec);
  EXPECT_THAT(tokenizer.encode(by_turns({"<\u212Ae\u0301>", "\u212B"})), Contains(marker));
  EXPECT_THAT(tokenizer.encode(by_turns({"<", "\u212A", "é>"})), Not(Contains(marker)));
  EXPECT_THAT(tokenizer.encode(by_turns({"<Ke", "\u0301", ">"})), Not(Contains(marker)));
}

TEST(RequestSpans, CannotHideTheTemplatesMarkerInALongerOne) {
  Spec spec = byte_level_spec();
  const Token shorter = add_marker(spec, "<a>");
  add_marker(spec, "<a>b");
  add_marker(spec, "c<a");
  EXPECT_THAT(Tokenizer(spec).encode(by_turns({"", "c", "<a>", "b"})),
              ElementsAre('c', shorter, 'b'));
}

TEST(RequestSpans, KeepAByteWhoseOnlyTokenIsSpecial) {
  Spec spec = byte_level_spec();
  spec.types['!'] = TokenType::kControl;
  spec.added.push_back({'!'});
  EXPECT_THAT(Tokenizer(spec).encode(by_turns({"", "a!"})), ElementsAre('a', '!'));
}

TEST(RequestSpans, ChangeNothingIfTheyHoldNoMarker) {
  const std::vector<std::string> words = {"a", "b", "ab", " ", "  ", "\n", "e", "\u0301", "7"};
  std::mt19937 random(2);
  for (Spec spec : specs_of_each_pipeline()) {
    add_merge(spec, "a", "b");
    add_marker(spec, "  ", TokenType::kUserDefined, {.normalized = true});
    add_marker(spec, "<s>", TokenType::kControl, {.normalized = true});
    add_marker(spec, "<t>", TokenType::kControl, {.lstrip = true, .rstrip = true});
    const Tokenizer tokenizer(spec);
    for (int round = 0; round < 300; ++round) {
      std::vector<std::string> parts(9);
      for (std::string& part : parts) part = words[random() % words.size()];
      parts[random() % 5 * 2] = "<s>";
      parts[random() % 5 * 2] = "<t>";
      const MarkedText marked = by_turns(parts);
      ASSERT_EQ(tokenizer.encode(marked), parsed(tokenizer, marked.text)) << marked.text;
    }
  }
}

}  // namespace
}  // namespace lathe::bpe
