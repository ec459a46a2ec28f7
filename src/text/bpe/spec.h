#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/bpe/string_list.h"

namespace lathe {
class Checkpoint;
class Metadata;
}  // namespace lathe

namespace lathe::bpe {

constexpr size_t kMaxTokenBytes = 8192;
constexpr size_t kMostListedIds = 256;  // each token of a reply is compared with every EOS

// How SentencePiece spells a space: U+2581.
constexpr std::string_view kSpaceMark = "▁";

// Numbered as in GGUF and in SentencePiece's own files.
enum class TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

// How a word becomes tokens.
enum class Algorithm { kBpe, kWordPiece, kUnigram };

// What begins a WordPiece token that continues a word.
constexpr std::string_view kContinuationMark = "##";
// The words of a text whose spaces are marked.
constexpr std::string_view kMarkedWordPattern = "▁[^▁]*";

// What encoders' tokenizers do to a text before they look for its words, in this order.
struct Cleaning {
  bool drops_controls = false;  // and makes all white space a plain one
  bool isolates_ideographs = false;
  bool strips_accents = false;
  bool lower_cases = false;
  std::string character_map = {};  // see `CharacterMap`
  bool trims_start = false;
  bool trims_end = false;
  bool squeezes_spaces = false;
  bool splits_at_spaces = false;  // which are dropped, so that each word gets just one
  bool operator==(const Cleaning&) const = default;
};

// What a word is made of before any merge.
enum class Alphabet {
  kBytes,       // byte-level: each byte is spelled as one printable character
  kCharacters,  // SentencePiece: characters, with `kSpaceMark` for a space
};

// Which stretches of text between added tokens get a SentencePiece space in front.
enum class SpacePrefix {
  kNever,
  kFirstIfMissing,  // Metaspace, "first"
  kEachIfMissing,   // Metaspace, "always"
  kEach,            // the Prepend normalizer, and GGUF
};

// What `tokenizer.ggml.pre` names.
struct PreTokenizer {
  std::vector<std::string> patterns;  // each cuts up what the one before it left
  bool nfc = false;
  bool ignore_merges = false;  // a word that is a token is taken whole
  bool operator==(const PreTokenizer&) const = default;
};

// A token that is looked for in the text before the text is split into words.
struct AddedToken {
  Token token = 0;
  bool lstrip = false;  // swallows the white space before it
  bool rstrip = false;
  bool single_word = false;  // not within a word
  bool normalized = false;   // looked for after normalisation
  bool operator==(const AddedToken&) const = default;
};

// A tokenizer as plain data, whichever container it came from.
struct Spec {
  std::string source;  // the file that errors name

  Algorithm algorithm = Algorithm::kBpe;
  Alphabet alphabet = Alphabet::kBytes;
  StringList tokens;  // as the files spell them
  std::vector<TokenType> types;
  std::vector<AddedToken> added;
  StringList merges;          // left, right, left, right..., the first to apply first
  std::vector<float> scores;  // one a token; these order the merges if `merges` is empty

  Cleaning cleaning;
  PreTokenizer pre;
  SpacePrefix space_prefix = SpacePrefix::kNever;
  bool marks_spaces_early = false;  // before `normalized` tokens are looked for, not after
  bool byte_fallback = false;       // an unknown character becomes tokens such as `<0xE2>`
  bool fuse_unknown = false;        // a run of unknown characters is one `unknown`

  std::optional<Token> unknown;
  std::optional<Token> bos;
  std::vector<Token> eos;  // the main one first
  bool add_bos = false;
  std::vector<Token> trailing;     // what the file asks to append to a text
  std::vector<Token> between;      // the two texts of a pair, which a cross-encoder reads
  bool marks_second_text = false;  // as a segment of its own, which is BERT's token type 1
  size_t longest_word = 100;       // in characters; to WordPiece, a longer one is unknown
};

Spec read_gguf_spec(const Metadata& keys);
Spec read_folder_spec(const Checkpoint& checkpoint);
// Pads the vocabulary to `size`. Refuses what a GGUF cannot express.
void write_gguf_spec(const Spec& spec, size_t size, Metadata& keys);
// The `lathe.tokenizer.` keys, which hold whatever the standard keys would lose. `plain` is what
// those alone give.
void write_own_keys(const Spec& spec, const Spec& plain, Metadata& keys);
void read_own_keys(const Metadata& keys, Spec& spec);

// Throws if the parts of `spec` disagree or pass a limit.
void validate(const Spec& spec);

// For the readers, whose errors do not yet name the file:
// Narrows an id, which `what` names in the error if it is not below `limit`.
Token checked_token(int64_t id, size_t limit, std::string_view what);
TokenType checked_type(int64_t number);
// Takes a merge written as "left right".
void append_merge(std::string_view line, StringList& merges);
// Lists every control, unknown and user-defined token as added.
void add_tokens_by_type(Spec& spec);
// Some files declare a marker such as `</s>` as BOS or EOS, yet list it as ordinary text.
void make_bos_and_eos_control(Spec& spec);

// Runs `action`, and starts the message of any `Error` with `source` unless it does already.
template <class Action>
auto naming_source(std::string_view source, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(source)) throw;
    fail("{}: {}", source, error.what());
  }
}

}  // namespace lathe::bpe
