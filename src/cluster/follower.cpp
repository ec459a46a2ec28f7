#include "cluster/follower.h"

#include <algorithm>
#include <cmath>

#include "cluster/agreement.h"
#include "cluster/wire.h"
#include "engine/engine.h"
#include "engine/plan/expansion.h"
#include "engine/plan/resources.h"
#include "engine/run/local_stage.h"
#include "models/registry.h"

namespace lathe::cluster {
namespace {

void run_pass(Stage& stage, bool is_last, Reader& in, Writer& out) {
  const auto start = std::chrono::steady_clock::now();
  const auto seconds_before = in.read<double>();
  const Pass pass = read_pass(in);
  stage.start(pass, read_activations(in));
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  out.add(seconds_before + took.count());
  if (!is_last) write_pass(out, pass);
  write_activations(out, stage.take_result({})->activations);
}

PageSlice pass_on_slice(Reader& in, Writer& out) {
  PageSlice slice = read_slice(in);
  add_slice(out, slice);
  return slice;
}

// Returns what goes on to the next rank.
std::string obey(Stage& stage, bool is_last, const std::string& message) {
  Reader in(message);
  Writer out;
  const auto heading = in.read<Heading>();
  out.add(heading);
  switch (heading.order) {
    case Order::kRun:
      run_pass(stage, is_last, in, out);
      break;
    case Order::kCopy:
      stage.copy_pages(in.read_list<PageCopy>());
      return message;
    case Order::kRelease:
      stage.release_page(in.read<GroupPage>());
      return message;
    case Order::kRead: {
      stage.request_slice(pass_on_slice(in, out));
      const std::vector<std::byte> own = *stage.take_slice(/*waits=*/true);
      out.add_raw(in.rest()).add_raw(std::span(own));
      break;
    }
    case Order::kWrite: {
      const PageSlice slice = pass_on_slice(in, out);
      std::vector<std::byte> own(stage.layout().bytes_of(slice));
      in.read_raw(std::span(own));
      stage.write_slice(slice, own);
      out.add_raw(in.rest());
      break;
    }
    case Order::kMeasure:
      out.add(std::min(in.read<double>(), stage.room(HUGE_VAL)));
      break;
  }
  return out.take();
}

}  // namespace

void follow(Link& link, const Roster& roster, const std::filesystem::path& model,
            EngineOptions options, const std::filesystem::path& digest_folder) {
  options.draft_model.clear();
  const Checkpoint checkpoint = open_checkpoint(model, options);
  const std::unique_ptr<Architecture> architecture = describe(checkpoint);
  link.send(0, write_offer(make_offer(*architecture, options, digest_folder)));
  const std::string assigned = link.receive(0);
  Reader reader(assigned);
  const auto assignment = reader.read<Assignment>();

  const size_t rank = link.rank();
  options.context_size = assignment.context_size;
  options.batch_size = assignment.batch_size;
  Plan plan = make_plan(*architecture, options, roster.memory(rank), 0, assignment.layers);
  plan_expansion(plan, architecture->manifest(), options);
  announce(plan, options, link.name(rank));
  Cpu cpu(*plan.kernels, plan.threads);
  LocalStage stage(*architecture, *cpu.device, plan.layers, plan, options,
                   reader.read_list<size_t>(), [&link] { link.check(); });

  const size_t next = (rank + 1) % link.ranks();
  for (;;) link.send(next, obey(stage, next == 0, link.receive(rank - 1)));
}

}  // namespace lathe::cluster
