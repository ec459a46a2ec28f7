#include "tools/evaluate/gate/overlap.h"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "base/utf8.h"

namespace lathe::gate {
namespace {

constexpr size_t kPhraseWords = 8;
constexpr double kShareOfPhrasesSeen = 0.8;

using Fingerprint = uint64_t;

// Arithmetic signs are words, or "7 + 2" would be "7 - 2". So is each character of three or four
// bytes, because such scripts often have no spaces. Typographic spaces and quotes are none.
void append_words(std::string_view text, std::vector<Fingerprint>& words) {
  std::string word;
  const auto end_word = [&] {
    if (!word.empty()) words.push_back(std::hash<std::string>()(word));
    word.clear();
  };
  while (!text.empty()) {
    const std::string_view letter =
        text.substr(0, std::max<size_t>(utf8::character_length(text), 1));
    text.remove_prefix(letter.size());
    const auto first = static_cast<unsigned char>(letter[0]);
    if (std::isalnum(first) != 0) {
      word += static_cast<char>(std::tolower(first));
    } else if (letter.size() == 2 && first != 0xC2) {
      word += letter;
    } else {
      end_word();
      const bool sign = contains("+-*/=<>", letter);
      if (sign || (letter.size() > 2 && !letter.starts_with("\xE2\x80"))) word = letter;
      end_word();
    }
  }
  end_word();
}

void append_json_words(const Json& value, std::vector<Fingerprint>& words) {
  if (value.is_string()) return append_words(value.get_ref<const std::string&>(), words);
  if (!value.is_structured()) return;
  for (const Json& part : value) append_json_words(part, words);
}

// In JSON, escapes would hide words. A line that only looks like JSON is plain text.
void append_line_words(std::string_view line, std::vector<Fingerprint>& words) {
  line = without_leading(line, " \t");
  if (line.starts_with('{') || line.starts_with('[') || line.starts_with('"')) {
    // A pretty-printed file has a member or an element on each line.
    const std::string_view value = without_trailing(line, ", \t");
    for (const std::string& text : {std::string(value), fmt::format("{{{}}}", value)}) {
      if (!Json::accept(text)) continue;
      return append_json_words(parse_json(text, "a line of the training data"), words);
    }
  }
  append_words(line, words);
}

Fingerprint fingerprint_of(std::span<const Fingerprint> words) {
  Fingerprint print = words.size();
  for (const Fingerprint word : words) print = print * 0x9E3779B97F4A7C15 + word;
  return print;
}

class PhraseIndex {
 public:
  // A prompt shorter than a phrase is one phrase.
  std::vector<Fingerprint> add_prompt(const std::string& prompt) {
    std::vector<Fingerprint> words;
    append_words(prompt, words);
    if (words.empty()) return {};
    const size_t length = std::min(words.size(), kPhraseWords);
    lengths_.insert(length);
    std::set<Fingerprint> own;
    for (size_t at = 0; at + length <= words.size(); ++at) {
      own.insert(fingerprint_of(std::span(words).subspan(at, length)));
    }
    if (prompts_.insert(fingerprint_of(words)).second) {
      for (const Fingerprint phrase : own) ++phrases_[phrase].prompts;
    }
    return {own.begin(), own.end()};
  }

  void scan(const std::filesystem::path& file) {
    std::vector<Fingerprint> words;  // starts with the end of the line before
    for_each_line(file, [&](std::string_view line, size_t /*number*/) {
      const size_t carried = words.size();
      append_line_words(line, words);
      for (size_t end = carried + 1; end <= words.size(); ++end) note(std::span(words).first(end));
      words.erase(words.begin(), words.end() - std::min(words.size(), kPhraseWords));
    });
    if (words.empty()) fail("{} has no text, so it cannot be the training data", file.string());
  }

  // Judges by the phrases that no other prompt has, or by all if there are none.
  bool was_seen(std::vector<Fingerprint> phrases) const {
    const auto shared = [this](Fingerprint phrase) { return phrases_.at(phrase).prompts > 1; };
    const bool has_own = !std::ranges::all_of(phrases, shared);
    if (has_own) std::erase_if(phrases, shared);
    const auto seen = std::ranges::count_if(
        phrases, [this](Fingerprint phrase) { return phrases_.at(phrase).seen; });
    return seen > 0 && seen >= (has_own ? kShareOfPhrasesSeen : 1) * phrases.size();
  }

 private:
  struct Phrase {
    size_t prompts = 0;
    bool seen = false;
  };

  void note(std::span<const Fingerprint> words) {
    for (const size_t length : lengths_) {
      if (length > words.size()) return;
      const auto found = phrases_.find(fingerprint_of(words.last(length)));
      if (found != phrases_.end()) found->second.seen = true;
    }
  }

  std::unordered_map<Fingerprint, Phrase> phrases_;
  std::set<Fingerprint> prompts_;
  std::set<size_t> lengths_;
};

}  // namespace

void flag_trained_items(std::span<Task> tasks, std::span<const std::filesystem::path> files) {
  if (files.empty()) return;
  PhraseIndex index;
  std::vector<std::pair<Item*, std::vector<Fingerprint>>> prompts;
  for (Task& task : tasks) {
    for (Item& item : task.items) prompts.emplace_back(&item, index.add_prompt(item.prompt));
  }
  for (const std::filesystem::path& file : files) index.scan(file);
  for (auto& [item, phrases] : prompts) item->trained_on = index.was_seen(std::move(phrases));
}

}  // namespace lathe::gate
