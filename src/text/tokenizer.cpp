#include "text/tokenizer.h"

#include <array>
#include <mutex>

#include "base/strings.h"
#include "base/units.h"
#include "formats/checkpoint.h"
#include "text/bpe/encoder.h"
#include "text/grammar/token_index.h"
#include "text/reply/markup.h"

namespace lathe {
namespace {

// Models end a turn, or the middle of a file, with these, whether or not their files say so.
constexpr auto kEndOfTurnMarkers = std::to_array<std::string_view>({"<|im_end|>",
                                                                    "<|eot_id|>",
                                                                    "<|eom_id|>",
                                                                    "<|end|>",
                                                                    "<end_of_turn>",
                                                                    "<turn|>",
                                                                    "<|endoftext|>",
                                                                    "<|end_of_text|>",
                                                                    "<｜end▁of▁sentence｜>",
                                                                    "<eos>",
                                                                    "</s>",
                                                                    "<end_of_utterance>",
                                                                    "<EOT>",
                                                                    "▁<EOT>",
                                                                    "<|fim_pad|>",
                                                                    "<|fim_repo|>",
                                                                    "<|repo_name|>",
                                                                    "<|file_sep|>",
                                                                    "<|file_separator|>",
                                                                    "<fim_pad>",
                                                                    "<fim-pad>",
                                                                    "<repo_name>",
                                                                    "<reponame>",
                                                                    "<file_sep>"});

bpe::TracedText trace_as(std::string_view text, char origin) {
  if (text.size() > Tokenizer::kMaxTextBytes) {
    fail("the text is longer than the {} that can be tokenized at once; split it",
         format_bytes(Tokenizer::kMaxTextBytes));
  }
  return {std::string(text), std::string(text.size(), origin)};
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const bpe::Spec& spec)
      : vocabulary(spec),
        encoder(spec, vocabulary),
        bos(spec.bos),
        endings(spec.eos),
        trailing(spec.trailing),
        between(spec.between),
        marks_second_text(spec.marks_second_text),
        add_bos(spec.add_bos),
        adds_space_prefix(spec.space_prefix != bpe::SpacePrefix::kNever ||
                          spec.algorithm == bpe::Algorithm::kWordPiece) {
    if (!spec.eos.empty()) eos = spec.eos.front();
    add_markers(kEndOfTurnMarkers, endings);
    const auto has_marker = [this](std::string_view name) { return marker(name).has_value(); };
    for (const reply::Markup& markup : reply::markups_of_vocabulary(has_marker)) {
      std::vector<Token> own;
      add_markers(reply::markers_in(markup.own_markers), own);
      std::erase_if(endings, [&](Token token) { return is_among(token, own); });
      shown.insert(shown.end(), own.begin(), own.end());
      add_markers(reply::markers_in(markup.other_markers), shown);
      add_markers(reply::markers_in(markup.endings), endings);
    }
  }

  std::optional<Token> marker(std::string_view name) const {
    const Token token = vocabulary.find(name);
    return holds(token) && !vocabulary.is_text(token) ? std::optional(token) : std::nullopt;
  }

  void add_markers(std::span<const std::string_view> names, std::vector<Token>& tokens) const {
    for (const std::string_view name : names) {
      if (const std::optional<Token> token = marker(name)) tokens.push_back(*token);
    }
  }

  bool holds(Token token) const {
    return token >= 0 && static_cast<size_t>(token) < vocabulary.size();
  }

  bpe::Vocabulary vocabulary;
  bpe::Encoder encoder;
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> endings;
  std::vector<Token> shown;  // in replies, even if they are control tokens
  std::vector<Token> trailing;
  std::vector<Token> between;
  bool marks_second_text;
  bool add_bos;
  bool adds_space_prefix;
  mutable std::once_flag indexing;
  mutable std::shared_ptr<const grammar::TokenIndex> token_index;
};

Tokenizer::Tokenizer(const Checkpoint& checkpoint)
    : Tokenizer(checkpoint.container() == Container::kGguf
                    ? bpe::read_gguf_spec(checkpoint.metadata())
                    : bpe::read_folder_spec(checkpoint)) {}

Tokenizer::Tokenizer(const bpe::Spec& spec)
    : parts_(bpe::naming_source(spec.source, [&] {
        bpe::validate(spec);
        return std::make_unique<const Parts>(spec);
      })) {}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::encode(std::string_view text, Specials specials) const {
  const bool parse = specials == Specials::kParse;
  return parts_->encoder.encode(
      trace_as(text, parse ? bpe::TracedText::kTemplate : bpe::TracedText::kRequest));
}

std::vector<Token> Tokenizer::encode(const MarkedText& text) const {
  bpe::TracedText traced = trace_as(text.text, bpe::TracedText::kTemplate);
  for (const MarkedText::Span& span : text.from_request) {
    for (size_t at = span.begin; at < span.end; ++at) {
      traced.origins.at(at) = bpe::TracedText::kRequest;
    }
  }
  return parts_->encoder.encode(traced);
}

std::optional<Token> Tokenizer::single_token(std::string_view text) const {
  const std::vector<Token> tokens = encode(text, Specials::kParse);
  return tokens.size() == 1 ? std::optional(tokens.front()) : std::nullopt;
}

std::vector<Token> Tokenizer::with_bos(std::vector<Token> tokens) const {
  if (parts_->add_bos && parts_->bos && (tokens.empty() || tokens.front() != parts_->bos)) {
    tokens.insert(tokens.begin(), *parts_->bos);
  }
  return tokens;
}

std::span<const Token> Tokenizer::trailing_tokens() const { return parts_->trailing; }

std::vector<Token> Tokenizer::with_added_tokens(std::vector<Token> tokens) const {
  tokens = with_bos(std::move(tokens));
  tokens.insert(tokens.end(), parts_->trailing.begin(), parts_->trailing.end());
  return tokens;
}

std::span<const Token> Tokenizer::pair_separator() const { return parts_->between; }

bool Tokenizer::marks_second_text() const { return parts_->marks_second_text; }

std::string_view Tokenizer::piece(Token token) const {
  return parts_->holds(token) ? parts_->vocabulary.piece(token) : std::string_view();
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) text += piece(token);
  if (adds_space_prefix() && text.starts_with(' ')) text.erase(0, 1);
  return text;
}

bool Tokenizer::adds_space_prefix() const { return parts_->adds_space_prefix; }

size_t Tokenizer::size() const { return parts_->vocabulary.size(); }

std::optional<Token> Tokenizer::bos() const { return parts_->bos; }

std::optional<Token> Tokenizer::eos() const { return parts_->eos; }

bool Tokenizer::is_control(Token token) const {
  if (!parts_->holds(token)) return false;
  const bpe::TokenType type = parts_->vocabulary.type(token);
  if (type != bpe::TokenType::kControl) return type == bpe::TokenType::kUnknown;
  return !is_among(token, parts_->shown);
}

bool Tokenizer::ends_generation(Token token) const { return is_among(token, parts_->endings); }

std::shared_ptr<const grammar::TokenIndex> Tokenizer::token_index() const {
  std::call_once(parts_->indexing,
                 [&] { parts_->token_index = std::make_shared<const grammar::TokenIndex>(*this); });
  return parts_->token_index;
}

}  // namespace lathe
