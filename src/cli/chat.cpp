#include "cli/chat.h"

#include <algorithm>

#include "base/log.h"
#include "base/mapped_file.h"
#include "base/units.h"
#include "base/utf8.h"
#include "chat/decoded_images.h"
#include "cli/reply_flags.h"
#include "cli/reply_view.h"

namespace lathe::cli {
namespace {

std::string opening_of(std::string_view message) {
  constexpr size_t kLongestOpening = 40;
  std::string_view opening = message.substr(0, std::min(message.find('\n'), kLongestOpening));
  opening.remove_suffix(utf8::unfinished_suffix(opening));
  return fmt::format("\"{}{}\"", opening, opening.size() < message.size() ? "..." : "");
}

}  // namespace

ImageFile::ImageFile(const std::filesystem::path& file) : path(file) {
  constexpr size_t kLargestImageFile = 256'000'000;
  const MappedFile mapped(file);
  if (mapped.size() > kLargestImageFile) {
    fail("{} is over the limit of {} for an image", file.string(), format_bytes(kLargestImageFile));
  }
  contents = mapped.text();
}

TerminalChat::TerminalChat(Opener open, const std::string& model, std::optional<std::string> system)
    : open_(std::move(open)) {
  conversation_.system = std::move(system);
  switch_to(model);
}

OpenedModel TerminalChat::open(const std::string& name) const {
  OpenedModel model = open_(name);
  try {
    if (!model.options.raw) model.engine->chat_template();
  } catch (const RequestError& error) {
    fail("{}; --raw continues a text without a template", error.what());
  }
  for (const auto& [setting, value] : settings_) set_reply_option(model.options, setting, value);
  return model;
}

const OpenedModel& TerminalChat::model() {
  if (!model_.engine) model_ = open(model_.name);
  return model_;
}

void TerminalChat::switch_to(const std::string& name) {
  model_.engine.reset();
  model_ = open(name);
  conversation_.forgotten = 0;
}

void TerminalChat::set(const std::string& name, const std::string& value) {
  set_reply_option(model_.options, name, value);
  settings_.emplace_back(name, value);
}

void TerminalChat::start_over(Conversation conversation) {
  conversation_ = std::move(conversation);
  attached_.clear();
}

void TerminalChat::attach(const ImageFile& image) {
  const ChatEngine& engine = *model().engine;
  if (model_.options.raw) fail("an image needs the chat template; leave out --raw");
  if (engine.vision() == nullptr) {
    fail("this model cannot see images; use a vision model, or give its projector with --mmproj");
  }
  try {
    engine.decoded_images().prepare(*engine.vision(), image.contents, /*owner=*/"");
  } catch (const vision::ImageError& error) {
    fail("{}: {}", image.path.string(), error.what());
  }
  attached_.push_back(image.contents);
}

void TerminalChat::forget_to_make_room(size_t forgotten) {
  const size_t before = std::exchange(conversation_.forgotten, forgotten);
  if (forgotten <= before) return;
  log::warning("the context is full: forgot {} of {} earlier exchanges, up to and including {}",
               forgotten - before, conversation_.exchanges.size() - before,
               opening_of(conversation_.exchanges[forgotten - 1].message.text));
}

// Returns whether the conversation has gained an exchange.
bool TerminalChat::send(Message message, const ReplyOptions& options) {
  ChatEngine& engine = *model().engine;
  Prompt prompt = prompt_for(engine, conversation_, message, options);
  const size_t context_size = engine.context_size();
  if (prompt.request.prompt.size() >= context_size) {
    fail(
        "this message makes a prompt of {} tokens, and the context holds {}; shorten it or raise "
        "--ctx-size",
        prompt.request.prompt.size(), context_size);
  }
  Generation generation = engine.submit(std::move(prompt.request));
  forget_to_make_room(prompt.forgotten);

  const ReplyKind kind = options.raw || options.schema ? ReplyKind::kData : ReplyKind::kProse;
  const Reply reply = stream_reply(generation, prompt.parser, kind);
  const FinishReason reason = reply.finished.reason;
  if (reason == FinishReason::kContextFull) {
    log::warning(
        "the reply was cut short: the context of {} tokens is full (--ctx-size sets its size)",
        context_size);
  } else if (reason == FinishReason::kMaxTokens && options.schema) {
    log::warning("the JSON is incomplete: -n cut it short");
  }
  note_speed(reply.finished, context_size);
  if (options.raw || (reason == FinishReason::kCancelled && reply.text.empty())) return false;
  conversation_.exchanges.push_back({std::move(message), reply.text});
  return true;
}

// A refused message takes its images with it, since they may be the reason.
void TerminalChat::answer(const std::string& text) {
  send({text, std::exchange(attached_, {})}, model().options);
}

void TerminalChat::retry() {
  std::vector<Exchange>& exchanges = conversation_.exchanges;
  if (exchanges.empty()) fail("there is no reply to retry");
  ReplyOptions options = model().options;
  // The same seed would give the same reply.
  if (std::optional<uint64_t>& seed = options.request.sampling.seed) *seed += ++retries_;
  const Exchange last = std::move(exchanges.back());
  exchanges.pop_back();
  conversation_.forgotten = std::min(conversation_.forgotten, exchanges.size());
  try {
    if (!send(last.message, options)) exchanges.push_back(last);
  } catch (const Error&) {
    exchanges.push_back(last);
    throw;
  }
}

}  // namespace lathe::cli
