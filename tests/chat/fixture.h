#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/text_file.h"
#include "chat/chat.h"
#include "support/support.h"
#include "text/bpe/specs.h"
#include "text/chat_template.h"
#include "text/reply/replay.h"
#include "vision/vision.h"

namespace lathe::chat {

constexpr std::string_view kPlainTemplate =
    "{% for m in messages %}[{{ m.role }}:{{ m.content }}]{% endfor %}"
    "{{ '[assistant:' if add_generation_prompt }}";

inline std::string template_named(std::string_view format) {
  return read_text_file(test::data_path(fmt::format("templates/{}.jinja", format)));
}

// An image has a row for each byte of its file, and "bad" is corrupt.
class FakeVision final : public vision::Vision {
 public:
  size_t count_rows(std::string_view file) const override { return file.size(); }
  vision::PreparedImage prepare(std::string_view file) const override {
    ++decoded;
    if (file == "bad") throw vision::ImageError("it is corrupt");
    vision::PreparedImage image;
    image.rows = file.size();
    image.digest = file;
    for (size_t row = 0; row < image.rows; ++row) image.framing += "<image>";
    image.framing = "(" + image.framing + ")";
    return image;
  }
  std::unique_ptr<vision::Encoding> begin(
      std::shared_ptr<const vision::PreparedImage> /*image*/) const override {
    return nullptr;
  }
  Token placeholder() const override { return 256; }
  std::string identity() const override { return "fake"; }
  MappedFiles files() const override { return {}; }

  mutable size_t decoded = 0;
};

// Prepares `chat` with a vocabulary of bytes and a few markers.
class ChatFixture : public testing::Test {
 protected:
  static Tokenizer make_tokenizer() {
    bpe::Spec spec = bpe::byte_level_spec();
    for (const char* text : {"<image>", "<|im_start|>", "<|im_end|>"}) bpe::add_marker(spec, text);
    return Tokenizer(spec);
  }

  static Json json(std::string_view text) { return parse_json(text, "the test"); }

  void say(const char* role, Json content) {
    chat.messages.push_back({{"role", role}, {"content", std::move(content)}});
  }

  PreparedChat prepared(std::string_view source) const {
    const auto chat_template = ChatTemplate::from_source(std::string(source), "the test", {});
    return prepare_chat({chat_template, tokenizer, eyes}, chat, {});
  }

  std::string prompt(std::string_view source = kPlainTemplate) const {
    return prepared(source).prompt_text;
  }

  // As "field / message".
  std::string refusal(std::string_view source = kPlainTemplate) const {
    try {
      prepared(source);
    } catch (const RequestError& error) {
      return fmt::format("{} / {}", error.field(), error.what());
    }
    return "(accepted)";
  }

  size_t count_of(std::string_view marker, std::string_view source = kPlainTemplate) const {
    const std::vector<Token> tokens = prepared(source).request.prompt;
    return std::count(tokens.begin(), tokens.end(), bpe::parsed(tokenizer, marker).at(0));
  }

  const Tokenizer tokenizer = make_tokenizer();
  const vision::Vision* eyes = nullptr;
  Chat chat;
};

class ToolChatFixture : public ChatFixture {
 protected:
  void declare_tool() {
    chat.tools = json(R"([{"type": "function", "function": {"name": "add"}}])");
  }

  void call(const std::vector<Json>& each_arguments) {
    say("assistant", "");
    Json& calls = chat.messages.back()["tool_calls"];
    for (const Json& arguments : each_arguments) {
      calls.push_back({{"id", std::to_string(calls.size())},
                       {"function", {{"name", "add"}, {"arguments", arguments}}}});
    }
  }

  void give_result(const char* id, const char* content) {
    say("tool", content);
    chat.messages.back()["tool_call_id"] = id;
  }

  std::string parsed(std::string_view source, std::string_view text) const {
    return reply::outline(reply::replay(prepared(source).parser, {text}));
  }
};

}  // namespace lathe::chat
