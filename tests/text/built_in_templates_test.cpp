#include <nlohmann/json.hpp>

#include "formats/checkpoint.h"
#include "formats/gguf_writer.h"
#include "support/support.h"
#include "text/bpe/specs.h"
#include "text/chat_template.h"

namespace lathe::test {
namespace {

using bpe::TokenType;

// A GGUF with a vocabulary of bytes and markers.
class BuiltInTemplates : public testing::Test {
 protected:
  void use(bpe::Spec spec, const std::vector<const char*>& markers,
           TokenType type = TokenType::kControl) {
    spec.bos = bpe::add_marker(spec, "<s>");
    spec.eos = {bpe::add_marker(spec, "</s>")};
    for (const char* marker : markers) bpe::add_marker(spec, marker, type);
    spec.scores.resize(spec.tokens.size());
    keys = Metadata();
    keys.set("general.architecture", std::string("llama"));
    bpe::write_gguf_spec(spec, spec.tokens.size(), keys);
  }

  Checkpoint file() {
    std::string bytes;
    GgufWriter(keys, {}, [&](std::span<const std::byte> part) {
      bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
    }).finish();
    return Checkpoint(folder.write(fmt::format("{}.gguf", ++files), bytes));
  }

  // As the model sees it, with any spaces that the tokenizer adds.
  std::string prompt(size_t first_message = 0) {
    const Checkpoint checkpoint = file();
    const Tokenizer tokenizer(checkpoint);
    const auto chat = ChatTemplate::load(checkpoint, tokenizer);
    if (!chat) return "(none)";
    Json messages = parse_json(R"([{"role": "system", "content": "S"},
        {"role": "user", "content": "Q"}, {"role": "assistant", "content": "A "},
        {"role": "user", "content": "R"}])",
                               "the test");
    messages.erase(messages.begin(), messages.begin() + first_message);
    return tokenizer.decode(
        tokenizer.encode(chat->render(messages, {}, ChatTemplate::Ending::kNewReply)));
  }

  std::string prompt_named(const char* name) {
    keys.set("tokenizer.chat_template", std::string(name));
    return prompt();
  }

  const std::vector<const char*> mistral_markers = {"[INST]", "[/INST]", "[SYSTEM_PROMPT]",
                                                    "[/SYSTEM_PROMPT]"};

  TempFolder folder;
  Metadata keys;
  int files = 0;
};

TEST_F(BuiltInTemplates, MistralsShowToolsFromVersionThreeOn) {
  use(bpe::byte_level_spec("tekken"), mistral_markers);
  const Json messages = parse_json(R"([{"role": "user", "content": "Q"}, {"role": "assistant",
      "tool_calls": [{"id": "i", "function": {"name": "f", "arguments": {"a": 1}}}]},
      {"role": "tool", "tool_call_id": "i", "content": "R"}])",
                                   "the test");
  const auto with_tools = [&](const char* name) {
    keys.set("tokenizer.chat_template", std::string(name));
    const Checkpoint checkpoint = file();
    return ChatTemplate::load(checkpoint, Tokenizer(checkpoint))
        .value()
        .render(messages, {{"tools", Json::array({"T"})}}, ChatTemplate::Ending::kNewReply)
        .text;
  };
  const std::string start =
      R"(<s>[AVAILABLE_TOOLS]["T"][/AVAILABLE_TOOLS][INST]Q[/INST])"
      R"([TOOL_CALLS][{"name": "f", "arguments": {"a": 1}, "id": "i"}]</s>[TOOL_RESULTS])";
  EXPECT_EQ(with_tools("mistral-v3-tekken"),
            start + R"({"content": "R", "call_id": "i"}[/TOOL_RESULTS])");
  EXPECT_EQ(with_tools("mistral-v7-tekken"), start + "i[TOOL_CONTENT]R[/TOOL_RESULTS]");
}

// The prompts are laid out as by Mistral's own package, mistral-common.
TEST_F(BuiltInTemplates, MistralsNamesStandForTheirFormats) {
  for (const auto prefix : {bpe::SpacePrefix::kEach, bpe::SpacePrefix::kNever}) {
    use(bpe::sentencepiece_spec(prefix), {});
    EXPECT_EQ(prompt_named("mistral-v1"), "<s> [INST] S\n\nQ [/INST] A </s> [INST] R [/INST]");
    use(bpe::sentencepiece_spec(prefix), mistral_markers);
    EXPECT_EQ(prompt_named("mistral-v3"), "<s>[INST] Q[/INST] A</s>[INST] S\n\nR[/INST]");
    EXPECT_EQ(prompt_named("mistral-v7"),
              "<s>[SYSTEM_PROMPT] S[/SYSTEM_PROMPT][INST] Q[/INST] A</s>[INST] R[/INST]");
  }
  use(bpe::byte_level_spec("tekken"), mistral_markers);
  EXPECT_EQ(prompt_named("mistral-v3-tekken"), "<s>[INST]Q[/INST]A</s>[INST]S\n\nR[/INST]");
  EXPECT_EQ(prompt_named("mistral-v7-tekken"),
            "<s>[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]Q[/INST]A</s>[INST]R[/INST]");
  EXPECT_THAT(error_of([&] { prompt_named("mistral-v99"); }), testing::HasSubstr("never uses"));
}

TEST_F(BuiltInTemplates, MistralSmallNeedsNoneOfItsOwn) {
  use(bpe::byte_level_spec("tekken"), {"[INST]", "[/INST]"});
  EXPECT_EQ(prompt(), "(none)");
  use(bpe::byte_level_spec("tekken"), mistral_markers);
  EXPECT_THAT(prompt(), testing::StartsWith("<s>[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]Q"));
  keys.set("general.name", std::string("Mistral Small 3.1 24B Base 2503"));
  EXPECT_EQ(prompt(), "(none)");
}

TEST_F(BuiltInTemplates, OllamasGemmaGetsItsTemplateAndItsMarkers) {
  for (const TokenType type : {TokenType::kNormal, TokenType::kUserDefined}) {
    use(bpe::sentencepiece_spec(bpe::SpacePrefix::kNever),
        {"<start_of_turn>", "<end_of_turn>", "<image_soft_token>"}, type);
    Metadata standard;
    for (const auto& [key, value] : keys.entries()) {
      if (!key.starts_with("lathe.")) standard.set(key, value);
    }
    keys = standard;
    keys.set("general.architecture", std::string("gemma3"));
    EXPECT_EQ(prompt(1), "(none)");
    keys.set("tokenizer.ggml.add_padding_token", false);
    EXPECT_EQ(prompt(1),
              "<s><start_of_turn>user\nQ<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
              "<start_of_turn>user\nR<end_of_turn>\n<start_of_turn>model\n");
    const Tokenizer tokenizer(file());
    EXPECT_TRUE(tokenizer.ends_generation(bpe::parsed(tokenizer, "<end_of_turn>").at(0)));
    EXPECT_TRUE(tokenizer.is_control(static_cast<Token>(tokenizer.size() - 1)));
  }
}

}  // namespace
}  // namespace lathe::test
