#include "evaluate/feed.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace lathe {

void feed(Runner& runner, std::span<const Token> tokens, size_t position, size_t readouts,
          const LogitsHandler& handle) {
  const Plan& plan = runner.plan();
  Pass pass;
  std::vector<PageId>& pages =
      pass.page_tables.emplace_back(divide_up(position + tokens.size(), kPagePositions));
  std::iota(pages.begin(), pages.end(), 0);

  const size_t first_readout = tokens.size() - readouts;
  for (size_t begin = 0; begin < tokens.size(); begin += pass.rows.size()) {
    const size_t read_from = std::max(begin, first_readout);
    const size_t end =
        std::min({tokens.size(), begin + plan.batch_size, read_from + plan.max_readouts});
    pass.rows.clear();
    for (size_t index = begin; index < end; ++index) {
      pass.rows.push_back({0, static_cast<uint32_t>(position + index), tokens[index],
                           index >= read_from ? Readout::kLogits : Readout::kNone});
    }
    const Rows logits = runner.run(pass);
    if (!handle) continue;
    runner.compute().pool.for_each(logits.count, [&](size_t row, size_t /*thread*/) {
      handle(read_from + row, logits.span(row));
    });
  }
}

}  // namespace lathe
