#include "fuzz/improvise.h"
#include "fuzz/targets.h"
#include "text/reply/replay.h"

namespace lathe::fuzz {
namespace {

reply::Syntax syntax_of(std::string_view words, std::string_view schema) {
  using Reasoning = reply::Syntax::Reasoning;
  using Calls = reply::Syntax::Calls;
  const auto has = [&](std::string_view word) { return contains(words, word); };
  reply::Syntax syntax;
  syntax.format = &reply::kHermesFormat;
  for (const reply::CallFormat* format : reply::all_call_formats()) {
    if (has(format->name)) syntax.format = format;
  }
  if (syntax.format->framing != nullptr) syntax.framing = syntax.format->framing;
  syntax.calls = has("required") ? Calls::kRequired : Calls::kOptional;
  if (has("think")) syntax.reasoning = has("opened") ? Reasoning::kOpened : Reasoning::kOptional;
  if (has("continued")) syntax.reasoning = Reasoning::kContinued;
  if (has("budget")) syntax.reasoning_budget = 3;
  if (has("json")) syntax.json_answer = grammar::schema_pattern("{}");
  syntax.separates_reasoning = !has("inline");

  // As `prepare_chat` gives it.
  Json parameters = parse_json(schema, "the schema");
  if (!parameters.is_object()) fail("the schema is not an object");
  parameters["type"] = "object";
  syntax.tools = {{"f", std::make_shared<const Json>(std::move(parameters)),
                   has("strict") ? Pattern::Strictness::kStrict : Pattern::Strictness::kLoose},
                  reply::tool_of("fg", R"({"type": "object", "properties": {}})")};
  return syntax;
}

reply::Pieces parse_every_way(const reply::Syntax& syntax, std::string_view text) {
  const ReplyParser parser(syntax);
  reply::Pieces whole = reply::replay(parser, {text});
  const size_t half = text.size() / 2;
  require(reply::replay(parser, reply::bytes_of(text)) == whole &&
              reply::replay(parser, {text.substr(0, half), text.substr(half)}) == whole,
          "the pieces are the same however the text is cut");
  for (const ReplyPiece& piece : whole) {
    require(utf8::repair(piece.text) == piece.text, "a piece is UTF-8");
  }
  return whole;
}

}  // namespace

void try_tool_calls(std::string_view input) {
  std::string_view text = input;
  const std::string_view words = take_until(text, "\n");
  const reply::Syntax syntax = syntax_of(words, take_until(text, "\n"));
  const Pattern pattern = reply::pattern_of(syntax).value();  // a parser gets no refused schema
  must_succeed([&] { parse_every_way(syntax, text); });

  const std::optional<std::string> written = improvise(pattern, input, text);
  if (!written) return;
  for (const ReplyPiece& piece : must_succeed([&] { return parse_every_way(syntax, *written); })) {
    if (piece.kind == ReplyPiece::Kind::kCallName) {
      require(piece.text == "f" || piece.text == "fg", *written + " calls a declared tool");
    } else if (piece.kind == ReplyPiece::Kind::kCallArguments) {
      require(Json::accept(piece.text), *written + " gives JSON as its arguments");
    }
  }
}

}  // namespace lathe::fuzz
