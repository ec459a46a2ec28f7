#include "text/reply/syntax.h"

#include <cstdint>
#include <string>

namespace lathe::reply {
namespace {

Pattern through_reasoning(const Syntax& syntax) {
  return Pattern::text_through(std::string(kReasoningClose),
                               syntax.reasoning_budget.value_or(SIZE_MAX));
}

// Reasoning, then `after_reasoning`; or, in a reply that has none, `alone`.
Pattern with_reasoning(const Syntax& syntax, const Pattern& after_reasoning, const Pattern& alone) {
  if (syntax.reasoning == Syntax::Reasoning::kAbsent) return after_reasoning;
  Pattern rest = Pattern::sequence({through_reasoning(syntax), after_reasoning});
  if (syntax.reasoning != Syntax::Reasoning::kOptional) return rest;
  return Pattern::choice(
      {Pattern::sequence({Pattern::whitespace(), literal(kReasoningOpen), rest}), alone});
}

Pattern one_or_more_calls(const Syntax& syntax) {
  Pattern call = Pattern::sequence({syntax.format->call(syntax.tools), Pattern::whitespace()});
  if (!syntax.several_calls || !syntax.format->allows_several) return call;
  return Pattern::sequence({call, Pattern::repeated(call)});
}

Pattern free_reply(const Syntax& syntax) {
  std::vector<std::string> markers;
  if (syntax.format != nullptr) markers = syntax.format->markers(syntax.tools);
  const Pattern after_reasoning = Pattern::text_without(markers);
  // Otherwise reasoning could pass for an answer, and escape its budget.
  markers.emplace_back(kReasoningOpen);
  Pattern text = with_reasoning(syntax, after_reasoning, Pattern::text_without(markers));
  if (syntax.calls == Syntax::Calls::kForbidden) return text;
  return Pattern::sequence({text, Pattern::optional(one_or_more_calls(syntax))});
}

Pattern structured_reply(const Syntax& syntax) {
  std::vector<Pattern> bodies;
  if (syntax.calls != Syntax::Calls::kForbidden) bodies.push_back(one_or_more_calls(syntax));
  if (syntax.calls != Syntax::Calls::kRequired && syntax.json_answer) {
    bodies.push_back(*syntax.json_answer);
  }
  const Pattern space = Pattern::whitespace();
  return Pattern::sequence({with_reasoning(syntax, space, space), Pattern::choice(bodies)});
}

}  // namespace

std::optional<Pattern> pattern_of(const Syntax& syntax) {
  if (syntax.json_answer || syntax.calls == Syntax::Calls::kRequired) {
    return structured_reply(syntax);
  }
  const bool limited = syntax.reasoning_budget && syntax.reasoning != Syntax::Reasoning::kAbsent;
  if (syntax.format == nullptr && !limited) return std::nullopt;
  return free_reply(syntax);
}

}  // namespace lathe::reply
