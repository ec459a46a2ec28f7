#include "engine/saved/identity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>
#include <vector>

#include "base/digest.h"
#include "base/file_digests.h"
#include "engine/saved/private_folder.h"
#include "formats/adapter.h"

namespace lathe::saved {
namespace {

// Raise it with any change to the bits or the layout of a page. The trials catch most that forget.
constexpr int kArithmeticVersion = 1;

constexpr size_t kFileHeadBytes = size_t{1} << 20;
constexpr size_t kFileSamples = 256;
constexpr size_t kFileSampleBytes = 4096;

template <class Element>
void add_bits(Digest& digest, std::span<Element> values) {
  digest.update({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

void add_samples(Digest& digest, const MappedFile& file) {
  const auto changed = std::filesystem::last_write_time(file.path()).time_since_epoch().count();
  digest.update(fmt::format("{} {} ", file.size(), changed));
  std::vector<std::byte> sample;
  for (size_t i = 0; i < kFileSamples; ++i) {
    const size_t offset = file.size() / kFileSamples * i;
    sample.resize(std::min(i == 0 ? kFileHeadBytes : kFileSampleBytes, file.size() - offset));
    file.read(offset, sample);
    add_bits(digest, std::span(sample));
  }
}

using AddFile = std::function<void(Digest& digest, const MappedFile& file)>;

std::string identify_model(const Checkpoint& checkpoint, CacheTypes types,
                           const AddFile& add_file) {
  Digest digest = Digest::sha256();
  digest.update(fmt::format("{} {} {} ", static_cast<int>(types.keys),
                            static_cast<int>(types.values), checkpoint.config().dump()));
  digest.update(checkpoint.overrides().text());
  for (const auto& file : checkpoint.files()) add_file(digest, *file);
  if (const Adapter* adapter = checkpoint.adapter()) {
    for (const std::filesystem::path& path : adapter->files()) add_file(digest, MappedFile(path));
  }
  return digest.hex();
}

std::string identify_projector(const vision::Vision& vision, const AddFile& add_file) {
  Digest digest = Digest::sha256();
  digest.update(vision.identity());
  for (const auto& file : vision.files()) add_file(digest, *file);
  return digest.hex();
}

// One page stands for all of a long sequence's, so that a few rows reach far positions, several
// segments of attention, and more positions than sparse attention picks.
void add_model_trial(Digest& digest, Runner& runner) {
  constexpr uint32_t kRunLength = 3;
  constexpr std::array<uint32_t, 6> kPositions{0, 1, 2, 2211, 2212, 2213};
  const Dimensions& dimensions = runner.dimensions();
  const Depth depth{std::min<size_t>(runner.plan().depths.most_loops(), 2)};
  const std::vector<PageId> page(runner.plan().cache.groups(), 0);
  runner.write_page(page, std::vector<std::byte>(runner.page_bytes(depth.loops)));
  const std::vector<PageId> table(kPositions.back() / kPagePositions + 1, 0);
  Pass pass;
  // A recurrent state takes only consecutive rows, so each run is a sequence with a slot of its
  // own.
  for (const PageId slot : {0, 1}) {
    const StatePath path{.stops = {{kRunLength, slot}}};
    pass.sequences.push_back({std::vector(page.size(), table), depth, path});
  }
  for (size_t loop = 0; loop < depth.loops; ++loop) {
    pass.rows.clear();
    for (const uint32_t position : kPositions) {
      pass.rows.push_back({.sequence = position < kRunLength ? 0U : 1U,
                           .position = position,
                           .token = static_cast<Token>((position + 100) % dimensions.vocabulary),
                           .loop = static_cast<uint8_t>(loop),
                           .hidden_layer = static_cast<uint16_t>(dimensions.layers)});
    }
    const HostRows hidden = runner.run(pass).hidden_states;
    add_bits(digest, std::span(hidden.data, hidden.count * hidden.width));
  }
  runner.request_page(page, depth.loops);
  add_bits(digest, std::span<const std::byte>(*runner.take_page(/*waits=*/true)));
  if (!dimensions.is_recurrent) return;
  runner.request_state(0);
  add_bits(digest, std::span<const std::byte>(*runner.take_page(/*waits=*/true)));
}

// The kernels that image encoders call and a text model may not.
void add_encoder_trial(Digest& digest, const kernels::Kernels& kernels) {
  std::array<float, 75> values{};
  std::array<float, values.size()> out{};
  for (size_t i = 0; i < values.size(); ++i) values[i] = 4 * std::sin(static_cast<float>(i));
  kernels.layer_norm(values.data(), values.data(), values.data(), values.size(), 1e-5F, out.data());
  kernels.gelu_tanh(out.data(), out.size(), out.data());
  kernels.add_scaled(values.data(), 0.3F, values.size(), out.data());
  add_bits(digest, std::span<const float>(out));
}

std::string identify_arithmetic(Runner& runner) {
  const kernels::Kernels& kernels = *runner.plan().kernels;
  Digest digest = Digest::sha256();
  digest.update(fmt::format("{} {} ", kArithmeticVersion, kernels.name));
  // A card has its own sums and its own pages. Which card has which layer changes neither.
  if (!runner.plan().cards.empty())
    digest.update(fmt::format("cuda {} ", runner.plan().layers.begin));
  for (const auto& stage : runner.stages()) digest.update(stage->foreign_arithmetic());
  const FairSemaphore::Share turn(runner.cpu().turns);
  add_model_trial(digest, runner);
  add_encoder_trial(digest, kernels);
  return digest.hex();
}

}  // namespace

Identity identify(Runner& runner, const Checkpoint& checkpoint, const vision::Vision* vision,
                  const EngineOptions& options) {
  const PrivateFolder digests(options.cache_folder / "lathe-digests");
  const AddFile add_whole = [&](Digest& digest, const MappedFile& file) {
    digest.update(remembered_sha256(file, digests.path()));
  };
  Identity identity;
  identity.weights.model = identify_model(checkpoint, options.cache_types, add_whole);
  identity.sampled_weights.model = identify_model(checkpoint, options.cache_types, add_samples);
  if (vision != nullptr) {
    identity.weights.projector = identify_projector(*vision, add_whole);
    identity.sampled_weights.projector = vision->identity();
  }
  identity.arithmetic = identify_arithmetic(runner);
  return identity;
}

}  // namespace lathe::saved
