#include "engine/jobs/job_pass.h"

#include <algorithm>

namespace lathe {

bool JobPass::submit(Runner& runner, std::chrono::milliseconds grace,
                     const std::function<bool()>& stopping) {
  std::vector<Row>& rows = scheduled.pass.rows;
  const auto count_rows = [&](const auto& counts) {
    return static_cast<size_t>(std::count_if(rows.begin(), rows.end(), [&](const Row& row) {
      return counts(row, *jobs[row.sequence]);
    }));
  };
  const size_t plain_rows = count_rows(
      [](const Row& row, const Job& job) { return row.position < job.sequence().committed(); });
  for (Job* job : jobs) job->note_pass(rows.size(), plain_rows);

  // An image's rows come at every loop, since some models feed a position's input to each.
  std::vector<float>& activations = scheduled.pass.activations;
  for (Row& row : rows) {
    if (row.token >= 0) continue;
    const std::span<const float> values = jobs[row.sequence]->images().row(row.position);
    row.activation = activations.size();
    activations.insert(activations.end(), values.begin(), values.end());
  }

  const Instant deadline = instant_now() + grace;
  const auto is_cancelled = [](const Row& /*row*/, const Job& job) { return job.cancelled(); };
  const bool submitted = runner.submit(scheduled.pass, [&] {
    return instant_now() >= deadline && (stopping() || 2 * count_rows(is_cancelled) > rows.size());
  });
  if (submitted) Scheduler::send(scheduled);
  return submitted;
}

// Jobs share nothing, so they sample side by side, and one's failure is its own.
HostRows JobPass::deliver(Runner& runner) const {
  const Readouts readouts = runner.collect();
  std::vector<std::vector<std::pair<Row, size_t>>> by_job(jobs.size());
  const auto wants_states = [](const Job& job) {
    return job.sequence().hidden_layer != Row::kNoLayer;
  };
  size_t logits = 0;
  size_t states = 0;
  for (const Row& row : scheduled.pass.rows) {
    if (row.readout != Readout::kNone) by_job[row.sequence].emplace_back(row, logits++);
    if (row.hidden_layer == Row::kNoLayer) continue;
    if (wants_states(*jobs[row.sequence])) by_job[row.sequence].emplace_back(row, states);
    ++states;
  }
  Scheduler::advance(scheduled);  // only now, when nothing can keep the results from their jobs
  runner.threads().for_each(jobs.size(), [&](size_t index, size_t /*thread*/) {
    Job& job = *jobs[index];
    if (job.ended()) return;
    try {
      for (const auto& [row, at] : by_job[index]) {
        if (wants_states(job)) {
          job.accept_state(row, readouts.hidden_states.span(at));
        } else {
          job.accept(row, readouts.logits.span(at), readouts.loops[at]);
        }
      }
    } catch (const std::exception& error) {
      job.abort(error.what());
    }
  });
  return readouts.head_states;
}

}  // namespace lathe
