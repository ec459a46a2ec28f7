#include "convert/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/digest.h"
#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text_file.h"
#include "convert/importance.h"
#include "engine/run/feeder.h"
#include "text/tokenizer.h"

namespace lathe::convert {
namespace {

// The last block and the head see only the rows that ask for logits, which are costly: one in four.
constexpr size_t kRowsPerReadout = 4;
// A column that this text never excited may still matter to another.
constexpr double kLeastImportance = 0.01;

std::vector<float> relative_to_mean(const std::vector<double>& sums, const std::string& name) {
  const double mean = std::accumulate(sums.begin(), sums.end(), 0.0) / sums.size();
  if (!std::isfinite(mean)) {
    fail("the input of {} is not finite on the calibration text; the model is damaged", name);
  }
  std::vector<float> importance(sums.size(), 1);
  if (mean == 0) return importance;
  for (size_t i = 0; i < sums.size(); ++i) importance[i] = sums[i] / mean + kLeastImportance;
  return importance;
}

}  // namespace

CalibrationText::CalibrationText(const std::filesystem::path& path, const Checkpoint& checkpoint,
                                 size_t max_chunks) {
  const std::string text = read_text_file(path);
  sha256_ = sha256_of(text);

  const Tokenizer tokenizer(checkpoint);
  const std::vector<Token> tokens = tokenizer.encode(text, Tokenizer::Specials::kParse);
  if (tokens.size() < kFewestTokens) {
    fail("{} has {} tokens, and calibration needs at least {}; give a longer text", path.string(),
         tokens.size(), kFewestTokens);
  }
  size_t used = 0;
  while (used < tokens.size() && chunks_.size() < max_chunks) {
    const size_t count = std::min(kChunkTokens, tokens.size() - used);
    chunks_.push_back(tokenizer.with_bos({&tokens[used], &tokens[used] + count}));
    used += count;
  }
  log::info("calibrating on {} of the text's {} tokens", used, tokens.size());
}

Importance CalibrationText::measure(const Architecture& architecture, size_t threads) const {
  EngineOptions options;
  options.threads = threads;
  options.context_size = options.batch_size = chunks_.front().size() + 1;
  options.parallel = 1;
  Resources resources;
  Runner runner(resources, architecture, options);
  std::unordered_map<std::string, std::vector<double>> squares;
  runner.cpu().compute.observe_inputs = [&](const std::string& name, HostRows inputs) {
    add_column_squares(runner.threads(), inputs, squares[name]);
  };
  Progress progress("calibrating", chunks_.size(), ProgressState::Unit::kItems);
  for (const std::vector<Token>& chunk : chunks_) {
    Feeder(runner).feed(chunk, chunk.size() / kRowsPerReadout);
    progress.advance(1);
  }
  Importance importance;
  for (const auto& [name, sums] : squares) importance[name] = relative_to_mean(sums, name);
  return importance;
}

}  // namespace lathe::convert
