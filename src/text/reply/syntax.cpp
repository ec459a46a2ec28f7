#include "text/reply/syntax.h"

#include <cstdint>
#include <string>
#include <utility>

#include "base/strings.h"

namespace lathe::reply {
namespace {

// Sequences that hold it are as impossible, and choices pass over them.
Pattern no_text_at_all() { return Pattern::choice({}); }

Pattern next_block(const Framing& framing) {
  return literal(fmt::format("{}{}", framing.reasoning_close, framing.blocks->start));
}

Pattern reasoning_without_calls(const Syntax& syntax) {
  std::vector<std::string> markers = syntax.call_markers();
  markers.emplace_back(syntax.framing->reasoning_close);
  return Pattern::text_without(markers, syntax.reasoning_budget.value_or(SIZE_MAX));
}

// A model sometimes forgets to close its reasoning, and ends its reply with calls all the same.
Pattern reasoning_before_calls(const Syntax& syntax) {
  if (syntax.calls_may_interrupt_reasoning()) return reasoning_without_calls(syntax);
  return Pattern::text_without({std::string(syntax.framing->reasoning_close)},
                               syntax.reasoning_budget.value_or(SIZE_MAX));
}

Pattern through_reasoning(const Syntax& syntax) {
  const std::string close(syntax.framing->reasoning_close);
  if (syntax.calls_may_interrupt_reasoning()) {
    return Pattern::sequence({reasoning_without_calls(syntax), literal(close)});
  }
  return Pattern::text_through(close, syntax.reasoning_budget.value_or(SIZE_MAX));
}

// Opens the reasoning unless the prompt has. `alone` is for a reply that has none.
Pattern with_reasoning(const Syntax& syntax, const Pattern& reasoning_and_rest,
                       const Pattern& alone) {
  if (syntax.reasoning != Syntax::Reasoning::kOptional) return reasoning_and_rest;
  const Framing& framing = *syntax.framing;
  const Pattern space = framing.blocks != nullptr ? Pattern::sequence({}) : Pattern::whitespace();
  return Pattern::choice(
      {Pattern::sequence({space, literal(framing.reasoning_open), reasoning_and_rest}), alone});
}

Pattern up_to_answer(const Syntax& syntax, const Pattern& after_reasoning, const Pattern& alone) {
  return with_reasoning(syntax, Pattern::sequence({through_reasoning(syntax), after_reasoning}),
                        alone);
}

std::vector<std::string> markers_that_end_text(const Syntax& syntax) {
  std::vector<std::string> markers = syntax.call_markers();
  const auto own = markers_in(syntax.framing->markup.own_markers);
  markers.insert(markers.end(), own.begin(), own.end());
  return markers;
}

// A model that has been shown tags as text, and may not call, would misspell them to get past a
// mask. So it cannot even begin one where it is likeliest to.
Pattern free_text(const Syntax& syntax, std::vector<std::string> markers) {
  if (syntax.calls != Syntax::Calls::kForbidden || syntax.format == nullptr ||
      syntax.format->markup.stray_markers.empty()) {
    return Pattern::text_without(std::move(markers));
  }
  markers.emplace_back("<tool");
  static const Pattern first = [] {
    std::string bytes;
    for (int byte = '!'; byte <= UINT8_MAX; ++byte) {
      if (byte != '<') bytes += static_cast<char>(byte);
    }
    return one_of(bytes);
  }();
  return Pattern::sequence(
      {Pattern::whitespace(),
       Pattern::optional(Pattern::sequence({first, Pattern::text_without(std::move(markers))}))});
}

bool is_structured(const Syntax& syntax) {
  return syntax.json_answer || syntax.calls == Syntax::Calls::kRequired;
}

Pattern calls_or_json(const Syntax& syntax, const Pattern& calls) {
  if (syntax.calls == Syntax::Calls::kRequired || !syntax.json_answer) return calls;
  return Pattern::choice({calls, *syntax.json_answer});
}

Pattern reply_between_tags(const Syntax& syntax, const Pattern& calls) {
  std::vector<std::string> markers = markers_that_end_text(syntax);
  const bool is_free = !is_structured(syntax);
  const Pattern text = is_free ? free_text(syntax, markers) : Pattern::whitespace();
  const Pattern rest = is_free ? Pattern::optional(calls) : calls_or_json(syntax, calls);
  if (syntax.reasoning == Syntax::Reasoning::kAbsent) return Pattern::sequence({text, rest});

  // Otherwise reasoning could pass for an answer, and escape its budget.
  markers.emplace_back(syntax.framing->reasoning_open);
  const Pattern alone = is_free ? free_text(syntax, markers) : text;
  Pattern whole = Pattern::sequence({up_to_answer(syntax, text, alone), rest});
  if (syntax.calls == Syntax::Calls::kForbidden) return whole;
  const Pattern interrupted = Pattern::sequence({reasoning_before_calls(syntax), calls});
  return Pattern::choice({whole, with_reasoning(syntax, interrupted, no_text_at_all())});
}

Pattern reply_of_blocks(const Syntax& syntax, const Pattern& calls) {
  const Framing& framing = *syntax.framing;
  const Pattern nothing = Pattern::sequence({});
  const Pattern start = literal(framing.blocks->start);
  const Pattern next = next_block(framing);
  const Pattern header = Pattern::choice(transformed(framing.blocks->answer_headers, literal));
  const Pattern call_blocks = syntax.calls_are_blocks() ? calls : no_text_at_all();
  const Pattern calls_in_text = syntax.calls_are_blocks() ? no_text_at_all() : calls;
  const Pattern later_calls = Pattern::sequence({next, call_blocks});

  const Pattern text = Pattern::text_without(markers_that_end_text(syntax));
  const Pattern answer =
      is_structured(syntax)
          ? Pattern::sequence({Pattern::whitespace(), calls_or_json(syntax, calls_in_text)})
          : Pattern::sequence({text, Pattern::repeated(Pattern::sequence({next, header, text})),
                               Pattern::choice({nothing, calls_in_text, later_calls})});
  const Pattern end = Pattern::optional(literal(framing.reasoning_close));
  if (syntax.entry == Syntax::Entry::kInAnswer) {
    return Pattern::sequence({Pattern::choice({answer, later_calls}), end});
  }
  const bool may_reason = syntax.reasoning != Syntax::Reasoning::kAbsent;
  return Pattern::sequence({syntax.entry == Syntax::Entry::kBeforeBlock ? start : nothing,
                            may_reason ? up_to_answer(syntax, start, nothing) : nothing,
                            Pattern::choice({Pattern::sequence({header, answer}), call_blocks}),
                            end});
}

Pattern at_most(size_t count, const Pattern& part) {
  return Pattern::optional(count == 1 ? part : Pattern::sequence({part, at_most(count - 1, part)}));
}

}  // namespace

bool Syntax::calls_are_blocks() const {
  return format != nullptr && format->framing != nullptr && format->framing->blocks != nullptr;
}

bool Syntax::calls_may_interrupt_reasoning() const {
  return format != nullptr && format->may_interrupt_reasoning;
}

std::vector<std::string> Syntax::call_markers() const {
  if (format == nullptr || calls_are_blocks()) return {};
  return format->markers(tools);
}

std::vector<std::string_view> Syntax::hidden_markers() const {
  std::vector<std::string_view> markers;
  const auto add = [&](std::string_view list) {
    for (const std::string_view marker : markers_in(list)) {
      if (!is_among(marker, markers)) markers.push_back(marker);
    }
  };
  add(framing->markup.own_markers);
  if (format != nullptr) {
    add(format->markup.own_markers);
    add(format->markup.stray_markers);
  }
  for (const Markup& markup : vocabulary_markups) add(markup.own_markers);
  return markers;
}

Pattern pattern_of_calls(const Syntax& syntax) {
  if (syntax.calls == Syntax::Calls::kForbidden) return no_text_at_all();
  const CallFormat& format = *syntax.format;
  const Pattern space = Pattern::whitespace();
  Pattern calls = Pattern::sequence({format.call(syntax.tools), space});
  if (syntax.most_calls > 1 && format.allows_several) {
    Pattern another = calls;
    if (format.is_list) another = Pattern::sequence({literal(","), space, calls});
    if (syntax.calls_are_blocks())
      another = Pattern::sequence({next_block(*syntax.framing), calls});
    calls = Pattern::sequence({calls, syntax.most_calls == SIZE_MAX
                                          ? Pattern::repeated(another)
                                          : at_most(syntax.most_calls - 1, another)});
  }
  if (format.is_list) calls = Pattern::sequence({literal("["), space, calls, literal("]"), space});
  if (!format.calls_open.empty()) {
    calls = Pattern::sequence({literal(format.calls_open), space, calls});
  }
  if (format.calls_close.empty()) return calls;
  return Pattern::sequence({calls, literal(format.calls_close), space});
}

std::optional<Pattern> pattern_of(const Syntax& syntax) {
  const bool limited = syntax.reasoning_budget && syntax.reasoning != Syntax::Reasoning::kAbsent;
  if (!is_structured(syntax) && syntax.format == nullptr && !limited) return std::nullopt;
  const Pattern calls = pattern_of_calls(syntax);
  return syntax.framing->blocks != nullptr ? reply_of_blocks(syntax, calls)
                                           : reply_between_tags(syntax, calls);
}

}  // namespace lathe::reply
