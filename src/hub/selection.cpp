#include "hub/selection.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <map>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json_members.h"
#include "base/strings.h"
#include "formats/model_folder.h"

namespace lathe::hub {
namespace {

// Only a model that was trained ternary is published as I2_S, which then loses nothing.
constexpr std::array kPreferredQuants{
    "I2_S", "Q4_K_M", "UD-Q4_K_XL", "Q4_K_S", "Q4_K",  "Q4_0",  "Q5_K_M", "Q5_K_S", "Q5_K", "Q5_0",
    "Q6_K", "Q8_0",   "IQ4_XS",     "IQ4_NL", "TQ2_0", "TQ1_0", "BF16",   "F16",    "FP16", "F32"};

// Whether `text` starts with `pattern`, in which # stands for a digit.
bool starts_like(std::string_view text, std::string_view pattern) {
  const auto same = [](char wanted, char c) {
    return wanted == '#' ? c >= '0' && c <= '9' : wanted == c;
  };
  return text.size() >= pattern.size() &&
         std::equal(pattern.begin(), pattern.end(), text.begin(), same);
}

size_t word_length(std::string_view text) {
  return std::min(text.find_first_of("-_./ "), text.size());
}

// The length of the type name, such as UD-Q4_K_XL, at the start of `text`; 0 if there is none.
size_t quant_length(std::string_view text) {
  constexpr std::array<std::string_view, 12> kHeads{
      "PQ#", "PTQ#", "NVFP#", "I2", "TL#", "Q#", "IQ#", "TQ#", "F##", "BF##", "FP##", "MXFP#"};
  constexpr size_t kLongestSuffix = 3;
  size_t length = text.starts_with("UD-") ? 3 : 0;
  const std::string_view head = text.substr(length, word_length(text.substr(length)));
  const auto fits = [head](std::string_view pattern) {
    return head.size() == pattern.size() && starts_like(head, pattern);
  };
  if (std::ranges::none_of(kHeads, fits)) return 0;
  length += head.size();
  while (text.substr(length).starts_with('_')) {
    const size_t suffix = word_length(text.substr(length + 1));
    if (suffix == 0 || suffix > kLongestSuffix) break;
    length += 1 + suffix;
  }
  return length;
}

std::string last_quant_in(std::string_view stem) {
  const std::string text = ascii::upper_case(stem);
  std::string quant;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = std::string_view(text).substr(at);
    const size_t length = quant_length(rest);
    if (length > 0) quant = rest.substr(0, length);
    at += (length > 0 ? length : word_length(rest)) + 1;
  }
  return quant;
}

bool names_a_head(std::string_view stem) {
  return stem.substr(stem.rfind('/') + 1).starts_with("mtp-");
}

// Whole models have these words too, as in M-MTP-Q4_0, but not at the start.
bool names_a_draft(std::string_view stem) {
  const std::string_view name = stem.substr(stem.rfind('/') + 1);
  return names_a_head(stem) || name.starts_with("eagle3-") || name.starts_with("dflash-") ||
         name.starts_with("dspark-");
}

GgufModel describe_gguf(const std::string& file) {
  constexpr std::string_view kPartSuffix = "-#####-of-#####";
  GgufModel model;
  model.stem = file.substr(0, file.rfind('.'));
  if (model.stem.size() > kPartSuffix.size()) {
    const size_t at = model.stem.size() - kPartSuffix.size();
    if (starts_like(std::string_view(model.stem).substr(at), kPartSuffix)) {
      model.part_count = std::stoul(model.stem.substr(model.stem.rfind('-') + 1));
      model.stem.resize(at);
    }
  }
  model.is_draft = names_a_draft(model.stem);
  if (!model.is_draft) model.quant = last_quant_in(model.stem);
  return model;
}

bool is_projector(const GgufModel& model) {
  return ascii::upper_case(model.stem).find("MMPROJ") != std::string::npos;
}

bool is_text_model(const GgufModel& model) {
  return !is_projector(model) &&
         !(model.quant.empty() &&
           ascii::upper_case(model.stem).find("IMATRIX") != std::string::npos);
}

bool answers_to(const GgufModel& model, const std::string& wanted) {
  const auto names = [&wanted](std::string_view path) {
    const std::string whole = ascii::upper_case(path);
    return whole == wanted || whole.ends_with("/" + wanted);
  };
  return model.quant == wanted || names(model.stem) || names(model.parts.front());
}

std::string tags_of(std::span<const GgufModel> models) {
  return fmt::to_string(fmt::join(transformed(models, &GgufModel::tag), ", "));
}

std::vector<GgufModel> group_parts(const FileNames& files, bool (*is_wanted)(const GgufModel&)) {
  std::map<std::pair<std::string, size_t>, GgufModel> groups;
  for (const std::string& file : files) {
    if (!ascii::upper_case(file).ends_with(".GGUF")) continue;
    const GgufModel model = describe_gguf(file);
    if (!is_wanted(model)) continue;
    groups.try_emplace({model.stem, model.part_count}, model).first->second.parts.push_back(file);
  }
  std::vector<GgufModel> models;
  for (const auto& [key, model] : groups) {
    // Some repositories hold the same model both in one file and in parts.
    if (models.empty() || models.back().stem != model.stem) {
      models.push_back(model);
    } else if (!models.back().is_whole()) {
      models.back() = model;
    }
  }
  std::map<std::string, size_t> uses;
  for (const GgufModel& model : models) ++uses[model.quant];
  for (GgufModel& model : models) {
    model.tag = !model.quant.empty() && uses[model.quant] == 1 ? model.quant : model.stem;
  }
  return models;
}

std::optional<GgufModel> preferred_of(std::vector<GgufModel> all,
                                      std::initializer_list<std::string_view> quants) {
  std::erase_if(all, [](const GgufModel& each) { return !each.is_whole(); });
  for (const std::string_view quant : quants) {
    const auto is_other = [&](const GgufModel& each) { return last_quant_in(each.stem) != quant; };
    if (!std::ranges::all_of(all, is_other)) std::erase_if(all, is_other);
  }
  return all.size() == 1 ? std::optional(all.front()) : std::nullopt;
}

// In capitals, without its folder, its type and what joins them.
std::string bare_name(const GgufModel& model) {
  std::string name = ascii::upper_case(model.stem.substr(model.stem.rfind('/') + 1));
  name.resize(name.rfind(last_quant_in(name)));
  return name.substr(0, name.find_last_not_of("-_.") + 1);
}

}  // namespace

std::vector<GgufModel> gguf_models(const FileNames& files) {
  return group_parts(files, is_text_model);
}

std::vector<GgufModel> gguf_projectors(const FileNames& files) {
  return group_parts(files, is_projector);
}

std::optional<GgufModel> usual_projector(const FileNames& files) {
  return preferred_of(gguf_projectors(files), {"F16", "FP16", "BF16", "F32", "Q8_0"});
}

// Each guess reads the head, so a small type is the better one.
std::optional<GgufModel> usual_head(const FileNames& files, const GgufModel& model) {
  if (model.is_draft) return std::nullopt;
  std::vector<GgufModel> heads = gguf_models(files);
  std::erase_if(heads, [](const GgufModel& each) { return !names_a_head(each.stem); });
  const auto is_another = [&](const GgufModel& head) {
    return bare_name(head) != "MTP-" + bare_name(model);
  };
  if (!std::ranges::all_of(heads, is_another)) std::erase_if(heads, is_another);
  return preferred_of(std::move(heads), {"Q4_K_M", "Q4_0", "Q8_0", "BF16", "F16"});
}

std::vector<GgufModel> matching(std::span<const GgufModel> models, std::string_view quant) {
  std::vector<GgufModel> found;
  if (quant.empty()) {
    for (const char* preferred : kPreferredQuants) {
      found = matching(models, preferred);
      if (!found.empty()) return found;
    }
    std::ranges::copy_if(models, std::back_inserter(found),
                         [](const GgufModel& model) { return !model.is_draft; });
    return found;
  }
  const std::string wanted = ascii::upper_case(quant);
  for (const GgufModel& model : models) {
    if (ascii::upper_case(model.tag) == wanted) return {model};
    if (answers_to(model, wanted)) found.push_back(model);
  }
  return found;
}

GgufModel choose_gguf(std::span<const GgufModel> models, const ModelName& name) {
  const std::vector<GgufModel> found = matching(models, name.quant);
  if (found.size() == 1) return found.front();
  if (models.empty()) fail("{} has no GGUF model; leave out :{}", name.repo, name.quant);
  if (found.empty()) {
    fail("{} has no {}; it has {}", name.repo, name.quant.empty() ? "whole model" : name.quant,
         tags_of(models));
  }
  fail("{} could mean several models; put one of these after the colon: {}", name.text(),
       tags_of(found));
}

bool has_folder_model(const FileNames& files) {
  return files.contains(kConfigFile) &&
         (files.contains(kWeightsFile) || files.contains(kIndexFile));
}

std::vector<std::string> side_files(const FileNames& files) {
  constexpr std::array kNames{"config.json",
                              "generation_config.json",
                              "tokenizer.json",
                              "tokenizer.model",
                              "tokenizer_config.json",
                              "special_tokens_map.json",
                              "added_tokens.json",
                              "chat_template.jinja",
                              "chat_template.json",
                              "preprocessor_config.json",
                              "processor_config.json",
                              "modules.json",
                              "sentence_bert_config.json",
                              "config_sentence_transformers.json"};
  constexpr std::array kModuleFiles{"Pooling/config.json", "LogitScore/config.json",
                                    "Dense/config.json", "Dense/model.safetensors"};
  std::vector<std::string> found;
  for (const std::string& file : files) {
    const auto ends_file = [&](const char* end) { return file.ends_with(end); };
    const bool is_module =
        std::ranges::any_of(kModuleFiles, ends_file) && file.find('/') == file.rfind('/');
    const std::string name =
        file.substr(file.starts_with(kPlainTokenizerFolder) ? kPlainTokenizerFolder.size() : 0);
    if (is_among(name, kNames) || is_module ||
        (file.starts_with("additional_chat_templates/") && file.ends_with(".jinja"))) {
      found.push_back(file);
    }
  }
  return found;
}

std::vector<std::string> shards_of(const Json& index, std::string_view source,
                                   const TensorFilter& wanted) {
  const Json& map = member_of(index, "weight_map");
  if (!map.is_object() || map.empty()) fail("{}: there is no weight_map", source);
  FileNames shards;
  for (const auto& [tensor, shard] : map.get_ref<const Json::object_t&>()) {
    const auto* file = shard.get_ptr<const std::string*>();
    if (file == nullptr || !is_safe_path(*file) || !file->ends_with(".safetensors")) {
      fail("{}: {:.200} is not a safetensors file of this model", source, dump_json(shard));
    }
    if (!wanted || wanted(tensor)) shards.insert(*file);
  }
  return {shards.begin(), shards.end()};
}

bool is_document(std::string_view file) {
  const std::string name = ascii::upper_case(file);
  const std::string extension = std::filesystem::path(name).extension();
  if (contains(name, '/') || !(extension.empty() || extension == ".MD" || extension == ".TXT")) {
    return false;
  }
  return name == "README.MD" || name.starts_with("LICENSE") || name.starts_with("LICENCE") ||
         name.starts_with("NOTICE") || name.starts_with("USE_POLICY");
}

}  // namespace lathe::hub
