#include "device/cuda/cuda_device.h"

#include <cmath>

#include "base/strings.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/on_host.h"
#include "device/cuda/attention.h"
#include "device/cuda/cache.h"
#include "device/cuda/experts.h"
#include "device/cuda/largest.h"
#include "device/cuda/recurrence.h"
#include "device/cuda/stream_mixing.h"

namespace lathe::cuda {
namespace {

struct CardHead final : Head {
  CardHead(Workshop& shop, const Weight& matrix) : linear(shop, {matrix}) {}
  CardLinear linear;
};

class CardBuffer final : public Buffer {
 public:
  explicit CardBuffer(Card& card) : card_(card) {}

  Rows reserve(size_t count, size_t width) override {
    const size_t before = area_.bytes;
    const Rows rows = card_.reserve_rows(area_, count, width);
    if (area_.bytes != before) card_.clear(area_.memory.get(), area_.bytes);
    return rows;
  }

 private:
  Card& card_;
  Area area_;
};

// Whether no move reads or writes a row that another writes.
bool are_independent(Rows from, std::span<const RowMove> moves, Rows to) {
  const auto end_of = [](Rows rows) { return rows.slice(rows.count, 0).address; };
  const auto is_unsorted = [](const RowMove& a, const RowMove& b) { return a.to >= b.to; };
  return (end_of(from) <= to.address || end_of(to) <= from.address) &&
         std::adjacent_find(moves.begin(), moves.end(), is_unsorted) == moves.end();
}

class CudaDevice final : public Device {
 public:
  CudaDevice(Driver& driver, const CardInfo& card, Compute& host, size_t piece_bytes)
      : shop_(driver, card, host, piece_bytes), cpu_(make_cpu_device(host)) {}

  void check() const override { card_.check(); }

  std::unique_ptr<Norm> load_norm(const NormWeights& weights) override {
    return std::make_unique<CardNorm>(card_, weights);
  }
  std::unique_ptr<Linear> load_linear(const LinearWeights& weights,
                                      const Placement& /*placement*/) override {
    return std::make_unique<CardLinear>(shop_, weights);
  }
  std::unique_ptr<MatrixStack> load_stack(const WeightStack& stack,
                                          const Placement& /*placement*/) override {
    return std::make_unique<CardMatrices>(shop_, stack.weights());
  }
  std::unique_ptr<Experts> load_experts(const ExpertWeights& weights,
                                        const Placement& placement) override {
    return load_card_experts(shop_, weights, placement);
  }
  // A token reads one row, so the table stays in its file.
  std::unique_ptr<Embedding> load_embedding(const Weight& table) override {
    return cpu_->load_embedding(table);
  }
  std::unique_ptr<Head> load_head(const Weight& matrix, const Placement& /*placement*/) override {
    return std::make_unique<CardHead>(shop_, matrix);
  }

  std::unique_ptr<Buffer> new_buffer() override { return std::make_unique<CardBuffer>(card_); }
  std::unique_ptr<KvCache> new_cache(const CacheLayout& layout, size_t loops,
                                     std::span<const size_t> pages, bool /*will_fill*/) override {
    return std::make_unique<CardCache>(card_, layout, loops, pages);
  }
  void upload(std::span<const float> values, Rows to) override { card_.upload(values.data(), to); }
  std::vector<float> download(Rows rows) override {
    std::vector<float> values(rows.count * rows.width);
    card_.download(rows, values.data());
    return values;
  }
  HostRows view(Rows rows, Scratch<float>& spare, size_t largest) override {
    const HostRows out = reserve_rows(spare, rows.count, rows.width);
    if (largest == 0 || largest >= rows.width || rows.count == 0) {
      card_.download(rows, out.data);
      return out;
    }
    const size_t count = rows.count * largest;
    auto* found = card_.reserve<float>(shop_.partial_results[0], 2 * count);
    find_largest(shop_, {view_of(rows), nullptr, nullptr, 0, static_cast<uint32_t>(largest), found,
                         reinterpret_cast<uint32_t*>(found + count), largest, false});
    std::fill_n(out.data, rows.count * rows.width, -HUGE_VALF);
    std::vector<uint32_t> words(2 * count);
    card_.download(words.data(), found, words.size() * sizeof(uint32_t));
    for (size_t i = 0; i < count; ++i) {
      if (words[count + i] >= rows.width)
        fail("{} chose a token that does not exist", card_.name());
      out[i / largest][words[count + i]] = std::bit_cast<float>(words[i]);
    }
    return out;
  }

  void clear(Rows rows) override { transform(Formula::kClear, rows); }
  void copy(Rows from, Rows to) override {
    transform(Formula::kCopy, to.columns(0, from.width), from);
  }
  void add(Rows from, Rows to) override { transform(Formula::kAdd, to, from.columns(0, to.width)); }
  void multiply(Rows from, Rows to) override {
    transform(Formula::kMultiply, to, from.columns(0, to.width));
  }
  void copy_rows(Rows from, std::span<const RowMove> moves, Rows to) override {
    move_rows(from, moves, to, /*adds=*/false);
  }
  void add_rows(Rows from, std::span<const RowMove> moves, Rows to) override {
    move_rows(from, moves, to, /*adds=*/true);
  }
  void scale(Rows rows, std::span<const float> factor_by_row) override {
    scale_rows(card_, rows, {factor_by_row.begin(), factor_by_row.end()});
  }
  void normalize(const Norm& norm, Rows from, Rows to) override {
    card_.launch(Normalize{CardNorm::gain_of(&norm), view_of(from), view_of(to)});
  }
  void gelu(Gelu form, Rows rows) override {
    transform(form == Gelu::kTanh ? Formula::kGeluTanh : Formula::kGeluExact, rows);
  }
  void soft_cap(Rows rows, float cap) override {
    card_.launch(Transform{Formula::kSoftCap, view_of(rows), {}, {}, cap});
  }
  void limit_heads(Rows rows, size_t head_size, float limit) override {
    card_.launch(
        LimitHeads{view_of(rows), static_cast<uint32_t>(head_size), limit, kLengthEpsilon});
  }
  void clamp(Rows from, float least, float most, Rows to) override {
    card_.launch(Transform{Formula::kClamp, view_of(to), view_of(from), {}, least, most});
  }
  void gate(Rows rows, Rows weights, float bias, Rows out) override {
    card_.launch(GateRows{view_of(rows), view_of(weights).data, bias, view_of(out)});
  }
  void gate_heads(Rows rows, Rows logits) override {
    transform(Formula::kTimesSigmoid, rows, logits);
  }
  void blend_heads(Rows rows, Rows others, Rows logits) override {
    card_.launch(Transform{Formula::kBlend, view_of(rows), view_of(logits), view_of(others)});
  }

  void scale_adapter(float scale) override {
    shop_.adapter_scale = scale;
    cpu_->scale_adapter(scale);
  }
  void embed(const Embedding& table, std::span<const Row> rows, std::span<const float> activations,
             float scale, Rows out) override {
    const Rows found = embedded_->reserve(out.count, out.width);
    cpu_->embed(table, rows, activations, scale, found);
    card_.upload(on_host(found).data, out);
  }
  void project(const Input& input, std::initializer_list<Product> products) override {
    std::vector<CardProduct> own;
    for (const Product& product : products) {
      own.push_back({product.linear, product.out,
                     product.accumulates ? Outcome::kAdded : Outcome::kReplaced});
    }
    cuda::project(shop_, input, own);
  }
  void project_gated(const Input& input, const Linear& gate, const Linear& up,
                     GatedActivation activation, Rows out) override {
    cuda::project(
        shop_, input,
        {{gate, out},
         {up, out, outcome_of(activation.function), activation.limit, activation.gate_cap}});
  }
  void project_heads(const MatrixStack& matrices, Rows input, Rows out) override {
    if (input.count == 0) return;
    const auto& own = static_cast<const CardMatrices&>(matrices);
    launch_product(card_, own.form().prepare(shop_, input, {}, own.count()), own.target(out));
  }
  std::unique_ptr<Routes> route(Experts& experts, Rows inputs, std::span<const Row> rows) override {
    return static_cast<CardExperts&>(experts).route(inputs, rows);
  }
  void add_experts(const Experts& experts, const Routes& routes, Rows inputs, Rows out) override {
    static_cast<const CardExperts&>(experts).add_to(routes, inputs, out);
  }
  void read_out(Head& head, const Input& input, size_t /*likeliest*/, Rows logits) override {
    cuda::project(shop_, input, {{static_cast<CardHead&>(head).linear, logits}});
  }

  void rope_angles(Rows frequencies, float magnitude, std::span<const uint32_t> positions,
                   Rows out) override {
    card_.launch(WriteAngles{view_of(frequencies).data, magnitude,
                             card_.table(std::vector(positions.begin(), positions.end())),
                             positions.size() > out.count, view_of(out)});
  }
  void rotate(Rows rows, const HeadTurn& turn, Rows angles) override {
    card_.launch(TurnHeads{view_of(rows), view_of(angles), CardNorm::gain_of(turn.norm),
                           static_cast<uint32_t>(turn.head_size),
                           static_cast<uint32_t>(turn.first_channel), turn.pairs_neighbours,
                           turn.undoes});
  }
  void store_heads(const CachedHeads& cached, const Places& places, Rows keys,
                   Rows values) override {
    attention_.store_heads(cached, places, keys, values);
  }
  void repeat_last_loop(const CachedHeads& cached, const Places& places) override {
    attention_.repeat_last_loop(cached, places);
  }
  void attend(const CachedHeads& cached, const Places& places, const Softmax& softmax, Rows queries,
              Rows out) override {
    attention_.attend_heads(cached, places, softmax, {}, queries, out);
  }
  void store_floats(const Stream& stream, const Places& places, Rows rows) override {
    move_floats(stream, places, rows, /*stores=*/true);
  }
  void load_floats(const Stream& stream, const Places& places, Rows out) override {
    move_floats(stream, places, out, /*stores=*/false);
  }

  StreamMixing& stream_mixing() override { return stream_mixing_; }
  NgramLookup& ngrams() override { return ngrams_; }
  Recurrence& recurrence() override { return recurrence_; }
  SparseAttention& sparse() override { return attention_; }

 private:
  void transform(Formula formula, Rows rows, Rows other = {}) {
    card_.launch(Transform{formula, view_of(rows), view_of(other)});
  }
  void move_rows(Rows from, std::span<const RowMove> moves, Rows to, bool adds) {
    const auto own = transformed(moves, [](const RowMove& move) {
      return Move{move.from, move.to, move.weight};
    });
    card_.launch(MoveRows{view_of(from), view_of(to), card_.table(own),
                          static_cast<uint32_t>(own.size()), adds,
                          are_independent(from, moves, to)});
  }
  void move_floats(const Stream& stream, const Places& places, Rows rows, bool stores) {
    card_.launch(MoveFloats{card_.table(cache_of(places).locate(stream.group, places.rows)),
                            view_of(rows), stream.offset, stream.bytes, stores});
  }

  Workshop shop_;
  Card& card_ = shop_.card;
  std::unique_ptr<Device> cpu_;
  std::unique_ptr<Buffer> embedded_ = cpu_->new_buffer();
  CardStreamMixing stream_mixing_{shop_};
  CardNgramLookup ngrams_{shop_};
  CardRecurrence recurrence_{shop_};
  CardAttention attention_{shop_};
};

}  // namespace

std::unique_ptr<Device> make_cuda_device(Driver& driver, const CardInfo& card, Compute& host,
                                         size_t piece_bytes) {
  return std::make_unique<CudaDevice>(driver, card, host, piece_bytes);
}

}  // namespace lathe::cuda
