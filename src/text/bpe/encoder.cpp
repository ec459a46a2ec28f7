#include "text/bpe/encoder.h"

#include "text/bpe/normalizer.h"

namespace lathe::bpe {
namespace {

// Appends the added tokens of `source`, and hands each stretch between them to `encode_stretch`
// with whether it is at the start.
template <class EncodeStretch>
void encode_around(const AddedTokens& added, const TracedText& source, std::vector<Token>& tokens,
                   EncodeStretch encode_stretch) {
  const size_t size = source.text.size();
  for (size_t done = 0; done < size;) {
    const auto match = added.next(source, done);
    const size_t end = match ? match->begin : size;
    if (end > done) encode_stretch(source.slice(done, end), done == 0);
    if (match) tokens.push_back(match->token);
    done = match ? match->end : size;
  }
}

}  // namespace

Encoder::Encoder(const Spec& spec, const Vocabulary& vocabulary)
    : alphabet_(spec.alphabet),
      space_prefix_(spec.space_prefix),
      nfc_(spec.pre.nfc),
      marks_spaces_early_(spec.marks_spaces_early),
      splits_at_spaces_(spec.cleaning.splits_at_spaces),
      cleaner_(spec.cleaning),
      raw_added_(collect_added(spec, vocabulary, false)),
      normalized_added_(collect_added(spec, vocabulary, true)),
      splitter_(spec.pre.patterns) {
  if (spec.algorithm == Algorithm::kBpe) merger_.emplace(spec, vocabulary);
  if (spec.algorithm == Algorithm::kWordPiece) word_piece_.emplace(spec, vocabulary);
  if (spec.algorithm == Algorithm::kUnigram) unigram_.emplace(spec, vocabulary);
}

AddedTokens Encoder::collect_added(const Spec& spec, const Vocabulary& vocabulary,
                                   bool normalized) const {
  // Normalising may put a space before a marker, and that space may well be the request's.
  const size_t prefix = normalized && space_prefix_ == SpacePrefix::kEach ? kSpaceMark.size() : 0;
  std::vector<AddedTokens::Entry> entries;
  for (const AddedToken& added : spec.added) {
    if (added.normalized != normalized || vocabulary.spelling(added.token).empty()) continue;
    TracedText name;
    name.append(vocabulary.spelling(added.token), TracedText::kTemplate);
    if (normalized) name = normalize(std::move(name));
    if (name.text.empty()) continue;
    const size_t guarded = vocabulary.is_text(added.token) ? 0 : name.text.size() - prefix;
    entries.push_back({std::move(name.text), added, guarded});
  }
  return AddedTokens(std::move(entries));
}

TracedText Encoder::normalize(TracedText stretch) const {
  stretch = cleaner_.clean(std::move(stretch));
  if (nfc_) stretch = to_nfc(stretch);
  if (marks_spaces_early_) stretch = mark_spaces(stretch, space_prefix_ == SpacePrefix::kEach);
  return stretch;
}

void Encoder::encode_words(TracedText stretch, bool starts_text, std::vector<Token>& tokens) const {
  if (word_piece_) return word_piece_->encode(stretch.text, tokens);
  if (splits_at_spaces_) stretch = with_single_spaces(stretch);
  if (stretch.text.empty()) return;
  if (alphabet_ == Alphabet::kCharacters) {
    const bool wanted = space_prefix_ == SpacePrefix::kEachIfMissing ||
                        (space_prefix_ == SpacePrefix::kFirstIfMissing && starts_text);
    const bool missing = !stretch.text.starts_with(' ') && !stretch.text.starts_with(kSpaceMark);
    stretch = mark_spaces(stretch, wanted && missing);
  }
  Merger::Scratch scratch;
  splitter_.split(stretch.text, [&](std::string_view word) {
    unigram_ ? unigram_->encode(word, tokens) : merger_->encode(word, scratch, tokens);
  });
}

std::vector<Token> Encoder::encode(const TracedText& source) const {
  std::vector<Token> tokens;
  encode_around(raw_added_, source, tokens, [&](TracedText raw, bool starts_text) {
    encode_around(normalized_added_, normalize(std::move(raw)), tokens,
                  [&](TracedText stretch, bool starts_raw) {
                    encode_words(std::move(stretch), starts_text && starts_raw, tokens);
                  });
  });
  return tokens;
}

}  // namespace lathe::bpe
