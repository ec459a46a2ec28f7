#include "tools/evaluate/vision/suite.h"

#include <cmath>

#include "base/base64.h"
#include "base/log.h"
#include "base/utf8.h"
#include "engine/timing.h"
#include "tools/evaluate/vision/summary.h"

namespace lathe::vision_suite {
namespace {

Attempt make_attempt(const Path& path, const Question& question, const Item& item) {
  const Instant start = instant_now();
  Attempt attempt = path.ask(question);
  attempt.seconds = std::round(1000 * seconds_since(start)) / 1000;
  attempt.path = path.info.name;
  score_attempt(attempt, item);
  return attempt;
}

void log_attempt(const Attempt& attempt, const Item& item) {
  const std::string place = fmt::format("run {}, {}, {}", item.run, item.case_name, attempt.path);
  if (attempt.outcome == Outcome::kAnswered) {
    log::info("{}: {} in {:.1f} s", place, percent(attempt.score), attempt.seconds);
  } else {
    log::warning("{}: {}", place, utf8::printable(attempt.problem));
  }
}

}  // namespace

void score_attempt(Attempt& attempt, const Item& item) {
  if (attempt.outcome == Outcome::kTimeout) attempt.score = 0;
  if (attempt.outcome != Outcome::kAnswered) return;
  attempt.fields = score_reply(attempt.reply.text, item.truth);
  attempt.score = share_right(attempt.fields);
}

Report run_suite(const Settings& settings, const Fonts& fonts, std::span<const Path> paths,
                 const std::function<void(const Report&)>& keep) {
  Report report;
  report.settings = settings;
  for (const Path& path : paths) report.paths.push_back(path.info);
  size_t left = settings.runs * kCases.size() * paths.size();
  for (size_t run = 1; run <= settings.runs; ++run) {
    for (const Case& kind : kCases) {
      const Question question = kind.draw(fonts, settings.seed, run);
      Item& item = report.items.emplace_back(Item{std::string(kind.name), kind.is_diagnostic, run,
                                                  question.prompt, encode_base64(question.png),
                                                  question.truth});
      for (size_t i = 0; i < paths.size(); ++i) {
        item.attempts.push_back(make_attempt(paths[i], question, item));
        std::string& model = report.paths[i].model;
        if (model.empty()) model = item.attempts.back().reply.model;
        report.complete = --left == 0;
        keep(report);
        log_attempt(item.attempts.back(), item);
      }
    }
  }
  return report;
}

}  // namespace lathe::vision_suite
