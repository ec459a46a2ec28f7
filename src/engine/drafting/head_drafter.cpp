#include "engine/drafting/head_drafter.h"

#include <algorithm>

#include "engine/drafting/confidence.h"

namespace lathe {

PassSequence HeadDrafter::in_head(const Sequence& sequence) const {
  PassSequence pages{sequence.lease().pages, {}, {}, sequence.images};
  if (!runner_.predictor().is_assistant()) pages.pages.resize(1);
  return pages;
}

// A query for hidden states keeps its own rows. Where they are not the last layer's, the head gets
// zeros, as it does before the first position.
void HeadDrafter::ask_for_states(ScheduledPass& next) const {
  for (Row& row : next.pass.rows) {
    const bool is_needed = row.readout != Readout::kNone || !runner_.predictor().is_assistant();
    if (is_needed && next.sequences[row.sequence]->hidden_layer == Row::kNoLayer)
      row.hidden_layer = runner_.dimensions().layers;
  }
}

HeadDrafter::HiddenState HeadDrafter::state_before(const ScheduledPass& done,
                                                   const Row& row) const {
  const Sequence& sequence = *done.sequences[row.sequence];
  if (const auto own = latest_.find(sequence.id);
      own != latest_.end() && own->second.length == row.position)
    return own->second;
  if (const auto kept = by_slot_.find(done.pass.sequences[row.sequence].state.from);
      kept != by_slot_.end()) {
    const auto& [owner, token, state] = kept->second;
    if (state.length == row.position && owner == sequence.owner &&
        token == sequence.tokens()[row.position - 1])
      return state;
  }
  return {row.position, std::vector<float>(runner_.predictor().state_width())};
}

void HeadDrafter::keep_with_slots(const ScheduledPass& done, const Row& row,
                                  const HiddenState& state) {
  if (done.stops.empty() || state.length == 0) return;
  const Sequence& sequence = *done.sequences[row.sequence];
  for (const ScheduledPass::Stop& stop : done.stops[row.sequence]) {
    if (stop.state.position == state.length)
      by_slot_[*stop.state.slot] = {sequence.owner, sequence.tokens()[state.length - 1], state};
  }
}

void HeadDrafter::follow(const ScheduledPass& done, HostRows states) {
  Pass pass{{}, {}, {}, done.pass.activations};
  const Predictor& predictor = runner_.predictor();
  for (size_t i = 0; i < done.sequences.size(); ++i) {
    pass.sequences.push_back(in_head(*done.sequences[i]));
    if (predictor.is_recurrent()) pass.sequences[i].state = done.pass.sequences[i].state;
  }
  std::vector<float> inputs;
  size_t next_state = 0;
  for (const Row& row : done.pass.rows) {
    const size_t at = row.hidden_layer == Row::kNoLayer ? 0 : next_state++;
    const Sequence& sequence = *done.sequences[row.sequence];
    if (!sequence.frontier().has_computed(row)) continue;  // a wrong guess
    HiddenState state = state_before(done, row);
    keep_with_slots(done, row, state);
    // A prefix's last row, computed again, is in the head's cache already.
    if (row.position >= sequence.recorded() && !predictor.is_assistant()) {
      pass.rows.push_back({.sequence = row.sequence,
                           .position = row.position,
                           .token = row.token,
                           .activation = row.activation});
      inputs.insert(inputs.end(), state.values.begin(), state.values.end());
    }
    ++state.length;
    if (row.hidden_layer == runner_.dimensions().layers) {
      std::ranges::copy(states.span(at), state.values.begin());
    } else {
      std::ranges::fill(state.values, 0);
    }
    keep_with_slots(done, row, state);
    latest_[sequence.id] = std::move(state);
  }
  if (!pass.rows.empty()) runner_.predict(pass, inputs);
}

// The first guess starts from the slot that the model's next row will, and the rest from spare
// ones.
StatePath HeadDrafter::path_of_guess(const Sequence& sequence, size_t wish) const {
  const auto spare = [&](size_t guess) -> PageId {
    return runner_.plan().pages().back() + kSlotsForGuesses * wish + guess % kSlotsForGuesses;
  };
  const size_t made = sequence.drafts();
  if (made > 0) return {spare(made - 1), 0, {{1, spare(made)}}};
  const KeptState& kept = sequence.lease().state;
  const auto replayed = static_cast<uint32_t>(sequence.committed() - 1 - kept.position);
  return {*kept.slot, replayed, {{replayed + 1, spare(0)}}};
}

bool HeadDrafter::keeps_to_common_tokens(const Sequence& sequence) const {
  constexpr size_t kRecentTokens = 64;
  const DraftFootprint& head = runner_.plan().draft;
  const auto recent = sequence.tokens().last(std::min(kRecentTokens, sequence.tokens().size()));
  const auto rare = std::ranges::count_if(
      recent, [&](Token token) { return token >= static_cast<Token>(head.common_tokens); });
  return head.common_tokens != 0 &&
         static_cast<double>(rare) <= head.most_rare_share * static_cast<double>(recent.size());
}

size_t HeadDrafter::guess(std::span<const Wish> wishes, Scheduler& scheduler,
                          const Chooser& choose) {
  const Predictor& predictor = runner_.predictor();
  Pass pass;
  std::vector<Chain> chains;
  for (size_t i = 0; i < wishes.size(); ++i) {
    Sequence& sequence = *wishes[i].sequence;
    const size_t last = sequence.committed() - 1;
    const auto known = latest_.find(sequence.id);
    if (known != latest_.end() && known->second.length == last && sequence.drafts() == 0 &&
        sequence.frontier().complete() == last && !sequence.frontier().in_flight()) {
      const size_t end = scheduler.make_room_for(sequence, last + wishes[i].guesses);
      if (end > last) chains.push_back({i, end, known->second.values});
    }
    pass.sequences.push_back(in_head(sequence));
  }
  const bool only_common = std::ranges::all_of(chains, [&](const Chain& chain) {
    return keeps_to_common_tokens(*wishes[chain.wish].sequence);
  });
  size_t passes = 0;
  for (; !chains.empty(); ++passes) {
    pass.rows.clear();
    std::vector<float> inputs;
    for (const Chain& chain : chains) {
      const Sequence& sequence = *wishes[chain.wish].sequence;
      const size_t length =
          predictor.is_assistant() ? sequence.committed() : sequence.tokens().size();
      pass.rows.push_back({static_cast<uint32_t>(chain.wish), static_cast<uint32_t>(length - 1),
                           sequence.tokens().back(), Readout::kLogits, 0,
                           likeliest_for_guesses(sequence.likeliest)});
      if (predictor.is_recurrent())
        pass.sequences[chain.wish].state = path_of_guess(sequence, chain.wish);
      inputs.insert(inputs.end(), chain.state.begin(), chain.state.end());
    }
    const Readouts results = runner_.predict(pass, inputs, only_common);
    runner_.threads().for_each(chains.size(), [&](size_t i, size_t /*thread*/) {
      Chain& chain = chains[i];
      Sequence& sequence = *wishes[chain.wish].sequence;
      const std::optional<Token> token = choose(chain.wish, results.logits.span(i));
      if (token) sequence.guess(sequence.tokens().size(), *token);
      if (!token) chain.end = 0;
      std::ranges::copy(results.head_states.span(i), chain.state.begin());
    });
    std::erase_if(chains, [&](const Chain& chain) {
      return wishes[chain.wish].sequence->tokens().size() > chain.end;
    });
  }
  return passes;
}

}  // namespace lathe
