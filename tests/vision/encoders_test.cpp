#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "base/mapped_file.h"
#include "device/cpu/cpu_device.h"
#include "models/registry.h"
#include "support/each_isa.h"
#include "support/support.h"
#include "text/tokenizer.h"
#include "vision/network.h"

namespace lathe::vision {
namespace {

using test::data_path;
using test::error_of;
using testing::AllOf;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

// A tiny text model's vocabulary with a projector.
struct Sighted {
  Sighted(const std::string& oracle, const VisionOptions& options = {}, size_t threads = 2,
          const kernels::Kernels& table = kernels::select(""))
      : folder(data_path("oracles/" + oracle)),
        text(folder),
        tokenizer(text),
        width(text.config().at("hidden_size")),
        compute(table, threads),
        vision(find_vision(text, tokenizer, describe(text)->dimensions(), options).load(*device)) {}

  std::shared_ptr<const PreparedImage> prepare(const std::string& image) const {
    return std::make_shared<PreparedImage>(vision->prepare(MappedFile(folder / image).text()));
  }

  std::vector<float> rows(const std::string& image) const {
    const auto encoding = vision->begin(prepare(image));
    while (!encoding->step(*device)) {
    }
    return encoding->take_rows();
  }

  std::filesystem::path folder;
  Checkpoint text;
  Tokenizer tokenizer;
  size_t width;
  Compute compute;
  std::unique_ptr<Device> device = make_cpu_device(compute);
  std::unique_ptr<Vision> vision;
};

constexpr const char* kLargeImage = "../glm5v/330x250.png";  // of more patches than one step takes

void expect_reference_rows(Sighted& model, const Json& expected) {
  const std::string image = expected.at("image");
  SCOPED_TRACE(image);
  const size_t count = expected.at("image_tokens");
  const std::vector<Token> framing =
      model.tokenizer.encode(model.prepare(image)->framing, Tokenizer::Specials::kParse);
  EXPECT_EQ(std::count(framing.begin(), framing.end(), model.vision->placeholder()), count);
  const std::vector<float> rows = model.rows(image);
  ASSERT_EQ(rows.size(), count * model.width);
  EXPECT_THAT(
      std::vector(rows.begin(), rows.begin() + model.width),
      Pointwise(FloatNear(2e-3F), expected.at("first_image_row").get<std::vector<float>>()));
  if (expected.contains("last_image_row")) {
    EXPECT_THAT(
        std::vector(rows.end() - model.width, rows.end()),
        Pointwise(FloatNear(2e-3F), expected.at("last_image_row").get<std::vector<float>>()));
  }
  if (!expected.contains("prompt")) return;

  const std::vector<Token> prompt = expected.at("prompt");
  EXPECT_NE(std::search(prompt.begin(), prompt.end(), framing.begin(), framing.end()),
            prompt.end());
  std::vector<float> mean(model.width);
  for (size_t i = 0; i < rows.size(); ++i) mean[i % model.width] += rows[i] / count;
  EXPECT_THAT(mean,
              Pointwise(FloatNear(2e-3F), expected.at("mean_image_row").get<std::vector<float>>()));
}

class Encoders : public test::EachIsa {};
LATHE_ON_EACH_ISA(Encoders);

TEST_P(Encoders, MoonVitMatchesItsReferenceInEveryContainer) {
  for (const char* file : {"", "mmproj-glm5v.gguf", "mmproj-kimik25.gguf"}) {
    SCOPED_TRACE(file);
    Sighted model("glm5v", {.projector = data_path("oracles/glm5v") / file}, 2, table());
    for (const Json& expected : read_json_file(model.folder / "expected.json")) {
      expect_reference_rows(model, expected);
    }
  }
}

TEST_P(Encoders, TheOthersMatchTheirReferences) {
  for (const std::string oracle : {"idefics3", "gemma4-vision", "gemma4-large-vision",
                                   "gemma4-unified-vision", "glm5-next-vision"}) {
    SCOPED_TRACE(oracle);
    for (const Json& expected : read_json_file(data_path("oracles") / oracle / "expected.json")) {
      VisionOptions options;
      const Json& flags = expected.at("args");
      if (!flags.empty()) options.max_tokens = std::stoul(flags.back().get<std::string>());
      Sighted model(oracle, options, 2, table());
      expect_reference_rows(model, expected);
    }
  }
}

// No family's widths are whole blocks here.
TEST_P(Encoders, Int8StaysNearFloat) {
  for (const char* oracle : {"glm5v", "idefics3", "gemma4-vision", "glm5-next-vision"}) {
    VisionOptions options{.projector = {}, .max_tokens = 80};
    Sighted exact(oracle, options, 2, table());
    options.int8 = true;
    Sighted rounded(oracle, options, 2, table());
    const std::vector<float> wanted = exact.rows(kLargeImage);
    const std::vector<float> found = rounded.rows(kLargeImage);
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      error += std::pow(found.at(i) - wanted[i], 2);
      norm += std::pow(wanted[i], 2);
    }
    EXPECT_GT(error, 0) << oracle;
    EXPECT_LT(std::sqrt(error / norm), 0.03) << oracle;
    EXPECT_NE(exact.vision->identity(), rounded.vision->identity());
  }
}

TEST(Encoding, DependsNeitherOnThreadsNorOnWhatRunsBetweenItsSteps) {
  for (const char* oracle : {"glm5v", "idefics3"}) {
    Sighted model(oracle, {}, 3);
    const auto first = model.vision->begin(model.prepare(kLargeImage));
    std::unique_ptr<Encoding> other;
    do {
      if (!other) other = model.vision->begin(model.prepare("../glm5v/84x56.png"));
      if (other->step(*model.device)) other.reset();
    } while (!first->step(*model.device));
    EXPECT_EQ(first->take_rows(), Sighted(oracle, {}, 1).rows(kLargeImage)) << oracle;
  }
}

TEST(Preprocessing, KeepsAnyShapeWithinTheLimitOfRows) {
  std::mt19937 random(7);
  const auto side = [&] { return 1 + random() % (size_t{2} << random() % 9); };
  for (const char* oracle : {"glm5v", "idefics3", "qwen35-vision", "gemma3-vision", "gemma4-vision",
                             "gemma4-unified-vision", "glm5-next-vision"}) {
    const Checkpoint source = Checkpoint::vision_half(data_path("oracles") / oracle);
    const Encoder encoder = describe_encoder(source);
    const size_t group = encoder.tower.shape.group_side();
    for (int trial = 0; trial < 60; ++trial) {
      Image image{side(), side(), {}};
      image.pixels.resize(image.width * image.height * Image::kChannels);
      const size_t limit = encoder.least_rows + random() % 30;
      SCOPED_TRACE(fmt::format("{}: {} x {} in {}", oracle, image.width, image.height, limit));
      const PreparedImage prepared = encoder.preprocess(image, limit, {"[", "#", "]"});
      size_t groups = 0;
      for (const Image& tile : prepared.tiles) {
        ASSERT_EQ(tile.width % group + tile.height % group, 0);
        groups += tile.width / group * (tile.height / group);
      }
      EXPECT_GT(groups, 0);
      EXPECT_LE(groups, limit);
      EXPECT_EQ(groups, prepared.rows);
      EXPECT_EQ(groups, std::count(prepared.framing.begin(), prepared.framing.end(), '#'));
    }
  }
}

TEST(Preprocessing, MoonVitShrinksNoMoreThanItMust) {
  VisionOptions options;
  for (const auto& [limit, rows] : {std::pair{1000, 80}, {80, 80}, {79, 70}, {12, 12}, {1, 1}}) {
    options.max_tokens = limit;
    EXPECT_EQ(Sighted("glm5v", options).prepare(kLargeImage)->rows, rows) << limit;
  }
}

TEST(Preprocessing, Gemma4FillsItsBudgetWhichTheFlagMayRaise) {
  for (const auto& [limit, rows] : {std::pair{0, 266}, {70, 63}, {1120, 1102}, {5000, 1102}}) {
    const Sighted model("gemma4-unified-vision",
                        {.projector = {}, .max_tokens = static_cast<size_t>(limit)});
    EXPECT_EQ(model.prepare(kLargeImage)->rows, rows) << limit;
  }
}

TEST(Preprocessing, AnImageIsWholeOnlyIfTheTextModelLooksBothWays) {
  EXPECT_TRUE(Sighted("gemma4-large-vision").prepare(kLargeImage)->is_whole);
  EXPECT_FALSE(Sighted("gemma4-vision").prepare(kLargeImage)->is_whole);
}

TEST(Preprocessing, DigestFollowsThePixels) {
  const Sighted model("idefics3");
  EXPECT_EQ(model.prepare(kLargeImage)->digest, model.prepare(kLargeImage)->digest);
  EXPECT_NE(model.prepare(kLargeImage)->digest, model.prepare("../glm5v/100x75.png")->digest);
}

TEST(LoadVision, GivesNothingForATextModel) {
  const Checkpoint text(data_path("oracles/llama"));
  EXPECT_FALSE(find_vision(text, Tokenizer(text), describe(text)->dimensions(), {}).load);
}

TEST(LoadVision, RefusesWhatDoesNotFit) {
  const auto refusal = [](const char* oracle, const char* projector, size_t max_tokens = 0) {
    return error_of([&] { Sighted(oracle, {data_path("oracles") / projector, max_tokens}); });
  };
  EXPECT_THAT(refusal("idefics3", "glm5v/mmproj-glm5v.gguf"),
              AllOf(HasSubstr("of width 64"), HasSubstr("has width 32")));
  EXPECT_THAT(refusal("glm5v", "llama/model.gguf"),
              HasSubstr("llama model with no vision encoder"));
  EXPECT_THAT(refusal("glm5v", "llama"), HasSubstr("llama model with no vision encoder"));
  EXPECT_THAT(refusal("idefics3", "idefics3", 3), HasSubstr("at least 4"));
}

}  // namespace
}  // namespace lathe::vision
