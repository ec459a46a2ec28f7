#include "engine/embedding/embed.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/mapped_file.h"
#include "base/text_file.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/input.h"
#include "cli/model_argument.h"
#include "flags/engine_flags.h"
#include "flags/value_flags.h"
#include "formats/stored_pooling.h"
#include "host/host.h"

namespace lathe::cli {
namespace {

// They are embedded and printed together, which bounds the memory for input of any length.
constexpr size_t kTextsAtOnce = 1024;

struct EmbedArguments {
  std::string model;
  std::string quantize;
  EngineOptions engine;
  std::vector<std::string> files;
  std::optional<std::string> prompt_name;
  size_t dimensions = 0;  // for all
  bool whole = false;
  bool truncates = false;
};

// Prints a line of JSON for each text, in order.
class EmbeddingPrinter {
 public:
  EmbeddingPrinter(Engine& engine, const EmbedArguments& arguments)
      : engine_(engine),
        asked_(engine),
        truncates_(arguments.truncates),
        prompt_(engine.documents().prompt_named(arguments.prompt_name)) {
    if (engine.trained_pooling() == StoredPooling::kRank)
      fail("{} was trained to rank; serve it and use /v1/rerank", arguments.model);
    if (!engine.trained_pooling())
      log::warning("this model was not trained to embed, so these are only its mean hidden states");
    if (arguments.dimensions > engine.pooled_head_outputs())
      fail<UsageError>("--dimensions may be {} at most for this model",
                       engine.pooled_head_outputs());
    if (arguments.dimensions != 0) asked_.dimensions = arguments.dimensions;
  }

  void add(std::string_view text, const std::string& file, std::optional<size_t> line) {
    const std::string place =
        fmt::format("{}{}", input_name(file), line ? fmt::format(", line {}", *line) : "");
    Document document = engine_.documents().read(prompt_, text);
    if (document.tokens.empty()) fail("{} is empty", place);
    if (document.cut_tokens > 0 && !truncates_) {
      fail("{} makes {} tokens, but the model reads {} at most; split it, or give --truncate",
           place, document.tokens.size() + document.cut_tokens, document.tokens.size());
    }
    starts_.push_back(fmt::format(R"({{"file":{}{},"tokens":{})", dump_json(file),
                                  line ? fmt::format(R"(,"line":{})", *line) : "",
                                  document.tokens.size()));
    asked_.documents.push_back(std::move(document));
    if (starts_.size() == kTextsAtOnce) flush();
  }

  void flush() {
    const std::vector<Embedded> results = embed(engine_, asked_, [] {});
    for (size_t i = 0; i < results.size(); ++i)
      fmt::print("{},\"embedding\":[{}]}}\n", starts_[i], fmt::join(results[i].vectors.at(0), ","));
    starts_.clear();
    asked_.documents.clear();
  }

 private:
  Engine& engine_;
  EmbeddingRequest asked_;
  bool truncates_;
  std::string prompt_;
  std::vector<std::string> starts_;  // of the lines to print
};

// A pipe cannot be mapped, so it is read to its end.
MappedFile open_file_or_pipe(const std::string& file) {
  std::error_code ignored;
  if (file != "-" && !std::filesystem::is_fifo(file, ignored)) return MappedFile(file);
  const std::string name = input_name(file);
  const std::string bytes = read_input(file, kMaxTextFileBytes);
  if (bytes.size() > kMaxTextFileBytes)
    fail("{} has over {}; save it as a file, or split it", name, format_bytes(kMaxTextFileBytes));
  return {name, std::as_bytes(std::span(bytes))};
}

void embed_files(EmbedArguments& arguments) {
  if (arguments.files.empty()) arguments.files = {"-"};
  Host host;
  arguments.engine.text_only = true;
  const auto engine = host.open(arguments.model, arguments.quantize, arguments.engine);
  EmbeddingPrinter printer(*engine, arguments);
  for (const std::string& file : arguments.files) {
    const MappedFile text = open_file_or_pipe(file);
    if (arguments.whole) {
      printer.add(read_text_file(text), file, std::nullopt);
    } else {
      for_each_line(text,
                    [&](std::string_view line, size_t number) { printer.add(line, file, number); });
    }
  }
  printer.flush();
}

}  // namespace

void add_embed(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("embed", "Print an embedding for each line of text, as JSON");
  const auto arguments = std::make_shared<EmbedArguments>();
  add_model_argument(*command, arguments->model);
  command->add_option("FILE", arguments->files, "Text files; standard input for - or for none")
      ->type_name("");
  command->add_flag("--whole", arguments->whole, "Take each file as one text");
  command->add_flag("--truncate", arguments->truncates,
                    "Cut a text that is longer than the model reads");
  command
      ->add_option("--prompt-name", arguments->prompt_name,
                   "Put this one of the model's prompts in front, such as query")
      ->type_name("NAME");
  add_count_flag(*command, "--dimensions", arguments->dimensions, 1, INT32_MAX,
                 "Keep this many leading values")
      ->default_str("all");
  add_engine_flags(*command, arguments->engine);
  add_quantize_flag(*command, arguments->quantize);
  set_examples(*command,
               {{"Embed each line of a file",
                 "lathe embed sentence-transformers/all-MiniLM-L6-v2 lines.txt"},
                {"Embed whole files", "lathe embed model.gguf --whole --truncate docs/*.md"}});
  command->callback([arguments] { embed_files(*arguments); });
}

}  // namespace lathe::cli
