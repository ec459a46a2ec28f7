#include "engine/run/feeder.h"

#include <deque>

#include "base/error.h"

namespace lathe {
namespace {

// Pages and snapshots that no text holds would only take memory.
SchedulerLimits without_further_pages(SchedulerLimits limits) {
  limits.further_pages = 0;
  limits.states.snapshots = 0;
  return limits;
}

}  // namespace

Feeder::Feeder(Runner& runner, uint8_t likeliest)
    : runner_(runner),
      likeliest_(likeliest),
      scheduler_(without_further_pages(runner.plan().limits())) {
  if (runner.dimensions().is_encoder)
    fail(
        "this model is an encoder, which predicts no tokens; use it with `lathe embed` or `lathe "
        "serve`");
}

void Feeder::begin(std::span<const Token> tokens) {
  text_.emplace(std::vector(tokens.begin(), tokens.end()), tokens.size());
  text_->depth = runner_.plan().depths.usual();
  text_->likeliest = likeliest_;
  text_->reuse_prefix = false;
  scheduler_.add(*text_);
}

void Feeder::feed(std::span<const Token> tokens, size_t readouts, const LogitsHandler& handle) {
  if (tokens.empty()) return;
  if (text_) {
    for (const Token token : tokens) text_->commit(token);
  } else {
    begin(tokens);
  }
  text_->read_out_from(text_->committed() - readouts);
  compute(text_->committed() - tokens.size(), handle);
}

void Feeder::keep(size_t length) {
  if (!text_) return;
  const std::vector<Token> kept(text_->tokens().begin(), text_->tokens().begin() + length);
  scheduler_.remove(*text_);
  text_.reset();
  if (length > 0) {
    begin(kept);
    text_->reuse_prefix = true;
    compute(0, {});
    text_->reuse_prefix = false;
  }
  kept_slot_ = text_ ? text_->lease().state.slot : nullptr;
  while (!scheduler_.cache().evict().empty()) {
  }
}

void Feeder::pretend(std::span<const Token> tokens,
                     const std::function<std::span<const std::byte>()>& page) {
  begin(tokens);
  text_->restoring = true;
  scheduler_.schedule();
  for (size_t done = 0; done < tokens.size(); done += kPagePositions) {
    runner_.write_page(scheduler_.pages_for(*text_, done).value(), page());
    scheduler_.skip_to(*text_, std::min(done + kPagePositions, tokens.size()));
  }
  if (const Slot slot = scheduler_.new_slot()) {
    runner_.write_state(*slot, std::vector<std::byte>(runner_.state_bytes()));
    scheduler_.skip_to(*text_, tokens.size(), slot);
  }
  text_->restoring = false;
}

// `first` is the position of the handler's index 0.
void Feeder::compute(size_t first, const LogitsHandler& handle) {
  std::deque<ScheduledPass> under_way;
  while (text_->frontier().complete() < text_->committed()) {
    if (under_way.size() < runner_.plan().pipeline.most_passes()) {
      ScheduledPass next = scheduler_.schedule();
      runner_.copy_pages(std::exchange(next.pass.copies, {}));
      if (!next.pass.rows.empty()) {
        runner_.submit(next.pass);
        Scheduler::send(under_way.emplace_back(std::move(next)));
        if (!runner_.can_collect()) continue;
      }
    }
    if (scheduler_.running().empty()) fail("the text is longer than the context; raise --ctx-size");
    if (under_way.empty()) continue;
    const HostRows logits = runner_.collect().logits;
    Scheduler::advance(under_way.front());
    std::vector<Row>& rows = under_way.front().pass.rows;
    std::erase_if(rows, [](const Row& row) { return row.readout == Readout::kNone; });
    runner_.threads().for_each(handle ? rows.size() : 0, [&](size_t i, size_t /*thread*/) {
      handle(rows[i].position - first, logits.span(i));
    });
    under_way.pop_front();
  }
}

}  // namespace lathe
