#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "text/grammar/pattern.h"

namespace lathe::grammar {

class KeyStore;
using Node = Pattern::Node;

constexpr uint32_t kUnbounded = UINT32_MAX;
constexpr uint32_t kMaxNesting = 64;  // of arrays and objects in a reply
constexpr uint32_t kNever = kMaxNesting + 1;
constexpr uint32_t kShortToken = 16;  // bytes; few tokens of any vocabulary have more

// The least and the most of something.
struct Counts {
  uint32_t min = 0;
  uint32_t max = kUnbounded;
};

// A place within one node. Each kind of node has its own `State`, which is all zeros at its start.
struct Frame {
  const Node* node = nullptr;
  uint32_t depth = 0;  // the arrays and objects that are open around the node
  std::array<uint32_t, 17> words{};

  // NOLINTNEXTLINE(modernize-use-nullptr): it misreads the generated comparisons with 0
  std::strong_ordering operator<=>(const Frame&) const = default;

  template <class State>
  State load() const {
    State state;
    std::memcpy(static_cast<void*>(&state), words.data(), sizeof state);
    return state;
  }

  template <class State>
  void store(const State& state) {
    static_assert(sizeof state <= sizeof words && std::has_unique_object_representations_v<State>);
    std::memcpy(words.data(), &state, sizeof state);
  }

  template <class State>
  Frame with(const State& state) const {
    Frame frame = *this;
    frame.store(state);
    return frame;
  }
};

// All that may happen next at a frame.
struct Moves {
  bool reads = false;               // the node may take a byte itself
  bool ends = false;                // its text may end here
  std::vector<const Node*> starts;  // any of these may start here,
  bool nests = false;               // one level deeper,
  std::optional<Frame> resume;      // and be followed by this; if absent, the node ends with it
  std::vector<Frame> forks;         // the node itself may also go on from any of these
};

}  // namespace lathe::grammar

namespace lathe {

// A small deterministic machine that may call others. It takes a byte only if its text can still be
// finished afterwards, which is what keeps a reply out of dead ends.
struct Pattern::Node {
  virtual ~Node() = default;

  virtual void expand(const grammar::Frame& frame, grammar::Moves& moves) const = 0;
  // Moves the frame past the byte, or returns false.
  virtual bool step(grammar::Frame& /*frame*/, uint8_t /*byte*/, grammar::KeyStore&) const {
    return false;
  }
  // Computes `nesting` from that of the nodes that this one calls.
  virtual uint32_t least_nesting() const { return 0; }

  // Whether the frame is in text without structure, where control tokens may occur.
  virtual bool is_free_text(const grammar::Frame& /*frame*/) const { return false; }
  virtual void end_token(grammar::Frame& /*frame*/) const {}

  // Set if the frame takes exactly those texts of `plain_characters` that are at most this long.
  virtual std::optional<uint32_t> plain_room(const grammar::Frame& /*frame*/) const {
    return std::nullopt;
  }
  // Forgets what cannot matter to a token of up to `horizon` bytes, a plain one if `kShortToken`.
  virtual void blur(grammar::Frame& /*frame*/, uint32_t /*horizon*/) const {}

  bool fits(uint32_t depth) const { return depth + nesting <= grammar::kMaxNesting; }

  uint32_t nesting = 0;  // of its shallowest text; `kNever` if it has none
  size_t steps = 1;      // that compiling it took
  // Nodes call one another through plain pointers, since those of a schema form cycles.
  std::vector<std::shared_ptr<const Node>> owned;
};

}  // namespace lathe
