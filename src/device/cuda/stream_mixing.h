#pragma once

#include "device/cuda/linear.h"
#include "device/stream_mixing.h"

namespace lathe::cuda {

static_assert(kMostStreams <= kMostResidualStreams);

class CardStreamMixing final : public StreamMixing {
 public:
  explicit CardStreamMixing(Workshop& shop) : shop_(shop), card_(shop.card) {}

  void normalize(Rows streams, Rows gains, float epsilon, Rows out) override {
    const View all = view_of(gains);
    card_.launch(Normalize{{all.data, nullptr, all.width, epsilon},
                           view_of(streams),
                           view_of(out),
                           all.count,
                           all.stride});
  }

  void mix_gated(Rows streams, const Linear& up, Rows reduced, Rows shares, Rows out) override {
    const float share = static_cast<float>(out.width) / static_cast<float>(streams.width);
    const Rows logits = card_.reserve_rows(shop_.partial_results[0], streams.count, streams.width);
    card_.launch(Transform{Formula::kSiluOfScaled, view_of(reduced), {}, {}, share});
    card_.launch(Transform{Formula::kShareOfScaled, view_of(shares), {}, {}, share});
    project(shop_, {reduced}, {{up, logits}});
    card_.launch(AverageGated{view_of(streams), view_of(logits), view_of(out)});
  }

  void mix_balanced(Rows streams, float norm_epsilon, Rows affine, const Balancing& balancing,
                    Rows logits, Rows out) override {
    card_.launch(MixBalanced{view_of(streams), norm_epsilon, view_of(affine),
                             static_cast<uint32_t>(balancing.rounds), balancing.epsilon,
                             view_of(logits), view_of(out)});
  }

  void mix_by_query(Rows streams, Rows query, Rows out) override {
    card_.launch(MixByQuery{view_of(streams), view_of(query).data, view_of(out)});
  }

  void spread(Rows output, Rows weights, Rows streams) override {
    card_.launch(SpreadOutput{view_of(output), view_of(weights), view_of(streams)});
  }

  void gate_by_agreement(Rows keys, Rows queries, Rows values) override {
    card_.launch(GateByAgreement{view_of(keys), view_of(queries), view_of(values)});
  }

 private:
  Workshop& shop_;
  Card& card_;
};

}  // namespace lathe::cuda
