#include "engine/plan/plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/units.h"

namespace lathe {
namespace {

// Scoring a prompt reads out every row, and a row of logits can take 600 kB.
constexpr size_t kLogitBytes = size_t{64} << 20;
constexpr size_t kUsualBatch = 512;

std::string layers_in_words(LayerRange layers) {
  return fmt::format("layers {} to {}", layers.begin, layers.end - 1);
}

std::string threads_in_words(const Plan& plan) {
  return fmt::format("{} on {} thread{}", plan.kernels->name, plan.threads,
                     plan.threads == 1 ? "" : "s");
}

// A whole image leaves room for a row of each reply, so that it need not wait for them to end.
size_t usual_batch(size_t whole_image_rows, size_t parallel) {
  if (whole_image_rows == 0) return kUsualBatch;
  return std::max(kUsualBatch, round_up(whole_image_rows + parallel, kUsualBatch / 2));
}

}  // namespace

Plan make_plan(const Architecture& architecture, const EngineOptions& options,
               size_t available_bytes, size_t projector_bytes, LayerRange layers,
               TensorNames host_experts) {
  const Dimensions& dimensions = architecture.dimensions();
  Plan plan;
  plan.kernels = &kernels::select(options.isa);
  plan.threads = options.threads != 0 ? options.threads : machine::usable_cores();
  plan.layers = layers;
  plan.host_experts = std::move(host_experts);
  plan.projector_bytes = projector_bytes;
  available_bytes -= std::min(available_bytes, projector_bytes);
  plan.draft = draft_footprint(options, available_bytes);
  available_bytes -= std::min(available_bytes, plan.draft.resident_bytes + plan.draft.state_bytes);
  plan.weights = place_weights(architecture.manifest(), options.weights_budget, available_bytes,
                               layers, plan.host_experts);
  plan.available_bytes = available_bytes;
  // A head displaces no weights, and leaves most of the rest to the cache and to mapped experts.
  const DraftFootprint head = head_footprint(options, architecture);
  const size_t head_bytes = head.resident_bytes + head.state_bytes;
  if (head.is_head && layers.has_ends() && head_bytes <= plan.spare_bytes() / 4 &&
      (!head.is_assistant || layers.end >= dimensions.layers)) {
    plan.draft = head;
    plan.available_bytes -= head_bytes;
  }
  if (options.loops && dimensions.repetition.layers.end != 0) {
    fail<UsageError>(
        "--loops repeats all of a model's layers, but this one repeats only some; set a GGUF's "
        "loop.count or a folder's loop_config.num_passes with --override-kv");
  }
  plan.depths = DepthRules(dimensions.looping, options);
  plan.drafting = options.drafting;
  plan.cache = architecture.lay_out_cache(options.cache_types, layers).layout;
  plan.cache_bytes_per_token = plan.cache.loop_bytes() / kPagePositions * plan.depths.usual().loops;
  plan.is_recurrent = dimensions.is_recurrent;
  plan.parallel = std::max<size_t>(options.parallel, 1);
  plan.batch_size = options.batch_size != 0 ? options.batch_size
                                            : usual_batch(options.whole_image_rows, plan.parallel);
  plan.context_size = options.context_size != 0 ? options.context_size
                                                : default_context(plan, dimensions.trained_context);
  if (dimensions.is_encoder)
    plan.context_size = std::min(plan.context_size, dimensions.trained_context);
  plan_further_room(plan, options.cache_bytes);
  plan.max_readouts =
      std::max(kLogitBytes / (dimensions.vocabulary * sizeof(float)), plan.parallel);
  return plan;
}

void announce(const Plan& plan, const EngineOptions& options, std::string_view holder) {
  const std::string subject =
      holder.empty() ? "" : fmt::format("{}, {}: ", holder, layers_in_words(plan.layers));
  if (plan.weights.resident_bytes > plan.available_bytes) {
    fail("{}the resident weights would take {}, but {} of memory is free; {}", subject,
         format_bytes(plan.weights.resident_bytes), format_bytes(plan.available_bytes),
         options.weights_budget ? "lower --weights-budget, or leave out --no-mmap"
                                : "use a smaller model or quantisation");
  }
  log::info("{}{}", subject, plan.summary());
  for (const CardShare& share : plan.cards) log::info("{}: {}", share.card.name(), share.summary());
  if (!plan.cards.empty()) log::info("CPU: {}", plan.work_of_cpu());
  if (plan.reads_disk()) {
    log::warning(
        "{}the model is larger than memory, so each token may have to read up to {} from disk",
        subject, format_bytes(plan.weights.read_mapped_bytes));
  }
  const size_t fits = plan.tokens_within(plan.spare_bytes());
  if (plan.context_size > fits) {
    log::warning(
        "{}free memory holds the KV cache of only about {} tokens, fewer than the context; lower "
        "--ctx-size",
        subject, fits);
  }
}

std::string Plan::placement() const {
  std::string where = weights.mapped_bytes == 0 ? "resident"
                                                : fmt::format("{} resident, {} mapped",
                                                              format_bytes(weights.resident_bytes),
                                                              format_bytes(weights.mapped_bytes));
  if (weights.codebook_tensors == 0) return where;
  if (weights.expanded_tensors.empty()) return where + ", codebooks compact";
  return fmt::format("{}, and {} more to expand {} of {} codebook tensors", where,
                     format_bytes(weights.expansion_bytes), weights.expanded_tensors.size(),
                     weights.codebook_tensors);
}

std::string CardShare::summary() const {
  const std::string guests =
      guest_bytes == 0 ? "" : fmt::format(", projector and draft {}", format_bytes(guest_bytes));
  return fmt::format("{}{} on {}: {} of {} free (weights {}, KV cache {}{}, working memory {})",
                     layers_in_words(layers), layers.has_ends() ? " and the head" : "", card.model,
                     format_bytes(bytes()), format_bytes(card.free_bytes),
                     format_bytes(weight_bytes), format_bytes(cache_bytes), guests,
                     format_bytes(working_bytes));
}

std::string Plan::work_of_cpu() const {
  std::vector<std::string> parts;
  if (layers.begin < layers.end) parts.push_back(layers_in_words(layers));
  if (!host_experts.empty()) {
    parts.push_back(streamed_rows == SIZE_MAX
                        ? "experts, which are never streamed"
                        : fmt::format("experts, which are streamed for passes of {} to {} tokens",
                                      streamed_rows, batch_size));
  }
  if (parts.empty()) return "only embeds and samples";
  return fmt::format("{}: {} of weights ({}), {}", fmt::join(parts, " and "),
                     format_bytes(weights.resident_bytes + weights.mapped_bytes), placement(),
                     threads_in_words(*this));
}

std::string Plan::summary() const {
  const size_t loops = depths.usual().loops;
  const std::string size = fmt::format("{} of weights{}", format_bytes(weights.total_bytes),
                                       loops > 1 ? fmt::format(" in {} loops", loops) : "");
  if (!cards.empty()) {
    return fmt::format("{}, context {} (KV cache: {} a token), {} GPU{}", size, context_size,
                       format_bytes(cache_bytes_per_token), cards.size(),
                       cards.size() == 1 ? "" : "s");
  }
  const std::string states =
      fmt::format(" and {} for each request's recurrent state and each of {} snapshots",
                  format_bytes(cache.state_bytes()), snapshots);
  const std::string memory =
      fmt::format(" (KV cache: {} a token{}, allocated as used)",
                  format_bytes(cache_bytes_per_token), is_recurrent ? states : "");
  const bool has_cache = !cache.streams().empty() || is_recurrent;
  return fmt::format("{} ({}), context {}{}, no GPU, {}", size, placement(), context_size,
                     has_cache ? memory : "", threads_in_words(*this));
}

}  // namespace lathe
