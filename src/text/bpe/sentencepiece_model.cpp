#include <cstring>

#include "text/bpe/folder_files.h"
#include "text/excerpt.h"

namespace lathe::bpe {
namespace {

// Steps through the fields of one Protocol Buffers message.
class ProtoFields {
 public:
  explicit ProtoFields(std::string_view message) : rest_(message) {}

  bool next() {
    enum WireType { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };
    if (rest_.empty()) return false;
    const uint64_t tag = take_varint();
    number_ = tag >> 3;
    const uint64_t type = tag & 7;
    if (type > kSized && type != kFixed32) damaged();
    integer_ = type == kVarint ? take_varint() : 0;
    bytes_ = take(type == kSized ? take_varint() : type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0);
    return true;
  }

  uint64_t number() const { return number_; }
  int64_t integer() const { return static_cast<int64_t>(integer_); }
  std::string_view bytes() const { return bytes_; }

  float real() const {
    float value = 0;
    if (bytes_.size() != sizeof value) damaged();
    std::memcpy(&value, bytes_.data(), sizeof value);
    return value;
  }

  [[noreturn]] static void damaged() {
    fail("not a whole SentencePiece model; download it again, or the model's tokenizer.json");
  }

 private:
  std::string_view take(uint64_t count) {
    if (count > rest_.size()) damaged();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t take_varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1).front());
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return value;
    }
    damaged();
  }

  std::string_view rest_;
  uint64_t number_ = 0;
  uint64_t integer_ = 0;
  std::string_view bytes_;
};

int64_t proto_integer(std::string_view message, uint64_t number, int64_t fallback) {
  for (ProtoFields field(message); field.next();) {
    if (field.number() == number) fallback = field.integer();
  }
  return fallback;
}

std::optional<std::string_view> proto_bytes(std::string_view message, uint64_t number) {
  for (ProtoFields field(message); field.next();) {
    if (field.number() == number) return field.bytes();
  }
  return std::nullopt;
}

// The field numbers below are those of sentencepiece_model.proto.
void read_piece(std::string_view piece, Spec& spec) {
  enum Field { kText = 1, kScore = 2, kType = 3 };
  spec.tokens.push_back(proto_bytes(piece, kText).value_or(""));
  spec.types.push_back(checked_type(proto_integer(piece, kType, 1)));
  spec.scores.push_back(0);
  for (ProtoFields field(piece); field.next();) {
    if (field.number() == kScore) spec.scores.back() = field.real();
  }
}

void read_trainer_spec(std::string_view trainer, Spec& spec) {
  enum Field { kModelType = 3, kSpaceAsSuffix = 24, kUnknownId = 40, kBosId = 41, kEosId = 42 };
  constexpr int64_t kBpe = 2;
  if (proto_integer(trainer, kModelType, 1) != kBpe) {
    fail("SentencePiece models other than BPE, such as Unigram, are not supported");
  }
  if (proto_integer(trainer, kSpaceAsSuffix, 0) != 0) {
    fail("treat_whitespace_as_suffix is not supported");
  }
  const auto id = [&](Field field, int64_t fallback) -> std::optional<Token> {
    const int64_t value = proto_integer(trainer, field, fallback);
    if (value < 0) return std::nullopt;
    return checked_token(value, spec.tokens.size(), "a special token");
  };
  spec.unknown = id(kUnknownId, 0);
  spec.bos = id(kBosId, 1);
  if (const auto eos = id(kEosId, 2)) spec.eos.push_back(*eos);
}

void read_normalizer_spec(std::string_view normalizer, Spec& spec) {
  enum Field { kName = 1, kCharacterMap = 2, kAddDummyPrefix = 3, kRemoveExtraSpaces = 4 };
  if (!proto_bytes(normalizer, kCharacterMap).value_or("").empty()) {
    fail("the normalizer {} is not supported",
         excerpt(proto_bytes(normalizer, kName).value_or("")));
  }
  if (proto_integer(normalizer, kRemoveExtraSpaces, 1) != 0) {
    fail("remove_extra_whitespaces is not supported");
  }
  if (proto_integer(normalizer, kAddDummyPrefix, 1) != 0) spec.space_prefix = SpacePrefix::kEach;
}

}  // namespace

void read_sentencepiece_model(std::string_view bytes, Spec& spec) {
  enum Field { kPiece = 1, kTrainerSpec = 2, kNormalizerSpec = 3 };
  const auto trainer = proto_bytes(bytes, kTrainerSpec);
  const auto normalizer = proto_bytes(bytes, kNormalizerSpec);
  if (!trainer || !normalizer) ProtoFields::damaged();
  for (ProtoFields field(bytes); field.next();) {
    if (field.number() == kPiece) read_piece(field.bytes(), spec);
  }
  read_trainer_spec(*trainer, spec);
  read_normalizer_spec(*normalizer, spec);
  spec.alphabet = Alphabet::kCharacters;
  spec.marks_spaces_early = spec.byte_fallback = spec.fuse_unknown = spec.add_bos = true;
  add_tokens_by_type(spec);
}

}  // namespace lathe::bpe
