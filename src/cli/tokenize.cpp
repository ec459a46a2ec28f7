#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/input.h"
#include "cli/model_argument.h"
#include "flags/engine_flags.h"
#include "formats/checkpoint.h"
#include "host/model_paths.h"
#include "server/statistics.h"
#include "text/tokenizer.h"

namespace lathe::cli {
namespace {

struct TokenizeArguments {
  std::string model;
  KeyOverrides overrides;
  std::optional<std::string> text;
  std::optional<std::string> file;
  bool pieces = false;
  bool no_bos = false;
  bool no_parse_special = false;
  bool json = false;
};

// The tokenizer reports a text that is past its limit.
std::string text_to_tokenize(const TokenizeArguments& arguments) {
  if (arguments.text) return *arguments.text;
  const std::string file = arguments.file.value_or("-");
  const std::string bytes = read_input(file, Tokenizer::kMaxTextBytes);
  return file == "-" ? bytes : std::string(DecodedText(bytes, file).view());
}

// As a C string literal, so that a piece stays on its line and cannot drive the terminal.
std::string quote_piece(std::string_view piece) {
  constexpr std::string_view kSpecial = "\n\r\t\"\\";
  constexpr std::string_view kEscapes = "nrt\"\\";
  std::string quoted = "\"";
  while (!piece.empty()) {
    const std::string_view character = piece.substr(0, utf8::character_length(piece));
    size_t used = 1;
    if (const size_t special = kSpecial.find(piece[0]); special != std::string_view::npos) {
      quoted += {'\\', kEscapes[special]};
    } else if (character.empty() || utf8::printable(character) != character) {
      quoted += fmt::format("\\x{:02x}", static_cast<uint8_t>(piece[0]));
    } else {
      quoted += character;
      used = character.size();
    }
    piece.remove_prefix(used);
  }
  return quoted + '"';
}

std::string format_tokens(const std::vector<Token>& tokens, const Tokenizer& tokenizer,
                          const TokenizeArguments& arguments) {
  if (arguments.json) {
    Json list = Json::array();
    for (const Token token : tokens) {
      list.push_back(arguments.pieces ? server::piece_json(token, tokenizer) : Json(token));
    }
    return dump_json({{"tokens", std::move(list)}}) + '\n';
  }
  std::string output;
  for (const Token token : tokens) {
    output += arguments.pieces
                  ? fmt::format("{:>6}  {}\n", token, quote_piece(tokenizer.piece(token)))
                  : fmt::format("{}{}", output.empty() ? "" : " ", token);
  }
  return arguments.pieces ? output : output + '\n';
}

void tokenize(const TokenizeArguments& arguments) {
  if (arguments.text && arguments.file) fail<UsageError>("give either TEXT or -f FILE, not both");
  if (!arguments.text && !arguments.file && isatty(STDIN_FILENO) != 0) {
    fail<UsageError>("there is nothing to tokenize; give TEXT or -f FILE, or pipe the text in");
  }
  const Tokenizer tokenizer{open_model(arguments.model, arguments.overrides)};
  std::vector<Token> tokens = tokenizer.encode(
      text_to_tokenize(arguments),
      arguments.no_parse_special ? Tokenizer::Specials::kAsText : Tokenizer::Specials::kParse);
  if (!arguments.no_bos) tokens = tokenizer.with_added_tokens(std::move(tokens));
  fmt::print("{}", format_tokens(tokens, tokenizer, arguments));
}

}  // namespace

void add_tokenize(CLI::App& app) {
  const auto arguments = std::make_shared<TokenizeArguments>();
  CLI::App& command = *app.add_subcommand("tokenize", "Print the token ids of a text");
  add_model_argument(command, arguments->model);
  command
      .add_option_function<std::string>(
          "TEXT", [arguments](const std::string& text) { arguments->text = text; },
          "The text; by default, standard input")
      ->type_name("");
  command.add_option("-f,--file", arguments->file, "Read the text from a file")->type_name("FILE");
  command.add_flag("--pieces", arguments->pieces, "Show each token with its text");
  command.add_flag("--no-bos", arguments->no_bos,
                   "Add no BOS or EOS, even if the model asks for one");
  command.add_flag("--no-parse-special", arguments->no_parse_special,
                   "Read markers such as <|im_end|> as text, as in a chat message");
  command.add_flag("--json", arguments->json, "Print JSON");
  add_override_flag(command, arguments->overrides);
  set_examples(
      command,
      {{"Show each token with its text", R"(lathe tokenize model.gguf "Hello, world" --pieces)"},
       {"Count a file's tokens", "lathe tokenize model.gguf -f prompt.txt | wc -w"}});
  command.callback([arguments] { tokenize(*arguments); });
}

}  // namespace lathe::cli
