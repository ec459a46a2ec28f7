#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "layers/latent_attention.h"
#include "layers/paged_cache.h"
#include "layers/rows.h"

namespace lathe {

// A pass's rows on their way through the blocks. It holds all that a block may need of an earlier
// one, since the two may be on different machines.
struct Trip {
  // Starts over with these rows of the pass, in ascending order. The caller fills `x`.
  void select(std::vector<uint32_t> chosen);
  // Once the last block has its keys and values, most rows of a prompt have done their work. Keeps
  // those that are read out or go round again, here and in `beside`.
  void keep_wanted(std::initializer_list<Rows*> beside = {});

  const Pass& pass;
  std::span<const Place> pass_places;
  Rows probed;  // see `Row::probe`
  Rows x;       // the residual stream

  // By row of `x`.
  std::vector<uint32_t> sources = {};  // indexes into the pass's rows
  std::vector<Row> rows = {};
  std::vector<Place> places = {};
  std::vector<Picks> picks = {};  // from the last layer with an index
};

}  // namespace lathe
