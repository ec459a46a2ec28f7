#include "cli/model_argument.h"

#include <utility>
#include <vector>

#include "flags/value_flags.h"
#include "host/local_models.h"

namespace lathe::cli {
namespace {

// Moves each positional value one place on, and gives `value` the first place.
void insert_first_positional(CLI::App& command, const std::string& value) {
  std::vector<std::string> carried{value};
  for (CLI::Option* option : command.get_options()) {
    if (!option->get_positional() || carried.empty()) continue;
    std::vector<std::string> displaced = option->results();
    option->clear();
    option->add_result(carried);
    if (option->get_items_expected_max() > 1) {
      option->add_result(displaced);
      displaced.clear();
    }
    carried = std::move(displaced);
  }
  if (!carried.empty()) throw CLI::ExtrasError(carried);
}

}  // namespace

void add_model_argument(CLI::App& command, std::string& model) {
  // CLI11 converts options in the order of their declaration, so this runs before any positional.
  const auto store = [&command](const std::string& text) {
    insert_first_positional(command, text);
  };
  add_value_flag(command, "-m,--model", "MODEL", store, "Another way to give MODEL");
  const auto store_name = [&model](const std::string& text) { model = full_model_name(text); };
  command
      .add_option_function<std::string>(
          "MODEL", store_name,
          "A GGUF file, a Hugging Face folder, org/repo[:quant], or a download's short name")
      ->type_name("")
      ->required();
}

}  // namespace lathe::cli
