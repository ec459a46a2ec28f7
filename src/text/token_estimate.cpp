#include "text/token_estimate.h"

#include "text/tokenizer.h"

namespace lathe {

std::optional<size_t> estimate_tokens_if_over(size_t most, std::string_view text,
                                              const Tokenizer& tokenizer, size_t quick_bytes) {
  constexpr size_t kPieceBytes = 32'768;
  constexpr size_t kTokensForACut = 64;  // more than cutting a word or a marker adds
  if (text.size() <= quick_bytes) return std::nullopt;
  size_t count = 0;
  for (size_t done = 0; done < text.size();) {
    const std::string_view piece = text.substr(done, kPieceBytes);
    count += tokenizer.encode(piece, Tokenizer::Specials::kParse).size();
    done += piece.size();
    most += kTokensForACut;
    if (count > most) return count * text.size() / done;
  }
  return std::nullopt;
}

}  // namespace lathe
