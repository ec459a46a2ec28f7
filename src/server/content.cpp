#include "server/content.h"

#include <strings.h>

#include <utility>

#include "base/base64.h"
#include "base/strings.h"

namespace lathe::server {
namespace {

constexpr std::string_view kNoVideo = "is video, which is not supported; send frames as images";
constexpr std::string_view kNoAudio = "is audio, which is not supported; send a transcript";

// An object copies its values when it grows, so there is room for the fields that callers add.
constexpr size_t kUsualMessageFields = 4;

bool starts_in_any_case(std::string_view text, std::string_view start) {
  return text.size() >= start.size() && strncasecmp(text.data(), start.data(), start.size()) == 0;
}

}  // namespace

void Content::add_text(std::string_view text) {
  if (text_) {
    text_->append("\n").append(text);
  } else {
    text_ = text;
  }
}

void Content::add_image_url(const Field& url) {
  if (starts_in_any_case(url.string(), "data:")) return add_image_data(url);
  add_unusable(url,
               "is not a data URI, and the server fetches no URL or file on a request's behalf; "
               "send the image itself, as data:image/png;base64,...");
}

void Content::add_image_data(const Field& data) {
  std::string_view text = data.string();
  if (starts_in_any_case(text, "http:") || starts_in_any_case(text, "https:")) {
    return add_image_url(data);
  }
  if (starts_in_any_case(text, "data:video/")) return add_unusable(data, kNoVideo);
  if (starts_in_any_case(text, "data:audio/")) return add_unusable(data, kNoAudio);
  // The stated type is often wrong, so the decoder goes by the bytes.
  if (starts_in_any_case(text, "data:")) text.remove_prefix(text.find(',') + 1);
  std::optional<std::string> file = decode_base64(text);
  if (!file) return add_unusable(data, "is not valid base64; encode the whole image file");
  close_text();
  parts_.push_back({{"type", "image"}, {"index", chat_.images.size()}});
  chat_.images.push_back(std::move(*file));
}

void Content::add_tool_reference(const Field& name) {
  if (role_ != "tool") name.reject("refers to a tool, which only a tool's result may do");
  close_text();
  parts_.push_back({{"type", "tool_reference"}, {"name", name.string()}});
}

void Content::add_unsupported(const Field& part, std::string_view type) {
  if (contains(type, "video")) return add_unusable(part, kNoVideo);
  if (contains(type, "audio")) return add_unusable(part, kNoAudio);
  add_unusable(
      part, fmt::format("has the type \"{:.40}\", but only text and images are supported", type));
}

Json Content::take_message() {
  Json::object_t message;
  message.reserve(kUsualMessageFields);
  message["role"] = role_;
  if (parts_.empty()) {
    message["content"] = std::exchange(text_, std::nullopt).value_or("");
  } else {
    close_text();
    message["content"] = std::exchange(parts_, {});
  }
  return message;
}

void Content::close_text() {
  if (text_) parts_.push_back({{"type", "text"}, {"text", *std::exchange(text_, std::nullopt)}});
}

void Content::add_unusable(const Field& part, std::string_view reason) {
  if (role_ != "tool") part.reject(reason);
  add_text(fmt::format("[A part of this result was left out: it {}]", reason));
}

}  // namespace lathe::server
