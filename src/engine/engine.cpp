#include "engine/engine.h"

#include <cmath>
#include <utility>

#include "engine/embedding/documents.h"
#include "engine/embedding/packer.h"
#include "engine/jobs/stored_stops.h"
#include "engine/jobs/worker.h"
#include "engine/run/runner.h"
#include "engine/sampling/logits.h"
#include "formats/adapter.h"
#include "formats/stored_sampling.h"
#include "models/registry.h"

namespace lathe {
namespace {

// Some fine-tunes name a padding token that has no row. Any other surplus is another model's.
Tokenizer fitting_tokenizer(Tokenizer tokenizer, const Checkpoint& checkpoint, size_t vocabulary) {
  for (size_t token = vocabulary; token < tokenizer.size(); ++token) {
    if (tokenizer.is_control(static_cast<Token>(token))) continue;
    fail("{}: the tokenizer has {} tokens but the weights have {}; they are of different models",
         checkpoint.path().string(), tokenizer.size(), vocabulary);
  }
  return tokenizer;
}

vision::FoundVision find_projector(const Checkpoint& checkpoint, const Tokenizer& tokenizer,
                                   const Dimensions& text, const EngineOptions& options) {
  if (options.text_only) return {};
  return vision::find_vision(checkpoint, tokenizer, text,
                             {options.projector, options.image_max_tokens, options.int8_projector});
}

EngineOptions with_images(EngineOptions options, const vision::FoundVision& found) {
  options.whole_image_rows = found.whole_rows;
  return options;
}

std::unique_ptr<saved::Prefixes> open_saved(Runner& runner, const Checkpoint& checkpoint,
                                            const vision::Vision* vision,
                                            const EngineOptions& options) {
  if (options.cache_folder.empty()) return nullptr;
  return std::make_unique<saved::Prefixes>(
      runner, saved::identify(runner, checkpoint, vision, options), options);
}

std::unique_ptr<const vision::Vision> load_projector(const vision::FoundVision& found,
                                                     Runner& runner) {
  const FairSemaphore::Share turn(runner.cpu().turns);
  return found.load ? found.load(runner.main_device()) : nullptr;
}

LoadedPooledHead load_pooled_head(const Architecture& architecture, Runner& runner) {
  const FairSemaphore::Share turn(runner.cpu().turns);
  return {architecture.ends().pooled_head, runner.main_device(), architecture.dimensions().width};
}

// A model that does not write has no use for drafts, and embeddings are never saved.
EngineOptions for_embedding(EngineOptions options) {
  options.drafting = Drafting::kOff;
  options.draft_model.clear();
  options.cache_folder.clear();
  return options;
}

// Why the loaded adapter runs only at its trained strength; empty if it takes any scale.
std::string why_unscalable(const Architecture& architecture, const EngineOptions& options) {
  const Adapter* adapter = architecture.manifest().checkpoint().adapter();
  if (adapter == nullptr) return "the model has no adapter";
  if (architecture.dimensions().pooling) return "the model was trained to embed or to rank";
  if (options.ranks != nullptr) return "the model runs on several ranks";
  for (const auto& [name, change] : adapter->changes()) {
    if (change.replacement != nullptr) return fmt::format("the adapter replaces {} whole", name);
    if (change.update.is_merged) return fmt::format("its change to {} is merged on loading", name);
  }
  return "";
}

void settle_layer(StateQuery& query, size_t layers) {
  if (query.layer > layers) {
    throw RequestError("layer", fmt::format("layer must be from 0 to {}", layers));
  }
  query.layer = query.layer.value_or(layers);
}

}  // namespace

struct Engine::Core {
  Core(Resources& resources, const Checkpoint& checkpoint, const Architecture& architecture,
       Tokenizer given, const EngineOptions& options)
      : tokenizer(
            fitting_tokenizer(std::move(given), checkpoint, architecture.dimensions().vocabulary)),
        stored_stops(read_stored_stops(checkpoint.metadata())),
        stored_sampling(read_stored_sampling(checkpoint)),
        found(find_projector(checkpoint, tokenizer, architecture.dimensions(), options)),
        runner(resources, architecture, with_images(options, found), found.bytes),
        projector(load_projector(std::exchange(found, {}), runner)),
        documents(checkpoint, tokenizer, architecture.dimensions().pooling.has_value(),
                  runner.plan().context_size),
        pooled_head(load_pooled_head(architecture, runner)),
        drafter(resources, runner, options),
        unscalable(why_unscalable(architecture, options)) {
    if (architecture.dimensions().is_encoder) {
      packer.emplace(runner, options);
    } else {
      worker.emplace(runner, drafter, tokenizer, projector.get(),
                     open_saved(runner, checkpoint, projector.get(), options), options);
    }
  }

  const Tokenizer tokenizer;
  const std::vector<std::string> stored_stops;
  const StoredSampling stored_sampling;
  vision::FoundVision found;  // until it is loaded
  Runner runner;
  const std::unique_ptr<const vision::Vision> projector;
  const DocumentReader documents;
  LoadedPooledHead pooled_head;
  Drafter drafter;
  const std::string unscalable;  // after all that loads weights
  // It has one of these.
  std::optional<Worker> worker;
  std::optional<Packer> packer;
};

Checkpoint open_checkpoint(const std::filesystem::path& model, const EngineOptions& options) {
  return with_adapter(Checkpoint(model, options.overrides), options.lora);
}

Engine::Engine(Resources& resources, const std::filesystem::path& model,
               const EngineOptions& options)
    : Engine(resources, *describe(open_checkpoint(model, options), options.head_type), options) {}

Engine::Engine(Resources& resources, const Architecture& architecture, const EngineOptions& options)
    : Engine(resources, architecture, Tokenizer(architecture.manifest().checkpoint()), options) {}

Engine::Engine(Resources& resources, const Architecture& architecture, Tokenizer tokenizer,
               const EngineOptions& options) {
  const Checkpoint& checkpoint = architecture.manifest().checkpoint();
  const EngineOptions own = architecture.dimensions().pooling
                                ? for_embedding(options)
                                : with_prediction_head(options, architecture);
  require_fitting_draft(checkpoint, own);
  core_ = std::make_unique<Core>(resources, checkpoint, architecture, std::move(tokenizer), own);
}

Engine::~Engine() = default;

Generation Engine::submit(Request request) {
  std::vector<Request> requests;
  requests.push_back(std::move(request));
  return std::move(submit(std::move(requests)).front());
}

std::vector<Generation> Engine::submit(std::vector<Request> requests) {
  check_health();
  for (Request& request : requests) {
    request.state_query ? settle_layer(*request.state_query, dimensions().layers)
                        : require_writing();
    for (const Token token : core_->stored_sampling.suppressed_tokens) {
      if (std::cmp_less(token, vocabulary_size())) {
        request.sampling.logit_bias.emplace_back(token, -HUGE_VALF);
      }
    }
    validate(request, vocabulary_size(), context_size());
    require_scalable(request.adapter_scale);
    request.stop.insert(request.stop.end(), core_->stored_stops.begin(), core_->stored_stops.end());
  }
  if (core_->packer) return core_->packer->submit(std::move(requests));
  return core_->worker->submit(std::move(requests));
}

void Engine::check_health() const { core_->runner.check_health(); }

const Tokenizer& Engine::tokenizer() const { return core_->tokenizer; }

const vision::Vision* Engine::vision() const { return core_->projector.get(); }
const StoredSampling& Engine::stored_sampling() const { return core_->stored_sampling; }

std::optional<StoredPooling> Engine::trained_pooling() const { return dimensions().pooling; }

void Engine::require_writing() const {
  if (!trained_pooling()) return;
  const bool ranks = trained_pooling() == StoredPooling::kRank;
  throw RequestError(
      "model",
      fmt::format("this model was trained to {}, and cannot write; use {}, or a chat model",
                  ranks ? "rank" : "embed",
                  ranks ? "/v1/rerank" : "/v1/embeddings or `lathe embed`"));
}

void Engine::require_scalable(float adapter_scale) const {
  if (adapter_scale == 1 || core_->unscalable.empty()) return;
  throw RequestError("lora", fmt::format("lora must have the scale 1, not {}, because {}",
                                         adapter_scale, core_->unscalable));
}

const DocumentReader& Engine::documents() const { return core_->documents; }
size_t Engine::pooled_head_outputs() const { return core_->pooled_head.outputs(); }

void Engine::apply_pooled_head(std::span<Embedded> results) {
  if (core_->pooled_head.is_empty()) return;
  const size_t outputs = pooled_head_outputs();
  for (size_t first = 0; first < results.size(); first += plan().batch_size) {
    const std::span some =
        results.subspan(first, std::min(plan().batch_size, results.size() - first));
    std::vector<float> values;
    for (const Embedded& result : some)
      values.insert(values.end(), result.vectors.at(0).begin(), result.vectors.at(0).end());
    const FairSemaphore::Share turn(core_->runner.cpu().turns);
    values = core_->pooled_head.apply(values);
    for (const float value : values) require_finite_result(value);
    for (size_t i = 0; i < some.size(); ++i)
      some[i].vectors[0].assign(values.begin() + i * outputs, values.begin() + (i + 1) * outputs);
  }
}

const Plan& Engine::plan() const { return core_->runner.plan(); }
const Dimensions& Engine::dimensions() const { return core_->runner.dimensions(); }
EngineLoad Engine::load(const std::string& owner) const {
  return core_->packer ? core_->packer->load(owner) : core_->worker->load(owner);
}
size_t Engine::context_size() const { return core_->runner.plan().context_size; }
size_t Engine::vocabulary_size() const { return core_->runner.dimensions().vocabulary; }

Generation::~Generation() {
  if (channel_) cancel();
}

std::optional<Event> Generation::next(std::chrono::milliseconds timeout) {
  return channel_->receive(timeout);
}

void Generation::cancel() { channel_->cancel(); }

}  // namespace lathe
