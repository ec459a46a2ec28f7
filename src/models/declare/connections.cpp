#include "models/declare/connections.h"

#include <fmt/format.h>

namespace lathe {
namespace {

size_t read_stream_count(Declaration& model, const char* folder_key) {
  const Name key{"hyper_connection.count", folder_key};
  const size_t streams = model.stated.count_within(key, 2, kMostStreams);
  model.keep_in_gguf([=](GgufSettings& gguf) { gguf.set_count(key, streams); });
  return model.ends().streams = streams;
}

std::shared_ptr<const Connection> declare_gated(const Layer& layer, GatedConnection connection,
                                                const Name& name, bool has_shares = true) {
  const size_t width = connection.streams * layer.model.dimensions().width;
  connection.norm = layer.norm(name + Name{"norm", "hc_norm"}, width);
  const auto downwards = [&](const Name& role, size_t first, size_t rows) {
    Arrangement arrangement;
    arrangement.merged = {name.gguf + "down_inject", Order::slice(first, rows),
                          connection.rank + connection.streams};
    return layer.linear(name + role, rows, width, false, arrangement);
  };
  connection.down = downwards({"down", "input_mix_weight_down"}, 0, connection.rank);
  if (has_shares) {
    connection.shares =
        downwards({"inject", "block_inject_weight"}, connection.rank, connection.streams);
  }
  connection.up = layer.linear(name + Name{"up", "input_mix_weight_up"}, width, connection.rank);
  return std::make_shared<const GatedConnection>(std::move(connection));
}

std::shared_ptr<const Connection> declare_balanced(const Layer& layer,
                                                   BalancedConnection connection,
                                                   std::string_view half) {
  Manifest& manifest = layer.model.manifest();
  const auto name = [&](std::string_view role) {
    const std::string own = fmt::format("hc_{}_{}", half, role);
    return layer.prefix + Name{own + ".weight", own};
  };
  const size_t width = connection.streams * layer.model.dimensions().width;
  connection.logits.matrix = manifest.require_floats(name("fn"), {connection.outputs(), width});
  connection.bases = manifest.require(name("base"), {connection.outputs()});
  connection.scales = manifest.require(name("scale"), {3});
  return std::make_shared<const BalancedConnection>(std::move(connection));
}

}  // namespace

GatedConnection read_gated_streams(Declaration& model) {
  GatedConnection connection;
  connection.streams = read_stream_count(model, "hc_count");
  connection.rank = model.keep_count({"hyper_connection.low_rank", "hc_lowrank"});
  return connection;
}

BalancedConnection read_balanced_streams(Declaration& model) {
  constexpr size_t kMostRounds = 1000;
  BalancedConnection connection;
  connection.streams = read_stream_count(model, "hc_mult");
  connection.norm_epsilon = model.epsilon;
  connection.balancing = {
      model.keep_count({"hyper_connection.sinkhorn_iterations", "hc_sinkhorn_iters"}, kMostRounds),
      model.keep_positive({"hyper_connection.epsilon", "hc_eps"})};
  return connection;
}

Block connect(const Layer& layer, const GatedConnection& settings, Residual mixer,
              Residual feed_forward) {
  mixer.connection = declare_gated(layer, settings, {"hc_attn_", "attn_hyper_connection."});
  feed_forward.connection = declare_gated(layer, settings, {"hc_ffn_", "mlp_hyper_connection."});
  return {std::move(mixer), std::move(feed_forward)};
}

Block connect(const Layer& layer, const BalancedConnection& settings, Residual mixer,
              Residual feed_forward) {
  mixer.connection = declare_balanced(layer, settings, "attn");
  feed_forward.connection = declare_balanced(layer, settings, "ffn");
  return {std::move(mixer), std::move(feed_forward)};
}

void declare_last_mix(Declaration& model, const GatedConnection& settings) {
  const Layer after_blocks{model, model.dimensions().layers, {"output_", "model."}};
  model.ends().last_mix = declare_gated(after_blocks, settings, {"hc_", "hyper_connection_mixer."},
                                        /*has_shares=*/false);
}

std::shared_ptr<const Connection> declare_head_mix(const Layer& head,
                                                   const GatedConnection& settings) {
  return declare_gated(head, settings, {"hc_head_", "hyper_connection_mixer."},
                       /*has_shares=*/false);
}

void declare_last_mix(Declaration& model, BalancedConnection connection) {
  Manifest& manifest = model.manifest();
  // transformers saves these under other names than the publisher does.
  const bool is_resaved = manifest.has({"", "model.hc_head.hc_fn"});
  const auto name = [&](const std::string& role) {
    return Name{"output_hc_" + role + ".weight",
                (is_resaved ? "model.hc_head.hc_" : "model.hc_head_") + role};
  };
  const size_t streams = connection.streams;
  connection.logits.matrix =
      manifest.require_floats(name("fn"), {streams, streams * model.dimensions().width});
  connection.bases = manifest.require(name("base"), {streams});
  connection.scales = manifest.require(name("scale"), {1});
  model.ends().last_mix = std::make_shared<const BalancedConnection>(std::move(connection));
}

}  // namespace lathe
