#include "server/ollama/modelfile.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "server/chat_fields.h"
#include "server/ollama/go_template.h"

namespace lathe::server::ollama {
namespace {

struct ParameterFlag {
  std::string_view parameter;
  std::string_view flag;
};

constexpr auto kParameterFlags = std::to_array<ParameterFlag>({
    {"num_ctx", "ctx-size"},
    {"num_predict", "n-predict"},
    {"temperature", "temp"},
    {"top_k", "top-k"},
    {"top_p", "top-p"},
    {"min_p", "min-p"},
    {"typical_p", "typical"},
    {"repeat_penalty", "repeat-penalty"},
    {"repeat_last_n", "repeat-last-n"},
    {"presence_penalty", "presence-penalty"},
    {"frequency_penalty", "frequency-penalty"},
    {"mirostat", "mirostat"},
    {"mirostat_tau", "mirostat-ent"},
    {"mirostat_eta", "mirostat-lr"},
    {"seed", "seed"},
    {"stop", "reverse-prompt"},
});
// They tune how Ollama uses the machine, or the shifting of a context, and change no answer here.
constexpr std::string_view kParametersWithoutEffect =
    "num_batch num_gpu main_gpu num_thread num_keep use_mmap use_mlock numa low_vram";
constexpr size_t kMostDirectiveBytes = size_t{1} << 20;

void add_parameter(std::string_view name, const Field& value, std::vector<PresetFlag>& flags) {
  if (!value || is_in_list(name, kParametersWithoutEffect)) return;
  const auto* known = std::ranges::find(kParameterFlags, name, &ParameterFlag::parameter);
  if (known == kParameterFlags.end()) value.reject("is not supported; leave it out");
  const std::string key(known->flag);
  if (name != "stop") {
    value.expect(value.json().is_number(), "a number");
    // Ollama's -2 fills the context, as no limit does here.
    const bool has_no_limit = name == "num_predict" && value.number() < 0;
    return flags.push_back({key, has_no_limit ? "-1" : dump_json(value.json())});
  }
  const auto add_stop = [&](const Field& stop) {
    flags.push_back({key, replaced(stop.string(), "\\", "\\\\")});
  };
  if (value.is_string()) return add_stop(value);
  for (const Field& stop : value) add_stop(stop);
}

std::string read_chat_template(const Field& field) {
  if (contains(field.string(), "{%")) return field.string();
  try {
    return jinja_of_go_template(field.string());
  } catch (const Error& error) {
    field.reject(
        fmt::format("cannot be used: {}. Leave TEMPLATE out for the model's own, or write "
                    "it in Jinja",
                    error.what()));
  }
}

std::string_view family_of_flag(std::string_view key) {
  if (key == "chat-template-file") return "chat-template";
  return key == "r" ? "reverse-prompt" : key;
}

}  // namespace

std::vector<PresetFlag> read_directives(const Field& body) {
  std::vector<PresetFlag> flags;
  if (!body["system"].is_empty()) flags.push_back({"system", body["system"].string()});
  for (const Field& message : body["messages"]) {
    const std::string role = read_role(message["role"]);
    message["role"].expect(role != "tool", "system, user or assistant");
    message["images"].refuse("cannot be stored with a model");
    flags.push_back({"message", role + ":" + message["content"].text()});
  }
  if (const Field parameters = body["parameters"]) {
    for (const auto& [name, value] : parameters.members()) add_parameter(name, value, flags);
  }
  size_t bytes = body["template"].text().size();
  for (const PresetFlag& flag : flags) bytes += flag.key.size() + flag.value.size();
  if (bytes > kMostDirectiveBytes) {
    throw RequestError("", fmt::format("the directives are over {} bytes", kMostDirectiveBytes));
  }
  if (!body["template"].is_empty()) {
    flags.push_back({"chat-template", read_chat_template(body["template"])});
  }
  return flags;
}

void inherit(std::vector<PresetFlag>& inherited, const std::vector<PresetFlag>& own) {
  std::erase_if(inherited, [&](const PresetFlag& flag) {
    return is_in_list(flag.key, "a alias") ||
           std::ranges::count(own, family_of_flag(flag.key), &PresetFlag::key) > 0;
  });
  inherited.insert(inherited.end(), own.begin(), own.end());
}

std::string parameters_text(const ServedModel& model, size_t context_size) {
  std::string text = fmt::format("num_ctx {}", context_size);
  for (const PresetFlag& flag : model.preset.flags) {
    for (const auto& [parameter, key] : kParameterFlags) {
      if (is_in_list(parameter, "num_ctx stop") || !is_among(flag.key, {key, parameter})) continue;
      text += fmt::format("\n{} {}", parameter, flag.value);
    }
  }
  for (const std::string& stop : model.service.defaults.stop) text += "\nstop " + dump_json(stop);
  return text;
}

// What it leaves out comes with FROM. So does text that a Modelfile has no way to quote.
std::string modelfile_text(const ServedModel& model, size_t context_size) {
  std::string text = fmt::format("FROM {}\n", model.name());
  const std::string& system = model.service.system_prompt;
  if (!system.empty() && !contains(system + '"', R"("")")) {
    text += fmt::format("SYSTEM \"\"\"{}\"\"\"\n", system);
  }
  const std::string parameters = parameters_text(model, context_size);
  for (const std::string_view line : split_at(parameters, '\n')) {
    if (line.starts_with("stop ") && contains(parameters, '\\')) continue;
    text += fmt::format("PARAMETER {}\n", line);
  }
  return text;
}

}  // namespace lathe::server::ollama
