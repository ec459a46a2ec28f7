#include "vision/image_settings.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"

namespace lathe::vision {

ImageSettings::ImageSettings(const Checkpoint& checkpoint) : settings_(checkpoint) {
  if (settings_.from_gguf()) return;
  source_ = checkpoint.path() / "preprocessor_config.json";
  Json config = checkpoint.side_file("preprocessor_config.json");
  // Newer transformers save it inside the processor's file.
  if (const Json outer = config.is_null() ? checkpoint.side_file("processor_config.json") : Json();
      outer.contains("image_processor")) {
    source_ = checkpoint.path() / "processor_config.json";
    config = outer.at("image_processor");
  }
  if (config.is_null()) {
    log::warning("{} is missing, so images get their family's usual size limits", source_);
  } else if (!config.is_object()) {
    fail("{}: the image settings are not a JSON object; download the file again", source_);
  }
  config_ =
      std::make_shared<Json>(config.contains("media_proc_cfg") ? config["media_proc_cfg"] : config);
}

Json ImageSettings::value(const Name& key) const {
  if (settings_.from_gguf()) return settings_.value(key);
  const Json::json_pointer pointer(key.folder);
  return !key.folder.empty() && config_->contains(pointer) ? config_->at(pointer) : Json();
}

void ImageSettings::refuse(const Name& key, std::string_view problem) const {
  if (settings_.from_gguf()) settings_.refuse(key, problem);
  fail("{}: {} {}", source_, key.folder.substr(1), problem);
}

std::optional<size_t> ImageSettings::count(const Name& key) const {
  const Json found = value(key);
  if (found.is_null()) return std::nullopt;
  if (!found.is_number_integer() || found < 1 || found > Settings::kMaxCount) {
    refuse(key, fmt::format("must be a whole number from 1 to {}", Settings::kMaxCount));
  }
  return found.get<size_t>();
}

std::optional<bool> ImageSettings::flag(const Name& key) const {
  const Json found = value(key);
  if (found.is_null()) return std::nullopt;
  if (!found.is_boolean()) refuse(key, "must be true or false");
  return found.get<bool>();
}

PixelScale ImageSettings::pixel_scale(PixelScale usual) const {
  const auto read = [&](const Name& key, double least, std::array<float, Image::kChannels>& out) {
    const Json found = value(key);
    for (size_t i = 0; !found.is_null() && i < out.size(); ++i) {
      const bool is_number = found.is_array() && found.size() == out.size() && found[i].is_number();
      const double number = is_number ? found[i].get<double>() : NAN;
      if (!(number >= least && number <= 1)) {
        refuse(key, fmt::format("must be three numbers from {} to 1", least));
      }
      out[i] = number;
    }
  };
  PixelScale scale = usual;
  read({"vision.image_mean", "/image_mean"}, 0, scale.mean);
  read({"vision.image_std", "/image_std"}, 0.001, scale.deviation);
  return scale;
}

void ImageSettings::expect(const std::string& folder_key, std::string_view wanted) const {
  const Name key{"", folder_key};
  const Json found = value(key);
  if (found.is_null() || dump_json(found) == wanted) return;
  refuse(key, fmt::format("is {:.40}, but lathe runs this encoder only with {}", dump_json(found),
                          wanted));
}

void ImageSettings::expect_usual_steps(Filter filter) const {
  for (const char* step : {"/do_resize", "/do_rescale", "/do_normalize"}) expect(step, "true");
  // As Pillow numbers them.
  expect("/resample", filter == Filter::kLanczos ? "1" : filter == Filter::kBilinear ? "2" : "3");
}

}  // namespace lathe::vision
