#include "chat/images.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/strings.h"
#include "chat/decoded_images.h"
#include "chat/probe.h"
#include "chat/secrets.h"
#include "text/tokenizer.h"
#include "vision/vision.h"

namespace lathe::chat {
namespace {

constexpr size_t kSlotDigits = 4;

void remove_own_suffix(MarkedText& prompt, std::string_view suffix) {
  if (!prompt.text.ends_with(suffix)) return;
  const size_t size = prompt.text.size() - suffix.size();
  if (prompt.from_request.empty() || prompt.from_request.back().end <= size) {
    prompt.text.resize(size);
  }
}

}  // namespace

void ImageMarkers::check_amount(size_t most_rows) const {
  if (model_.vision == nullptr) return;
  size_t images = 0;
  size_t rows = 0;
  for (const std::string& file : files_) {
    try {
      rows += model_.vision->count_rows(file);
    } catch (const vision::ImageError&) {
      continue;  // it is refused, or becomes a note, where its place is known
    }
    if (++images > kMaxChatImages) {
      throw RequestError("messages", fmt::format("messages may hold at most {} images; remove some",
                                                 kMaxChatImages));
    }
  }
  if (rows > most_rows) throw ContextOverflow(rows, most_rows);
}

void ImageMarkers::flatten(Json& messages) {
  for (size_t i = 0; i < messages.size(); ++i) {
    const bool from_tool = messages[i].at("role") == "tool";
    Json& content = messages[i]["content"];
    if (!content.is_string()) content = joined(content, i, from_tool);
  }
}

std::string ImageMarkers::joined(const Json& parts, size_t message, bool from_tool) {
  std::string content;
  bool after_text = false;
  const auto add_text = [&](const std::string& text) {
    if (std::exchange(after_text, true)) content += '\n';
    content += text;
  };
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].at("type") == "text") {
      add_text(parts[i].at("text").get_ref<const std::string&>());
      continue;
    }
    const std::string field = fmt::format("messages[{}].content[{}]", message, i);
    try {
      content += marker_for(parts[i], field);
      after_text = false;
    } catch (const vision::ImageError& error) {
      // An agent resends its history, so a refusal would end the conversation for good.
      if (!from_tool) throw RequestError(field, fmt::format("{}: {}", field, error.what()));
      add_text(fmt::format("[An image was left out here: {}]",
                           model_.vision == nullptr ? "this model cannot see" : error.what()));
    }
  }
  return content;
}

std::string ImageMarkers::marker_for(const Json& part, const std::string& field) {
  if (model_.vision == nullptr) {
    throw vision::ImageError(
        "this model cannot see images; use a vision model, or give its projector with --mmproj");
  }
  const auto index = part.at("index").get<size_t>();
  if (index >= files_.size()) throw vision::ImageError("the image has no data");
  const std::string& file = files_[index];
  slots_.push_back({model_.decoded_images != nullptr
                        ? model_.decoded_images->prepare(*model_.vision, file, model_.owner)
                        : std::make_shared<vision::PreparedImage>(model_.vision->prepare(file)),
                    field});
  if (secret_.empty()) secret_ = random_secret();
  return fmt::format("{}{:0{}}", secret_, slots_.size() - 1, kSlotDigits);
}

// A template that knows images may lay a turn out differently for them, as SmolVLM's does. So it
// gets an image part before each marker, and `frame` removes what it writes for that.
Json ImageMarkers::parts_of(std::string_view content) const {
  Json parts = Json::array();
  do {
    size_t end = content.size();
    if (!template_text_.empty()) {
      const bool marked = content.starts_with(secret_);
      if (marked) parts.push_back(Json::object({{"type", "image"}}));
      end = std::min(end, content.find(secret_, marked ? secret_.size() : 0));
    }
    parts.push_back(text_part(content.substr(0, end)));
    content.remove_prefix(end);
  } while (!content.empty());
  return parts;
}

Json ImageMarkers::shaped(Json messages, const TemplateProbe& probe) {
  if (!slots_.empty()) {
    template_text_ = probe.image_text();
    // Anything but the placeholder is a note that the model cannot see, as GLM-5.2's writes.
    const std::string_view placeholder = model_.tokenizer.piece(model_.vision->placeholder());
    if (!contains(template_text_, placeholder)) template_text_.clear();
  }
  for (Json& message : messages) {
    const auto& content = message.at("content").get_ref<const std::string&>();
    const bool shows_image =
        !template_text_.empty() && message.at("role") == "user" && contains(content, secret_);
    if (shows_image || probe.needs_parts()) message["content"] = parts_of(content);
  }
  return messages;
}

MarkedText ImageMarkers::framed(const MarkedText& prompt, size_t bytes,
                                std::vector<size_t>& found) const {
  MarkedText result;
  const std::string_view text = std::string_view(prompt.text).substr(0, bytes);
  size_t done = 0;
  for (size_t at = slots_.empty() ? std::string::npos : text.find(secret_); at != std::string::npos;
       at = text.find(secret_, at + 1)) {
    const std::string_view digits = text.substr(at + secret_.size(), kSlotDigits);
    const char* end = digits.data() + digits.size();
    size_t slot = slots_.size();
    const bool whole = std::from_chars(digits.data(), end, slot).ptr == digits.data() + kSlotDigits;
    if (!whole || slot >= slots_.size() || at < done) continue;
    append_range(result, prompt, done, at);
    remove_own_suffix(result, template_text_);
    result.append(slots_[slot].image->framing, false);
    found.push_back(slot);
    done = at + secret_.size() + kSlotDigits;
  }
  append_range(result, prompt, done, text.size());
  return result;
}

MarkedText ImageMarkers::frame_start(const MarkedText& prompt, size_t bytes) const {
  std::vector<size_t> found;
  return framed(prompt, bytes, found);
}

std::vector<ImageMarkers::Prepared> ImageMarkers::frame(MarkedText& prompt) const {
  if (slots_.empty()) return {};
  std::vector<size_t> found;
  prompt = framed(prompt, prompt.text.size(), found);
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    if (is_among(slot, found)) continue;
    const std::string& field = slots_[slot].field;
    throw RequestError(field, fmt::format("the chat template leaves out the image at {}; send it "
                                          "in a user's message, or use another template",
                                          field));
  }
  return transformed(found, [this](size_t slot) { return slots_[slot].image; });
}

}  // namespace lathe::chat
