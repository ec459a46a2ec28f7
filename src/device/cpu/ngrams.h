#pragma once

#include "device/cpu/cache.h"
#include "device/cpu/compute.h"
#include "device/ngrams.h"

namespace lathe {

class CpuNgramLookup final : public NgramLookup {
 public:
  explicit CpuNgramLookup(Compute& compute) : compute_(compute) {}

  std::unique_ptr<NgramTable> load(const NgramHash& hash, const WeightStack& shards) override;
  void look_up(const NgramTable& table, const State& state, const Places& places,
               Rows out) override;

 private:
  Compute& compute_;
};

// The two halves of `look_up`, for a device that walks the state itself: each row's input, and the
// rows of the table for walks over those inputs.
std::vector<float> ngram_codes(const NgramTable& table, std::span<const Row> rows);
void read_ngram_rows(Compute& compute, const NgramTable& table, std::span<const StateWalk> walks,
                     HostRows out);

}  // namespace lathe
