#include "text/grammar/grammar.h"

#include <utility>

#include "text/grammar/matcher.h"
#include "text/tokenizer.h"

namespace lathe {

struct Grammar::Parts {
  Pattern pattern;
  std::shared_ptr<const grammar::TokenIndex> index;
  bool drops_first_space;
};

Grammar::Grammar(const Pattern& pattern, const Tokenizer& tokenizer, bool drops_first_space)
    : parts_(std::make_unique<const Parts>(Parts{
          pattern, tokenizer.token_index(), drops_first_space && tokenizer.adds_space_prefix()})) {
  if (!pattern.node().fits(0)) fail<SchemaError>("no reply has the form that is asked for");
  if (parts_->index->endings.empty()) {
    fail<SchemaError>("the model has no token that ends a reply, so no format can be enforced");
  }
}

Grammar::~Grammar() = default;

struct GrammarState::Parts {
  Parts(std::shared_ptr<const Grammar> source, const Grammar::Parts& parts)
      : owner(std::move(source)),
        matcher(parts.pattern.node(), *parts.index, parts.drops_first_space) {}

  std::shared_ptr<const Grammar> owner;
  grammar::Matcher matcher;
};

GrammarState::GrammarState(std::shared_ptr<const Grammar> grammar) {
  const Grammar::Parts& parts = *grammar->parts_;
  parts_ = std::make_unique<Parts>(std::move(grammar), parts);
}

GrammarState::GrammarState(GrammarState&&) noexcept = default;
GrammarState::~GrammarState() = default;

void GrammarState::mask(std::span<float> logits) { parts_->matcher.allowed().keep_in(logits); }

void GrammarState::advance(Token token) { parts_->matcher.advance(token); }

}  // namespace lathe
