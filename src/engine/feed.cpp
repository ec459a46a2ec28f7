#include "engine/feed.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <vector>

#include "base/arithmetic.h"
#include "engine/frontier.h"

namespace lathe {
namespace {

struct FeedTask {
  std::span<const Token> tokens;
  size_t position;
  size_t readouts;
  uint8_t likeliest;

  size_t end() const { return position + tokens.size(); }
};

std::vector<Row> next_rows(const Plan& plan, const FeedTask& task, const Frontier& frontier) {
  const size_t loops = plan.depths.usual().loops;
  const size_t most_rows =
      std::min(plan.batch_size, plan.pipeline.chunk_rows(task.tokens.size() * loops));
  std::vector<Row> rows;
  size_t read_out = 0;
  frontier.offer(task.end(), [&](size_t at, size_t loop) {
    const bool wanted = loop + 1 == loops && at >= task.end() - task.readouts;
    if (rows.size() == most_rows || (wanted && read_out == plan.max_readouts)) return false;
    read_out += wanted ? 1 : 0;
    rows.push_back({0, static_cast<uint32_t>(at), task.tokens[at - task.position],
                    wanted ? Readout::kLogits : Readout::kNone, static_cast<uint8_t>(loop),
                    task.likeliest});
    return true;
  });
  return rows;
}

void hand_over(Runner& runner, const Pass& pass, Rows logits, size_t first_position,
               const LogitsHandler& handle) {
  std::vector<size_t> indexes;
  for (const Row& row : pass.rows) {
    if (row.readout != Readout::kNone) indexes.push_back(row.position - first_position);
  }
  runner.compute().pool.for_each(
      logits.count, [&](size_t row, size_t /*thread*/) { handle(indexes[row], logits.span(row)); });
}

}  // namespace

void feed(Runner& runner, std::span<const Token> tokens, size_t position, size_t readouts,
          const LogitsHandler& handle, uint8_t likeliest) {
  const Plan& plan = runner.plan();
  const Depth& depth = plan.depths.usual();
  const FeedTask task{tokens, position, readouts, likeliest};
  PassSequence sequence{std::vector<PageId>(divide_up(task.end(), kPagePositions)), depth};
  std::iota(sequence.pages.begin(), sequence.pages.end(), 0);
  Frontier frontier(depth.loops, plan.depths.shifted(), position);

  for (std::deque<Pass> under_way; frontier.complete() < task.end();) {
    Pass pass;
    if (under_way.size() < plan.pipeline.most_passes()) pass.rows = next_rows(plan, task, frontier);
    if (!pass.rows.empty()) {
      pass.sequences.push_back(sequence);
      runner.submit(pass);
      for (const Row& row : pass.rows) frontier.send(row);
      under_way.push_back(std::move(pass));
      if (!runner.can_collect()) continue;
    }
    const Pass& oldest = under_way.front();
    const Rows logits = runner.collect(oldest).logits;
    for (const Row& row : oldest.rows) frontier.advance(row);
    if (handle) hand_over(runner, oldest, logits, position, handle);
    under_way.pop_front();
  }
}

}  // namespace lathe
