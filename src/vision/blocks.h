#pragma once

#include <string>

#include "vision/tower_weights.h"

namespace lathe::vision {

// What a family's folders call the modules of a block, with nothing for one that it lacks. Every
// GGUF has the same names for them.
struct BlockModules {
  std::string prefix;  // before the block's number
  std::string attention_norm;
  std::string fused = {};  // in place of the next three
  std::string query = {};
  std::string key = {};
  std::string value = {};
  std::string query_norm = {};
  std::string key_norm = {};
  std::string attention_out;
  std::string after_attention = {};
  std::string feed_norm;
  std::string gate = {};
  std::string up;
  std::string down;
  std::string after_feed = {};

  std::string within_matrix = {};  // between a matrix's module and its ".weight"
  bool norms_have_biases = true;
  bool matrices_have_biases = true;
  bool matrices_have_limits = false;
  bool swaps_up_and_down = false;  // in this GGUF
};

void declare_blocks(const BlockModules& modules, Manifest& manifest, TowerWeights& tower);

}  // namespace lathe::vision
