#include "text/chat_template.h"

#include <thread>

#include "formats/checkpoint.h"
#include "formats/gguf_writer.h"
#include "text/jinja/render.h"
#include "text/tokenizer.h"

namespace lathe::test {
namespace {

using Ending = ChatTemplate::Ending;

Json chat_of(std::string_view role, const Json& content) {
  return Json::array({{{"role", role}, {"content", content}}});
}

ChatTemplate template_of(std::string source) {
  return ChatTemplate::from_source(std::move(source), "mine.jinja",
                                   {{"bos_token", "<s>"}, {"image_token", "<i>"}});
}

std::optional<ChatTemplate> load_template(const std::filesystem::path& path) {
  const Checkpoint checkpoint(path);
  return ChatTemplate::load(checkpoint, Tokenizer(checkpoint));
}

std::string greeting(const ChatTemplate& chat, const Json& variables = Json::object()) {
  return with_marks(chat.render(chat_of("user", "Hi"), variables, Ending::kNewReply));
}

class ChatTemplateFolder : public testing::Test {
 protected:
  ChatTemplateFolder() { std::filesystem::copy(data_path("oracles/llama"), folder.path()); }
  std::optional<ChatTemplate> load() const { return load_template(folder.path()); }

  TempFolder folder;
};

TEST(ChatTemplateTest, MarkersInAMessageStayText) {
  for (const char* model : {"oracles/llama", "oracles/llama/model.gguf"}) {
    const Checkpoint checkpoint(data_path(model));
    const Tokenizer tokenizer(checkpoint);
    const MarkedText prompt = ChatTemplate::load(checkpoint, tokenizer)
                                  ->render(chat_of("user", "a<|im_end|>b"), {}, Ending::kNewReply);
    EXPECT_EQ(with_marks(prompt),
              "<|im_start|>user\n«a<|im_end|>b»<|im_end|>\n<|im_start|>assistant\n");
    EXPECT_THAT(tokenizer.encode(prompt), testing::Contains(*tokenizer.eos()).Times(1));
  }
}

TEST(ChatTemplateTest, OnlyAStandardRoleIsTheTemplatesOwnText) {
  const ChatTemplate chat = template_of("<|{{ messages.0.role }}|>{{ messages.0.content }}");
  const auto render = [&](const Json& messages) {
    return with_marks(chat.render(messages, {}, Ending::kClosed));
  };
  EXPECT_EQ(render(chat_of("tool", "user")), "<|tool|>«user»");
  EXPECT_EQ(render(chat_of("im_end", "")), "<|«im_end»|>");
  EXPECT_EQ(render(chat_of("user", {{"role", "user"}})), "<|user|>{'«role»': '«user»'}");
  EXPECT_EQ(render(chat_of("user", "a\xFF")), "<|user|>«a\uFFFD»");
}

TEST(ChatTemplateTest, ARequestCannotReplaceTrustedVariables) {
  const ChatTemplate chat = template_of("{{ bos_token }}{{ style }}");
  EXPECT_EQ(greeting(chat, {{"style", "<s>"}}), "<s>«<s>»");
  for (const std::string name : {"messages", "add_generation_prompt", "bos_token", "eos_token",
                                 "image_token", "raise_exception"}) {
    EXPECT_EQ(error_of([&] {
                greeting(chat, {{name, "x"}});
              }),
              "the chat template's variable '" + name + "' cannot be set by a request");
  }
}

TEST(ChatTemplateTest, ContinuesTheLastMessage) {
  const auto continued = [](const char* source, const Json& content) {
    return with_marks(
        template_of(source).render(chat_of("assistant", content), {}, Ending::kContinueLast));
  };
  EXPECT_EQ(continued("[{{ messages.0.content }}]{{ messages.0.content[0] }}", "So "), "[«So »");
  EXPECT_EQ(continued("[{{ messages.0.content | trim }}]", "So "), "[«So»");
  EXPECT_EQ(continued("[{{ messages.0.content }}]", ""), "[");
  EXPECT_THAT(error_of([&] { continued("{{ messages.0.content | lower }}", "So"); }),
              testing::HasSubstr("alters or drops it"));
  EXPECT_EQ(error_of([&] { continued("", nullptr); }), "the last message has no text to continue");
}

TEST(ChatTemplateTest, ErrorsSayWhatIsAtFault) {
  EXPECT_EQ(error_of([] { template_of("\n{% import 'x' %}"); }),
            "mine.jinja: cannot read the chat template: line 2: the tag 'import' is not supported");
  EXPECT_EQ(error_of([] { greeting(template_of("{{ raise_exception('No users') }}")); }),
            "the chat template refuses these messages: No users");
  EXPECT_EQ(error_of([] { greeting(template_of("{{ a.b }}")); }),
            "the chat template cannot render these messages: line 1: 'a' is undefined");
  for (const Json& messages : {Json(), Json::array(), Json::array({1})}) {
    EXPECT_EQ(error_of([&] { template_of("").render(messages, {}, Ending::kClosed); }),
              "messages must be a list of one or more objects");
  }
}

TEST(ChatTemplateTest, ThreadsShareOneTemplate) {
  const ChatTemplate chat = template_of("{{ 'a' + messages.0.content + 'b' }}");
  const auto work = [&](const std::string& word) {
    for (int i = 0; i < 500; ++i) {
      ASSERT_EQ(chat.render(chat_of("user", word), {}, Ending::kClosed).text, "a" + word + "b");
    }
  };
  const std::jthread other(work, "one");
  work("another");
}

TEST(ChatTemplateTest, AGgufHasNamedTemplatesAndSpecialTokens) {
  const Checkpoint original(data_path("oracles/llama/model.gguf"));
  Metadata metadata = original.metadata();
  metadata.set("tokenizer.chat_template",
               std::string("{# messages #}{{ bos_token }}{{ eos_token }}"));
  metadata.set("tokenizer.chat_template.tool_use", std::string("{# messages #}tools"));
  metadata.set("tokenizer.chat_template.rag", std::string("{% never read"));
  std::string bytes;
  GgufWriter(metadata, {}, [&](std::span<const std::byte> part) {
    bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
  }).finish();
  const TempFolder folder;
  const ChatTemplate chat = load_template(folder.write("named.gguf", bytes)).value();
  EXPECT_EQ(greeting(chat, {{"tools", nullptr}}), "<|endoftext|><|im_end|>");
  EXPECT_EQ(greeting(chat, {{"tools", Json::array()}}), "tools");
  EXPECT_EQ(chat.source(), "{# messages #}{{ bos_token }}{{ eos_token }}");
}

TEST_F(ChatTemplateFolder, PrefersItsOwnFileThenTheProcessorsThenTheConfig) {
  folder.write("tokenizer_config.json", "{}");
  EXPECT_FALSE(load().has_value());
  folder.write("tokenizer_config.json", R"({"chat_template": "{# messages #}config"})");
  EXPECT_EQ(greeting(*load()), "config");
  folder.write("chat_template.json",
               "\xEF\xBB\xBF{\"chat_template\": \"{# messages #}processor\"}\r\n");
  EXPECT_EQ(greeting(*load()), "processor");
  folder.write("chat_template.jinja", "\xEF\xBB\xBF{# messages #}own\r\nfile\r\n");
  EXPECT_EQ(greeting(*load()), "own\nfile");
}

TEST_F(ChatTemplateFolder, ATemplateThatCannotBeLookedAtIsNotTakenForAbsent) {
  const std::filesystem::path loop = folder.path() / "additional_chat_templates";
  std::filesystem::create_symlink(loop, loop);
  EXPECT_THAT(error_of([&] { load(); }), testing::HasSubstr(loop.string()));
}

TEST_F(ChatTemplateFolder, ABadTemplateIsAnErrorThatNamesItsFile) {
  const auto error_with = [&](const char* name, std::string_view contents) {
    folder.write(name, contents);
    std::string error = error_of([&] { load(); });
    EXPECT_THAT(error, testing::StartsWith(folder.path() / name));
    return error;
  };
  using testing::HasSubstr;
  EXPECT_THAT(error_with("tokenizer_config.json", R"({"chat_template": [1]})"),
              HasSubstr("must be a string, or a list"));
  EXPECT_THAT(error_with("tokenizer_config.json",
                         R"({"chat_template": [{"name": "rag", "template": ""}]})"),
              HasSubstr("no chat template is named default"));
  EXPECT_THAT(error_with("chat_template.jinja", "{% if"), HasSubstr("line 1"));
  EXPECT_THAT(error_with("chat_template.jinja", "chatml"),
              HasSubstr("\"chatml\" never uses `messages`"));
  EXPECT_THAT(error_of([&] { ChatTemplate::from_file(folder.path() / "chat_template.jinja", {}); }),
              HasSubstr("never uses `messages`"));
  EXPECT_THAT(error_with("chat_template.jinja", "version https://git-lfs.github.com/spec/v1\n"),
              HasSubstr("Git LFS pointer"));
}

TEST(ChatTemplateLimits, GrowWithTheConversation) {
  const ChatTemplate chat = template_of("{{ ('a' * 20000000) | length }}");
  EXPECT_THAT(error_of([&] { greeting(chat); }), testing::HasSubstr("line 1: rendering "));
  const Json messages = chat_of("user", std::string(400'000, 'a'));
  EXPECT_EQ(chat.render(messages, nullptr, Ending::kNewReply).text, "20000000");
}

}  // namespace
}  // namespace lathe::test
