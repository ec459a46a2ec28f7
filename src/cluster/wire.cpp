#include "cluster/wire.h"

namespace lathe::cluster {
namespace {

static_assert(sizeof(Row) == 24 && sizeof(Depth) == 16 && sizeof(PageCopy) == 16 &&
                  sizeof(ImageSpan) == 16,
              "ranks exchange these as they are, so raise kWireVersion");

template <class Element>
void write_lists(Writer& writer, const std::vector<std::vector<Element>>& lists) {
  writer.add(static_cast<uint32_t>(lists.size()));
  for (const std::vector<Element>& list : lists) writer.add_list(list);
}

template <class Element>
std::vector<std::vector<Element>> read_lists(Reader& reader) {
  std::vector<std::vector<Element>> lists;
  for (auto left = reader.read<uint32_t>(); left > 0; --left)
    lists.push_back(reader.read_list<Element>());
  return lists;
}

}  // namespace

void write_pass(Writer& writer, const Pass& pass) {
  writer.add(static_cast<uint32_t>(pass.sequences.size()));
  for (const PassSequence& sequence : pass.sequences) {
    write_lists(writer.add(sequence.depth), sequence.pages);
    writer.add(sequence.state.from).add(sequence.state.replayed).add_list(sequence.state.stops);
    writer.add_list(sequence.images);
  }
  writer.add_list(pass.rows);
}

Pass read_pass(Reader& reader) {
  Pass pass;
  for (auto left = reader.read<uint32_t>(); left > 0; --left) {
    const auto depth = reader.read<Depth>();
    pass.sequences.push_back(
        {read_lists<PageId>(reader),
         depth,
         {reader.read<PageId>(), reader.read<uint32_t>(), reader.read_list<StatePath::Stop>()},
         reader.read_list<ImageSpan>()});
  }
  pass.rows = reader.read_list<Row>();
  return pass;
}

void write_activations(Writer& writer, const Activations& activations) {
  writer.add_list(activations.rows)
      .add_list(activations.residual)
      .add_list(activations.hidden_states);
  write_lists(writer, activations.sides);
}

Activations read_activations(Reader& reader) {
  return {reader.read_list<uint32_t>(), reader.read_list<float>(), reader.read_list<float>(),
          read_lists<float>(reader)};
}

void add_slice(Writer& writer, const PageSlice& slice) {
  writer.add_list(slice.pages).add(slice.loop).add(slice.slot);
}

PageSlice read_slice(Reader& reader) {
  return {reader.read_list<PageId>(), reader.read<size_t>(), reader.read<PageId>()};
}

}  // namespace lathe::cluster
