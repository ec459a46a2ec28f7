#include "device/cpu/ngrams.h"

#include <algorithm>
#include <bit>

#include "device/cpu/on_host.h"

namespace lathe {
namespace {

// Like an embedding, it reads rows from the files and so takes no memory of its own.
class CpuNgramTable final : public NgramTable {
 public:
  struct StoredRow {
    const Tensor* shard;
    size_t row;
  };

  CpuNgramTable(NgramHash hash, std::vector<Tensor> shards)
      : hash_(std::move(hash)), shards_(std::move(shards)), starts_{0} {
    for (const Tensor& shard : shards_) starts_.push_back(starts_.back() + shard.rows());
  }

  size_t heads() const { return hash_.heads.size(); }

  // A state holds the bits of tokens, xor the boundary: zeros then stand for a text's start.
  float code_of(const Row& row) const {
    const Token token = row.activation == Row::kNoActivation ? row.token : hash_.placeholder;
    return std::bit_cast<float>(token ^ hash_.boundary);
  }

  // Adds `heads()` to `found` for each of the walk's rows of the batch.
  void follow(const StateWalk& walk, std::vector<StoredRow>& found) const {
    std::vector<float> gram(hash_.multipliers.size());  // the last token first
    if (walk.start != nullptr) std::copy_n(walk.start, gram.size() - 1, gram.begin() + 1);
    for (size_t step = 0;; ++step) {
      for (const StateWalk::Stop& stop : walk.stops) {
        if (stop.steps == step) std::copy(gram.begin() + 1, gram.end(), stop.state);
      }
      if (step == walk.inputs.size()) return;
      gram[0] = *walk.inputs[step];
      if (step >= walk.replayed) find(gram, found);
      std::shift_right(gram.begin(), gram.end(), 1);
      if (token_of(gram[1]) == hash_.boundary) std::fill(gram.begin(), gram.end(), 0);
    }
  }

 private:
  Token token_of(float code) const { return std::bit_cast<Token>(code) ^ hash_.boundary; }

  void find(std::span<const float> gram, std::vector<StoredRow>& found) const {
    const auto term = [&](size_t back) {
      return static_cast<uint64_t>(token_of(gram[back])) * hash_.multipliers[back];
    };
    const size_t each = heads() / (gram.size() - 1);
    uint64_t mixed = term(0);
    for (size_t back = 1; back < gram.size(); ++back) {
      mixed ^= term(back);
      for (const NgramHash::Head& head : std::span(hash_.heads).subspan((back - 1) * each, each)) {
        const size_t row = head.first_row + mixed % head.rows;
        const auto shard = std::upper_bound(starts_.begin(), starts_.end(), row) - 1;
        found.push_back({&shards_.at(shard - starts_.begin()), row - *shard});
      }
    }
  }

  NgramHash hash_;
  std::vector<Tensor> shards_;
  std::vector<size_t> starts_;  // each shard's first row, and then the end
};

}  // namespace

std::unique_ptr<NgramTable> CpuNgramLookup::load(const NgramHash& hash, const WeightStack& shards) {
  return std::make_unique<CpuNgramTable>(hash, shards.matrices);
}

void CpuNgramLookup::look_up(const NgramTable& table, const State& state, const Places& places,
                             Rows out) {
  const Profile::Step step(compute_.profile, "n-gram rows");
  std::vector<float> codes = ngram_codes(table, places.rows);
  const auto& cache = static_cast<const CpuCache&>(places.cache);
  read_ngram_rows(compute_, table, cache.walk(state, places.rows, {codes.data(), codes.size(), 1}),
                  on_host(out));
}

std::vector<float> ngram_codes(const NgramTable& table, std::span<const Row> rows) {
  std::vector<float> codes;
  codes.reserve(rows.size());
  for (const Row& row : rows)
    codes.push_back(static_cast<const CpuNgramTable&>(table).code_of(row));
  return codes;
}

void read_ngram_rows(Compute& compute, const NgramTable& table, std::span<const StateWalk> walks,
                     HostRows out) {
  const auto& own = static_cast<const CpuNgramTable&>(table);
  std::vector<CpuNgramTable::StoredRow> found;
  for (const StateWalk& walk : walks) own.follow(walk, found);
  // The rows lie far apart, so the disk is asked for all of them before any is waited for.
  compute.pool.for_each(found.size(), [&](size_t index, size_t /*thread*/) {
    const auto [shard, row] = found[index];
    const size_t bytes = row_bytes(shard->type, shard->columns());
    shard->file->read_ahead(shard->offset + row * bytes, bytes);
  });
  const size_t width = out.width / own.heads();
  compute.pool.for_each(found.size(), [&](size_t index, size_t /*thread*/) {
    float* values = out[index / own.heads()] + index % own.heads() * width;
    found[index].shard->decode_rows(found[index].row, {values, width});
  });
}

}  // namespace lathe
