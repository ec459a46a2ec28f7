#include "device/cpu/cpu_device.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/cpu/attention.h"
#include "device/cpu/embedding.h"
#include "device/cpu/experts.h"
#include "device/cpu/head.h"
#include "device/cpu/ngrams.h"
#include "device/cpu/on_host.h"
#include "device/cpu/recurrence.h"
#include "device/cpu/rope.h"
#include "device/cpu/sparse_attention.h"
#include "device/cpu/stream_mixing.h"

namespace lathe {
namespace {

class CpuBuffer final : public Buffer {
 public:
  Rows reserve(size_t count, size_t width) override {
    return {Address{reinterpret_cast<uintptr_t>(memory_.reserve(count * width))}, count, width};
  }

 private:
  Scratch<float> memory_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(Compute& compute) : compute_(compute), kernels_(compute.kernels) {}

  std::unique_ptr<Norm> load_norm(const NormWeights& weights) override {
    return std::make_unique<CpuNorm>(weights);
  }
  std::unique_ptr<Linear> load_linear(const LinearWeights& weights,
                                      const Placement& placement) override {
    return std::make_unique<CpuLinear>(compute_, weights, placement);
  }
  std::unique_ptr<MatrixStack> load_stack(const WeightStack& stack,
                                          const Placement& placement) override {
    return std::make_unique<Matrices>(compute_, stack, placement);
  }
  std::unique_ptr<Experts> load_experts(const ExpertWeights& weights,
                                        const Placement& placement) override {
    return std::make_unique<CpuExperts>(compute_, weights, placement);
  }
  std::unique_ptr<Embedding> load_embedding(const Weight& table) override {
    return std::make_unique<CpuEmbedding>(table);
  }
  std::unique_ptr<Head> load_head(const Weight& matrix, const Placement& placement) override {
    return std::make_unique<CpuHead>(compute_, matrix, placement);
  }

  std::unique_ptr<Buffer> new_buffer() override { return std::make_unique<CpuBuffer>(); }
  std::unique_ptr<KvCache> new_cache(const CacheLayout& layout, size_t loops,
                                     std::span<const size_t> pages, bool will_fill) override {
    return std::make_unique<CpuCache>(layout, loops, pages, will_fill);
  }
  void upload(std::span<const float> values, Rows to) override {
    for (size_t row = 0; row < to.count; ++row) {
      std::copy_n(values.data() + row * to.width, to.width, on_host(to)[row]);
    }
  }
  std::vector<float> download(Rows rows) override {
    std::vector<float> values;
    values.reserve(rows.count * rows.width);
    for (size_t row = 0; row < rows.count; ++row) {
      values.insert(values.end(), on_host(rows)[row], on_host(rows)[row] + rows.width);
    }
    return values;
  }
  HostRows view(Rows rows, Scratch<float>& /*spare*/, size_t /*largest*/) override {
    return on_host(rows);
  }

  void clear(Rows rows) override {
    for_rows(rows, [&](float* values, size_t /*row*/) { std::fill_n(values, rows.width, 0); });
  }
  void copy(Rows from, Rows to) override {
    for_rows(to, [&](float* out, size_t row) { std::copy_n(on_host(from)[row], from.width, out); });
  }
  void add(Rows from, Rows to) override {
    for_rows(to,
             [&](float* out, size_t row) { kernels_.add(out, on_host(from)[row], to.width, out); });
  }
  void multiply(Rows from, Rows to) override {
    for_rows(to, [&](float* out, size_t row) {
      kernels_.multiply(out, on_host(from)[row], to.width, out);
    });
  }
  void copy_rows(Rows from, std::span<const RowMove> moves, Rows to) override {
    for (const RowMove& move : moves) {
      std::copy_n(on_host(from)[move.from], from.width, on_host(to)[move.to]);
    }
  }
  void add_rows(Rows from, std::span<const RowMove> moves, Rows to) override {
    for (const RowMove& move : moves) {
      kernels_.add_scaled(on_host(from)[move.from], move.weight, from.width, on_host(to)[move.to]);
    }
  }
  void scale(Rows rows, std::span<const float> factor_by_row) override {
    for_rows(rows, [&](float* values, size_t row) {
      kernels_.scale(values, factor_by_row[row], rows.width, values);
    });
  }
  void normalize(const Norm& norm, Rows from, Rows to) override {
    for_rows(to, [&](float* out, size_t row) {
      static_cast<const CpuNorm&>(norm).apply(kernels_, on_host(from)[row], out);
    });
  }
  void gelu(Gelu form, Rows rows) override {
    const auto kernel = form == Gelu::kTanh ? kernels_.gelu_tanh : kernels_.gelu_exact;
    for_rows(rows, [&](float* values, size_t /*row*/) { kernel(values, rows.width, values); });
  }
  // A single row of logits is long enough to share among the threads.
  void soft_cap(Rows rows, float cap) override {
    compute_.pool.for_ranges(rows.width, [&](size_t first, size_t end, size_t /*thread*/) {
      for (size_t row = 0; row < rows.count; ++row) {
        float* values = on_host(rows)[row] + first;
        kernels_.soft_cap(values, cap, end - first, values);
      }
    });
  }
  void limit_heads(Rows rows, size_t head_size, float limit) override {
    for_rows(rows, [&](float* values, size_t /*row*/) {
      for (float* head = values; head < values + rows.width; head += head_size) {
        const float factor =
            limit / (std::sqrt(kernels_.dot(head, head, head_size)) + kLengthEpsilon);
        if (factor < 1) kernels_.scale(head, factor, head_size, head);
      }
    });
  }
  void clamp(Rows from, float least, float most, Rows to) override {
    for_rows(to, [&](float* out, size_t row) {
      const float* values = on_host(from)[row];
      std::transform(values, values + to.width, out,
                     [least, most](float x) { return std::min(std::max(x, least), most); });
    });
  }
  void gate(Rows rows, Rows weights, float bias, Rows out) override {
    for_rows(rows, [&](const float* values, size_t row) {
      *on_host(out)[row] =
          sigmoid(std::inner_product(values, values + rows.width, on_host(weights)[0], bias));
    });
  }
  void gate_heads(Rows rows, Rows logits) override {
    const size_t size = rows.width / logits.width;
    for_rows(rows, [&](float* values, size_t row) {
      const float* own = on_host(logits)[row];
      if (size == 1) return kernels_.sigmoid_multiply(own, values, rows.width, values);
      for (size_t head = 0; head < logits.width; ++head) {
        kernels_.scale(values + head * size, sigmoid(own[head]), size, values + head * size);
      }
    });
  }
  void blend_heads(Rows rows, Rows others, Rows logits) override {
    const size_t head_size = rows.width / logits.width;
    for_rows(rows, [&](float* values, size_t row) {
      const float* other = on_host(others)[row];
      for (size_t head = 0; head < logits.width; ++head) {
        const float share = sigmoid(on_host(logits)[row][head]);
        for (size_t i = head * head_size; i < (head + 1) * head_size; ++i) {
          values[i] = share * values[i] + (1 - share) * other[i];
        }
      }
    });
  }

  void scale_adapter(float scale) override { adapter_scale_ = scale; }
  void embed(const Embedding& table, std::span<const Row> rows, std::span<const float> activations,
             float scale, Rows out) override {
    for_rows(out, [&](float* values, size_t row) {
      if (rows[row].activation != Row::kNoActivation) {
        std::copy_n(&activations[rows[row].activation], out.width, values);
        return;
      }
      static_cast<const CpuEmbedding&>(table).look_up(rows[row].token, adapter_scale_,
                                                      {values, out.width});
      if (scale != 1) kernels_.scale(values, scale, out.width, values);
    });
  }
  void project(const Input& input, std::initializer_list<Product> products) override {
    std::array<CpuProduct, Compute::kMaxSharedProducts> own;
    size_t count = 0;
    for (const Product& product : products) {
      own.at(count++) = {&static_cast<const CpuLinear&>(product.linear), on_host(product.out),
                         product.accumulates};
    }
    lathe::project(compute_, host_input(input), {own.data(), count});
  }
  void project_gated(const Input& input, const Linear& gate, const Linear& up,
                     GatedActivation activation, Rows out) override {
    lathe::project_gated(compute_, host_input(input), static_cast<const CpuLinear&>(gate),
                         static_cast<const CpuLinear&>(up), on_host(out), activation);
  }
  void project_heads(const MatrixStack& matrices, Rows input, Rows out) override {
    lathe::project_heads(compute_, static_cast<const Matrices&>(matrices), on_host(input),
                         on_host(out));
  }
  std::unique_ptr<Routes> route(Experts& experts, Rows inputs, std::span<const Row> rows) override {
    auto& own = static_cast<CpuExperts&>(experts);
    auto routes =
        std::make_unique<CpuRoutes>(own.router.route(compute_, host_input({inputs}), rows));
    own.matrices.fetch(compute_, *routes);
    return routes;
  }
  void add_experts(const Experts& experts, const Routes& routes, Rows inputs, Rows out) override {
    static_cast<const CpuExperts&>(experts).matrices.add_to(
        compute_, static_cast<const CpuRoutes&>(routes), on_host(inputs), on_host(out));
  }
  void read_out(Head& head, const Input& input, size_t likeliest, Rows logits) override {
    static_cast<CpuHead&>(head).read_out(compute_, host_input(input), likeliest, on_host(logits));
  }

  void rope_angles(Rows frequencies, float magnitude, std::span<const uint32_t> positions,
                   Rows out) override {
    for_rows(out, [&](float* angles, size_t row) {
      const size_t each = positions.size() / out.count;
      write_angles(on_host(frequencies).span(0), magnitude, positions.subspan(row * each, each),
                   angles);
    });
  }
  void rotate(Rows rows, const HeadTurn& turn, Rows angles) override {
    for_rows(rows, [&](float* values, size_t row) {
      rotate_heads(kernels_, turn, on_host(angles).span(row), {values, rows.width});
    });
  }
  void store_heads(const CachedHeads& cached, const Places& places, Rows keys,
                   Rows values) override {
    const std::vector<Place> located = locate(cached.keys, places);
    for_rows(keys, [&](const float* key, size_t row) {
      lathe::store_heads(kernels_, cached, located[row], key, on_host(values)[row]);
    });
  }
  void repeat_last_loop(const CachedHeads& cached, const Places& places) override {
    for (const Place& place : locate(cached.keys, places))
      lathe::repeat_last_loop(kernels_, cached, place);
  }
  void attend(const CachedHeads& cached, const Places& places, const Softmax& softmax, Rows queries,
              Rows out) override {
    lathe::attend(compute_, cached, locate(cached.keys, places), softmax, on_host(queries),
                  on_host(out));
  }

  void store_floats(const Stream& stream, const Places& places, Rows rows) override {
    const std::vector<Place> located = locate(stream, places);
    for_rows(rows, [&](const float* values, size_t row) {
      std::copy_n(values, rows.width, located[row].floats(stream));
    });
  }
  void load_floats(const Stream& stream, const Places& places, Rows out) override {
    const std::vector<Place> located = locate(stream, places);
    for_rows(out, [&](float* values, size_t row) {
      std::copy_n(located[row].floats(stream), out.width, values);
    });
  }

  StreamMixing& stream_mixing() override { return stream_mixing_; }
  NgramLookup& ngrams() override { return ngrams_; }
  Recurrence& recurrence() override { return recurrence_; }
  SparseAttention& sparse() override { return sparse_; }

 private:
  CpuInput host_input(const Input& input) const {
    return {on_host(input.rows), static_cast<const CpuNorm*>(input.norm), adapter_scale_};
  }
  // Calls `body(values, row)` for each row, side by side.
  template <class Body>
  void for_rows(Rows rows, const Body& body) {
    const HostRows host = on_host(rows);
    compute_.pool.for_each(rows.count,
                           [&](size_t row, size_t /*thread*/) { body(host[row], row); });
  }

  Compute& compute_;
  const kernels::Kernels& kernels_;
  float adapter_scale_ = 1;  // not in `compute_`, which other models use between two parts
  CpuStreamMixing stream_mixing_{compute_, adapter_scale_};
  CpuNgramLookup ngrams_{compute_};
  CpuRecurrence recurrence_{compute_};
  CpuSparseAttention sparse_{compute_};
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(Compute& compute) {
  return std::make_unique<CpuDevice>(compute);
}

}  // namespace lathe
