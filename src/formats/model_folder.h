#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "formats/tensor.h"

// The layout of a Hugging Face model folder. In the hub's cache its files are links into blobs/,
// so no path here is ever resolved.
namespace lathe {

// In any letter case; `extension` is in lower case, with its dot.
bool has_extension(const std::filesystem::path& path, std::string_view extension);

// Also true of a broken link or a forbidden path, so that opening it reports the real cause.
bool is_present(const std::filesystem::path& path);

// Where a model whose own tokenizer is Python code has the same one in the usual files.
constexpr std::string_view kPlainTokenizerFolder = "tokenizer-compat/";

// A file beside the weights. A folder without a tokenizer.json takes those of its plain tokenizer.
std::filesystem::path side_path(const std::filesystem::path& folder, std::string_view name);

struct Shard {
  std::filesystem::path path;
  std::vector<std::string> listed_tensors;  // what the index says that it holds
};

Json read_folder_config(const std::filesystem::path& folder);
// Throws unless the folder with that config.json has float or ternary weights, or MXFP4 experts.
void refuse_quantized_folder(const std::filesystem::path& folder, const Json& config);

// The safetensors files of a folder that may hold a wanted tensor, in order. All of them exist.
std::vector<Shard> find_shards(const std::filesystem::path& folder,
                               const TensorFilter& wanted = {});

}  // namespace lathe
