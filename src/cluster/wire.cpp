#include "cluster/wire.h"

#include <utility>

namespace lathe::cluster {
namespace {

static_assert(sizeof(Row) == 24 && sizeof(Depth) == 16 && sizeof(PageCopy) == 16,
              "ranks exchange these as they are, so raise kWireVersion");

std::span<float> all_values(Rows rows) { return {rows.data, rows.count * rows.width}; }

}  // namespace

void write_pass(Writer& writer, const Pass& pass) {
  writer.add(static_cast<uint32_t>(pass.sequences.size()));
  for (const PassSequence& sequence : pass.sequences) {
    writer.add_list(sequence.pages).add(sequence.depth);
  }
  writer.add_list(pass.rows);
}

Pass read_pass(Reader& reader) {
  Pass pass;
  for (auto left = reader.read<uint32_t>(); left > 0; --left) {
    pass.sequences.push_back({reader.read_list<PageId>(), reader.read<Depth>()});
  }
  pass.rows = reader.read_list<Row>();
  return pass;
}

void write_trip(Writer& writer, const Trip& trip) {
  writer.add_list(trip.sources).add_raw(all_values(trip.x)).add_raw(all_values(trip.probed));
  for (const Picks& picks : trip.picks) writer.add_list(picks);
}

void read_trip(Reader& reader, Trip& trip) {
  std::vector<uint32_t> sources = reader.read_list<uint32_t>();
  if (sources.size() > trip.pass.rows.size()) fail("another rank sent more rows than a pass has");
  trip.select(std::move(sources));
  reader.read_raw(all_values(trip.x));
  reader.read_raw(all_values(trip.probed));
  for (Picks& picks : trip.picks) picks = reader.read_list<uint32_t>();
}

}  // namespace lathe::cluster
