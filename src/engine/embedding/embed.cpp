#include "engine/embedding/embed.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/strings.h"
#include "engine/plan/plan.h"

namespace lathe {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};

StateQuery::Pooling usual_pooling(const Dimensions& model) {
  using Pooling = StateQuery::Pooling;
  if (model.pooling == StoredPooling::kRank)
    return model.is_encoder ? Pooling::kFirst : Pooling::kLast;
  if (model.pooling == StoredPooling::kFirst) return Pooling::kFirst;
  return model.pooling == StoredPooling::kLast ? Pooling::kLast : Pooling::kMean;
}

Embedded await_states(Generation& generation, const std::function<void()>& poll) {
  std::optional<Embedded> states;
  while (true) {
    std::optional<Event> event = generation.next({});
    while (!event) {
      poll();
      event = generation.next(kPollInterval);
    }
    if (const auto* failed = std::get_if<Failed>(&*event)) throw Error(failed->message);
    if (auto* embedded = std::get_if<Embedded>(&*event)) states = std::move(*embedded);
    if (!std::holds_alternative<Finished>(*event)) continue;
    if (!states) fail("the model was closed before it had read all texts");
    return std::move(*states);
  }
}

// A decoder gets them in waves, so that a long list does not fill the queue for others.
std::vector<Embedded> compute_states(Engine& engine, const EmbeddingRequest& asked,
                                     const std::function<void()>& poll) {
  std::vector<Embedded> results;
  const size_t wave = engine.dimensions().is_encoder ? SIZE_MAX : engine.plan().parallel;
  for (std::span rest(asked.documents); !rest.empty();) {
    std::vector<Request> requests =
        transformed(rest.first(std::min(wave, rest.size())), [&](const Document& document) {
          Request request = asked.request;
          request.prompt = document.tokens;
          request.state_query->first_pooled = document.first_pooled;
          request.state_query->second_text = document.second_text;
          return request;
        });
    rest = rest.subspan(requests.size());
    for (Generation& generation : engine.submit(std::move(requests)))
      results.push_back(await_states(generation, poll));
  }
  return results;
}

void scale_to_unit_length(std::vector<float>& vector) {
  double squares = 0;
  for (const double value : vector) squares += value * value;
  if (squares == 0) return;
  const double length = std::sqrt(squares);
  for (float& value : vector) value = static_cast<float>(value / length);
}

}  // namespace

EmbeddingRequest::EmbeddingRequest(const Engine& engine)
    : dimensions(engine.documents().stored().dimensions.value_or(SIZE_MAX)),
      normalizes(engine.documents().stored().normalizes) {
  request.max_tokens = 0;
  request.state_query = StateQuery{usual_pooling(engine.dimensions()), std::nullopt};
}

size_t EmbeddingRequest::tokens() const {
  size_t count = 0;
  for (const Document& document : documents) count += document.tokens.size();
  return count;
}

std::vector<Embedded> embed(Engine& engine, const EmbeddingRequest& asked,
                            const std::function<void()>& poll) {
  std::vector<Embedded> results = compute_states(engine, asked, poll);
  if (asked.takes_pooled_head) engine.apply_pooled_head(results);
  for (Embedded& result : results) {
    for (std::vector<float>& vector : result.vectors) {
      vector.resize(std::min(vector.size(), asked.dimensions));
      if (asked.normalizes) scale_to_unit_length(vector);
    }
  }
  return results;
}

// Two outputs are the logits of yes and no.
std::vector<float> rank(Engine& engine, EmbeddingRequest asked, const std::function<void()>& poll) {
  asked.dimensions = SIZE_MAX;
  asked.normalizes = false;
  return transformed(embed(engine, asked, poll), [](const Embedded& result) {
    const std::vector<float>& logits = result.vectors.at(0);
    return logits.size() == 2 ? logits[0] - logits[1] : logits.at(0);
  });
}

}  // namespace lathe
