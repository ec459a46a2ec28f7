#include "cli/reply_view.h"

#include <algorithm>

#include "base/progress.h"
#include "base/utf8.h"
#include "cli/terminal_mode.h"
#include "cli/word_wrap.h"

namespace lathe::cli {
namespace {

void write_reply(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_system("cannot write the reply");
  }
}

}  // namespace

void note(std::string_view text) { fmt::print(stderr, "{}\n", faint(utf8::printable(text))); }

Reply stream_reply(Generation& generation, ReplyParser& parser, ReplyKind kind) {
  std::string text;
  WordWrap wrap;
  const auto show = [&](std::vector<ReplyPiece> pieces) {
    for (ReplyPiece& piece : pieces) {
      if (kind == ReplyKind::kData && piece.kind == ReplyPiece::Kind::kReasoning) {
        fmt::print(stderr, "{}", faint(utf8::printable(piece.text)));
        continue;
      }
      text += piece.text;
      if (is_terminal(stdout)) {
        std::erase(piece.text, '\r');
        piece.text = utf8::printable(piece.text);
        if (kind == ReplyKind::kProse) piece.text = wrap.add(piece.text, terminal_columns(stdout));
      }
      write_reply(piece.text);
    }
  };
  while (true) {
    if (take_interrupt()) generation.cancel();
    const std::optional<Event> event = generation.next(std::chrono::milliseconds(50));
    if (!event) continue;
    if (const auto* generated = std::get_if<Generated>(&*event)) {
      show(parser.add(generated->text));
      continue;
    }
    show(parser.finish());
    write_reply(wrap.finish() + (text.empty() || text.ends_with('\n') ? "" : "\n"));
    if (const auto* failed = std::get_if<Failed>(&*event)) throw Error(failed->message);
    return {text, std::get<Finished>(*event)};
  }
}

void note_speed(const Finished& finished, size_t context_size) {
  const auto timed = [](size_t tokens, double rate) {
    return rate > 0 ? fmt::format("{} at {:.1f}/s", tokens, rate) : std::to_string(tokens);
  };
  const Usage& usage = finished.usage;
  std::string looped;
  if (const std::optional<double> loops = usage.mean_loops()) {
    looped = fmt::format("; {:.2f} loops a token, {} of {} drafts accepted", *loops,
                         usage.accepted_tokens, usage.drafted_tokens);
  }
  note(fmt::format("[{}tokens: read {}, wrote {}, context {}/{}{}]",
                   finished.reason == FinishReason::kCancelled ? "stopped; " : "",
                   timed(usage.prompt_tokens - usage.cached_tokens, usage.prompt_rate()),
                   timed(usage.generated_tokens, usage.generation_rate()),
                   std::min(usage.prompt_tokens + usage.generated_tokens, context_size),
                   context_size, looped));
}

}  // namespace lathe::cli
