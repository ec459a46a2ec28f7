#include "formats/embedding_modules.h"

#include <array>

#include "base/error.h"
#include "base/json_members.h"
#include "base/strings.h"

namespace lathe {
namespace {

constexpr size_t kMostDenseModules = 8;

struct PoolingMode {
  const char* word;  // the value of `pooling_mode`
  const char* flag;  // older configs have one for each mode
  StoredPooling pooling;
};

constexpr std::array kPoolingModes{
    PoolingMode{"mean", "pooling_mode_mean_tokens", StoredPooling::kMean},
    PoolingMode{"cls", "pooling_mode_cls_token", StoredPooling::kFirst},
    PoolingMode{"lasttoken", "pooling_mode_lasttoken", StoredPooling::kLast},
};

StoredPooling pooling_of_config(const Json& config, const std::filesystem::path& source) {
  std::vector<Json> modes;
  for (const auto& [key, value] : config.items()) {
    if (key.starts_with("pooling_mode_") && value == true) modes.emplace_back(key);
    if (key != "pooling_mode") continue;
    for (const Json& word : value) modes.push_back(word);
  }
  for (const PoolingMode& known : kPoolingModes) {
    if (modes.size() == 1 && (modes[0] == known.word || modes[0] == known.flag)) {
      return known.pooling;
    }
  }
  fail("{} asks for {:.120}, but lathe pools by one of mean, cls and lasttoken", source.string(),
       dump_json(modes));
}

// "Pooling" for "sentence_transformers.models.Pooling".
std::string class_in(const Json& object, std::string_view key) {
  const std::string name = text_in(object, key);
  return name.substr(name.rfind('.') + 1);
}

bool has_tanh(const Json& config, const std::filesystem::path& source) {
  const std::string function =
      config.contains("activation_function") ? class_in(config, "activation_function") : "Tanh";
  const auto is_for_pooled = [&](const char* key) {
    return is_among(text_in(config, key), {"", "sentence_embedding"});
  };
  if (!is_among(function, {"Tanh", "Identity"}) || member_of(config, "use_residual") == true ||
      !is_for_pooled("module_input_name") || !is_for_pooled("module_output_name")) {
    fail(
        "{}: lathe runs a Dense module only on the pooled vector, with no residual, and with "
        "Tanh or Identity",
        source.string());
  }
  return function == "Tanh";
}

std::vector<size_t> answer_tokens(const Json& config, const std::filesystem::path& source) {
  std::vector<size_t> tokens;
  for (const char* key : {"true_token_id", "false_token_id"}) {
    const Json& id = member_of(config, key);
    if (id.is_null() && !tokens.empty()) break;
    if (!id.is_number_unsigned()) fail("{}: {} must be a token's id", source.string(), key);
    tokens.push_back(id.get<size_t>());
  }
  return tokens;
}

void add_module(const Checkpoint& folder, const Json& module, EmbeddingModules& modules) {
  const std::string list = folder.path() / "modules.json";
  const std::string kind = class_in(module, "type");
  if (kind == "Transformer") return;
  const bool is_pooled = modules.pooling && modules.pooling != StoredPooling::kRank;
  if (kind == "Normalize" && is_pooled) {
    modules.normalizes = true;
    return;
  }
  const bool fits =
      kind == "Dense" ? is_pooled && !modules.normalizes && modules.dense.size() < kMostDenseModules
                      : !modules.pooling && is_among(kind, {"Pooling", "LogitScore"});
  if (!fits) {
    fail("{} has the module \"{:.80}\", which lathe does not run, or not in that place", list,
         text_in(module, "type"));
  }
  const std::string name = text_in(module, "path");
  if (name.empty() || name == ".." || name.find_first_of({'/', '\0'}) != std::string::npos) {
    fail("{}: the path of {} is not the name of a folder beside it", list, kind);
  }
  const std::filesystem::path source = folder.path() / name / "config.json";
  const Json config = folder.side_file(name + "/config.json");
  if (!config.is_object())
    fail("{} is missing or is not a JSON object; fetch it, as `lathe pull` does", source.string());
  if (kind == "Dense") {
    modules.dense.push_back({name, has_tanh(config, source)});
  } else if (kind == "Pooling") {
    modules.pooling = pooling_of_config(config, source);
    modules.pools_prompt = member_of(config, "include_prompt") != false;
  } else {
    modules.pooling = StoredPooling::kRank;
    modules.answer_tokens = answer_tokens(config, source);
  }
}

}  // namespace

EmbeddingModules read_embedding_modules(const Checkpoint& checkpoint) {
  const Json list = checkpoint.side_file("modules.json");
  if (!list.is_null() && !list.is_array())
    fail("{} is not a JSON array", (checkpoint.path() / "modules.json").string());
  EmbeddingModules modules;
  for (const Json& module : list) add_module(checkpoint, module, modules);
  return modules;
}

}  // namespace lathe
