#include "tools/evaluate/perplexity.h"

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "chat/chat_engine.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/model_argument.h"
#include "cli/on_ranks.h"
#include "cli/side_flags.h"
#include "flags/cluster_flags.h"
#include "flags/engine_flags.h"
#include "flags/gpu_flags.h"
#include "flags/value_flags.h"
#include "host/model_paths.h"
#include "tools/common/report_formats.h"

namespace lathe::cli {
namespace {

struct PerplexityFlags {
  std::string model;
  std::string base;
  std::string base_arguments;
  EngineOptions engine;
  Corpus corpus;
  std::string output = "text";
};

double perplexity_of(const RunningMean& loss) { return std::exp(loss.mean()); }
double perplexity_error(const RunningMean& loss) {
  return perplexity_of(loss) * loss.standard_error();
}

Json perplexity_json(const PerplexityFlags& flags, const Corpus& corpus, const TextScores& scores) {
  Json result{{"format", kPerplexityFormat},
              {"version", 1},
              {"build", "lathe " LATHE_VERSION},
              {"model", flags.model},
              {"text", corpus.name},
              {"chunk_size", corpus.chunk_size},
              {"chunks", scores.chunks.size()},
              {"scored_tokens", scores.loss.count()},
              {"perplexity", perplexity_of(scores.loss)},
              {"perplexity_error", perplexity_error(scores.loss)}};
  if (flags.base.empty()) return result;
  result.update({{"base", flags.base},
                 {"base_perplexity", perplexity_of(scores.base_loss)},
                 {"base_perplexity_error", perplexity_error(scores.base_loss)},
                 {"perplexity_ratio", perplexity_of(scores.loss_increase)},
                 {"perplexity_ratio_error", perplexity_error(scores.loss_increase)},
                 {"kl_mean", scores.divergence.mean()},
                 {"kl_mean_error", scores.divergence.standard_error()},
                 {"kl_p99", scores.divergences.quantile(0.99)},
                 {"top_token_agreement", scores.agreement.mean()},
                 {"top_token_agreement_error", scores.agreement.standard_error()}});
  return result;
}

void print_perplexity(const TextScores& scores, bool has_base) {
  const auto print_loss = [](std::string_view name, const RunningMean& loss) {
    fmt::print("{:21}{:.4f} +/- {:.5f}\n", name, perplexity_of(loss), perplexity_error(loss));
  };
  fmt::print("{:21}{}\n{:21}{}\n", "chunks", scores.chunks.size(), "scored tokens",
             scores.loss.count());
  print_loss("perplexity", scores.loss);
  if (!has_base) return;
  print_loss("base perplexity", scores.base_loss);
  print_loss("perplexity ratio", scores.loss_increase);
  fmt::print("{:21}{:.6f} +/- {:.6f}\n", "mean KL", scores.divergence.mean(),
             scores.divergence.standard_error());
  fmt::print("{:21}{:.6f}\n", "99th percentile KL", scores.divergences.quantile(0.99));
  fmt::print("{:21}{:.2f}% +/- {:.2f}%\n", "top-token agreement", 100 * scores.agreement.mean(),
             100 * scores.agreement.standard_error());
}

void perplexity(const PerplexityFlags& flags) {
  Corpus corpus = flags.corpus;
  corpus.chunk_size = flags.engine.context_size;
  if (corpus.chunk_size < Corpus::kSmallestChunk) {
    fail<UsageError>("-c is the length of a chunk, and must be at least {}",
                     Corpus::kSmallestChunk);
  }
  // A flag that changes the answers is not passed on, or its cost could not be measured.
  EngineOptions base_options;
  base_options.threads = flags.engine.threads;
  base_options.context_size = flags.engine.context_size;
  base_options.batch_size = flags.engine.batch_size;
  base_options.isa = flags.engine.isa;
  parse_side_flags("--base-args", flags.base_arguments, [&](CLI::App& parser) {
    add_engine_flags(parser, base_options);
    add_gpu_flags(parser, base_options.gpu);
  });
  if (base_options.context_size != corpus.chunk_size) {
    fail<UsageError>("both models read the same chunks, so give -c outside --base-args");
  }
  corpus.read();

  TextModel model(open_model(flags.model, flags.engine.overrides), flags.engine);
  std::unique_ptr<TextModel> base;
  if (!flags.base.empty()) {
    base =
        std::make_unique<TextModel>(open_model(flags.base, base_options.overrides), base_options);
    if (!share_vocabulary(model.tokenizer, base->tokenizer, corpus)) {
      fail("{} and {} tokenize differently, so KL does not apply; use `lathe gate --text`",
           flags.model, flags.base);
    }
  }
  const TextScores scores = score_text(model, base.get(), corpus);
  if (flags.output == "text") return print_perplexity(scores, base != nullptr);
  fmt::print("{}\n", dump_json(perplexity_json(flags, corpus, scores), 2));
}

}  // namespace

void add_perplexity(CLI::App& app) {
  const auto flags = std::make_shared<PerplexityFlags>();
  CLI::App& command = *app.add_subcommand("perplexity", "Score a text, as llama-perplexity does");
  add_model_argument(command, flags->model);
  add_text_flag(command, "-f,--file", flags->corpus.name, "FILE",
                "The text; by default, English prose that is built in");
  add_count_flag(command, "--chunks", flags->corpus.max_chunks, -1, 1 << 30,
                 "Chunks to score; 0 or -1 for all");
  CLI::Option* base =
      command.add_option("--base", flags->base, "Add the KL divergence from this model")
          ->type_name("MODEL");
  command.add_option("--base-args", flags->base_arguments, "Engine flags for the base alone")
      ->type_name("FLAGS")
      ->needs(base);
  command.add_option("-o,--output", flags->output, "Format of the results")
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case))
      ->capture_default_str();
  flags->engine.context_size = flags->corpus.chunk_size;
  add_engine_flags(command, flags->engine);
  command.get_option("--ctx-size")->description("Tokens in a chunk");
  add_gpu_flags(command, flags->engine.gpu);
  add_cluster_flags(command, flags->engine);
  set_examples(command, {{"Score a text", "lathe perplexity -m model.gguf -f prose.txt"},
                         {"Measure what quantising cost",
                          "lathe perplexity -m model-q4_k_m.gguf --base model-f16.gguf"}});
  command.callback(
      [flags] { run_on_ranks(flags->model, "", flags->engine, [&] { perplexity(*flags); }); });
}

}  // namespace lathe::cli
