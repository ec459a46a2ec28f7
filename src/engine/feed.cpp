#include "engine/feed.h"

#include <numeric>

#include "base/arithmetic.h"
#include "engine/frontier.h"

namespace lathe {

void feed(Runner& runner, std::span<const Token> tokens, size_t position, size_t readouts,
          const LogitsHandler& handle, uint8_t likeliest) {
  const Plan& plan = runner.plan();
  const Depth& depth = plan.depths.usual();
  const size_t end = position + tokens.size();
  Pass pass;
  pass.sequences.push_back({std::vector<PageId>(divide_up(end, kPagePositions)), depth});
  std::iota(pass.sequences[0].pages.begin(), pass.sequences[0].pages.end(), 0);

  for (Frontier frontier(depth.loops, plan.depths.shifted(), position);
       frontier.complete() < end;) {
    std::vector<size_t> read_out;
    pass.rows.clear();
    frontier.offer(end, [&](size_t at, size_t loop) {
      const bool wanted = loop + 1 == depth.loops && at >= end - readouts;
      if (pass.rows.size() == plan.batch_size) return false;
      if (wanted && read_out.size() == plan.max_readouts) return false;
      if (wanted) read_out.push_back(at - position);
      pass.rows.push_back({0, static_cast<uint32_t>(at), tokens[at - position],
                           wanted ? Readout::kLogits : Readout::kNone, static_cast<uint8_t>(loop),
                           likeliest});
      return true;
    });
    const Rows logits = runner.run(pass).logits;
    for (const Row& row : pass.rows) frontier.advance(row);
    if (!handle) continue;
    runner.compute().pool.for_each(logits.count, [&](size_t row, size_t /*thread*/) {
      handle(read_out[row], logits.span(row));
    });
  }
}

}  // namespace lathe
