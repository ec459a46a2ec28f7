#include "base/mapped_file.h"
#include "fuzz/targets.h"
#include "support/support.h"

namespace lathe::fuzz {
namespace {

// An input is refused if and only if its name says so, or else it might stop reaching its code.
void replay_corpus(const char* name, void (*target)(std::string_view)) {
  const auto folder = std::filesystem::path(LATHE_SOURCE_DIR) / "tests/fuzz/corpus" / name;
  ASSERT_FALSE(std::filesystem::is_empty(folder));
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    SCOPED_TRACE(file.path().string());
    const MappedFile input(file.path());
    if (file.path().filename().string().starts_with("refused-")) {
      EXPECT_THROW(target(input.text()), Error);
    } else {
      EXPECT_NO_THROW(target(input.text()));
    }
  }
}

TEST(FuzzCorpus, Json) { replay_corpus("json", try_json); }
TEST(FuzzCorpus, Gguf) { replay_corpus("gguf", try_gguf); }
TEST(FuzzCorpus, Safetensors) { replay_corpus("safetensors", try_safetensors); }
TEST(FuzzCorpus, Tokenizer) { replay_corpus("tokenizer", try_tokenizer); }
TEST(FuzzCorpus, Jinja) { replay_corpus("jinja", try_jinja); }
TEST(FuzzCorpus, Schema) { replay_corpus("schema", try_schema); }
TEST(FuzzCorpus, Gbnf) { replay_corpus("gbnf", try_gbnf); }
TEST(FuzzCorpus, ToolCalls) { replay_corpus("tool_calls", try_tool_calls); }
TEST(FuzzCorpus, Request) { replay_corpus("request", try_request); }
TEST(FuzzCorpus, SavedCache) { replay_corpus("saved_cache", try_saved_cache); }

}  // namespace
}  // namespace lathe::fuzz
