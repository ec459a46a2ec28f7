#include <nlohmann/json.hpp>

#include "text/bpe/folder_files.h"

namespace lathe::bpe {
namespace {

// A SAX handler that builds a document but for `model.vocab` and `model.merges`.
class TokenizerJsonHandler {
 public:
  TokenizerJsonHandler(Json& document, Spec& spec) : document_(document), spec_(spec) {}

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(int64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& /*text*/) { return scalar(value); }
  bool binary(Json::binary_t& /*value*/) { return scalar(nullptr); }

  bool number_unsigned(uint64_t value) {
    if (place_ != Place::kVocab) return scalar(value);
    ids_.push_back(checked_token(static_cast<int64_t>(value), kMaxTokens, "an id in model.vocab"));
    return true;
  }

  bool string(std::string& value) {
    if (place_ == Place::kMerges) {
      append_merge(value, spec_.merges);
    } else if (place_ == Place::kMergePair) {
      spec_.merges.push_back(value);
    } else {
      scalar(value);
    }
    return true;
  }

  bool key(std::string& name) {
    if (place_ == Place::kVocab) {
      spellings_.push_back(name);
    } else {
      key_ = name;
    }
    return true;
  }

  bool start_object(size_t /*size*/) {
    return at_model_key("vocab") ? enter(Place::kVocab) : open(Json::object());
  }

  bool start_array(size_t /*size*/) {
    if (place_ == Place::kMerges) {
      pair_begin_ = spec_.merges.size();
      return enter(Place::kMergePair);
    }
    return at_model_key("merges") ? enter(Place::kMerges) : open(Json::array());
  }

  bool end_object() { return close(); }

  bool end_array() {
    if (place_ != Place::kMergePair) return close();
    if (spec_.merges.size() != pair_begin_ + 2) fail("merge {} is not two tokens", pair_begin_ / 2);
    return enter(Place::kMerges);
  }

  static bool parse_error(size_t position, const std::string& /*token*/,
                          const Json::exception& /*error*/) {
    fail("not valid JSON at byte {}; if the file is cut short, download it again", position);
  }

  // Puts the vocabulary in the order of its ids.
  void finish() {
    std::vector<std::string_view> by_id;
    for (size_t entry = 0; entry < ids_.size(); ++entry) {
      const auto id = static_cast<size_t>(ids_[entry]);
      if (id >= by_id.size()) by_id.resize(id + 1);
      if (!by_id[id].empty()) fail("model.vocab gives the id {} to two tokens", id);
      by_id[id] = spellings_[entry];
    }
    for (const std::string_view spelling : by_id) {
      spec_.tokens.push_back(spelling);
      spec_.types.push_back(spelling.empty() ? TokenType::kUnused : TokenType::kNormal);
    }
  }

 private:
  enum class Place { kDocument, kVocab, kMerges, kMergePair };

  bool at_model_key(std::string_view name) const {
    return place_ == Place::kDocument && open_.size() == 2 && section_ == "model" && key_ == name;
  }

  bool enter(Place place) {
    place_ = place;
    return true;
  }

  Json& store(Json value) {
    if (place_ == Place::kVocab) fail("model.vocab holds a value that is not an id");
    if (place_ != Place::kDocument) fail("model.merges holds a value that is not a token");
    if (open_.empty()) return document_ = std::move(value);
    if (open_.back()->is_array()) return open_.back()->emplace_back(std::move(value));
    // Appending skips the ordered map's linear search for the key.
    return open_.back()->get_ref<Json::object_t&>().emplace_back(key_, std::move(value)).second;
  }

  bool scalar(Json value) {
    store(std::move(value));
    return true;
  }

  bool open(Json container) {
    if (open_.size() == kMaxJsonDepth) fail("nested more than {} deep", kMaxJsonDepth);
    if (open_.size() == 1) section_ = key_;
    open_.push_back(&store(std::move(container)));
    return true;
  }

  bool close() {
    if (place_ == Place::kDocument) open_.pop_back();
    return enter(Place::kDocument);
  }

  Json& document_;
  Spec& spec_;
  Place place_ = Place::kDocument;
  std::vector<Json*> open_;
  std::string section_;  // the top-level key being read
  std::string key_;
  size_t pair_begin_ = 0;
  StringList spellings_;
  std::vector<Token> ids_;
};

}  // namespace

Json stream_tokenizer_json(std::string_view text, Spec& spec) {
  Json document;
  TokenizerJsonHandler handler(document, spec);
  Json::sax_parse(text, &handler);
  handler.finish();
  return document;
}

}  // namespace lathe::bpe
