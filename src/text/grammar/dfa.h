#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/char_set.h"

namespace lathe::grammar {

// A deterministic automaton over characters, which starts in state 0.
struct Dfa {
  struct Edge {
    char32_t first;
    char32_t last;
    uint32_t target;
  };
  struct State {
    // Edges are added in ascending order.
    void add(Edge edge);

    std::vector<Edge> edges;
    bool accepts = false;
    uint32_t label = 0;  // tells kinds of text apart
  };

  // Any text of these characters.
  static Dfa over(const CharSet& alphabet);
  // The same, in which no marker occurs. With one marker, a state is how much of it has just been
  // read.
  static Dfa avoiding(const std::vector<std::u32string>& markers, const CharSet& alphabet);
  // Just these texts.
  static Dfa of_words(const std::vector<std::u32string>& words, Budget& budget);

  // Its labels have the bits of both.
  Dfa intersect(const Dfa& other, Budget& budget) const;
  // Any text of the alphabet, with the label if this accepts it, and otherwise with 0.
  Dfa labelling(const CharSet& alphabet, uint32_t label, Budget& budget) const;
  // The texts of the alphabet that this does not accept.
  Dfa complement(const CharSet& alphabet, Budget& budget) const;
  // The texts of this that can still be accepted, with the same states.
  Dfa beginnings() const;

  // The edges that take any of the characters from `first` to `last`.
  std::span<const Edge> edges_within(uint32_t state, char32_t first, char32_t last) const;
  std::optional<uint32_t> next(uint32_t state, char32_t character) const;
  bool matches(std::u32string_view text) const;

  // For each state, whether every text of these characters is accepted from it.
  std::vector<bool> open_to(const CharSet& characters) const;
  // For each `length` up to `longest`, and within it each state: the length of the shortest text
  // that is accepted from the state and is at least that long, or UINT32_MAX.
  std::vector<uint32_t> shortest_texts(uint32_t longest, Budget& budget) const;
  // For each state, the first that is like it: each text of up to `horizon` characters leads from
  // both nowhere, or to states of the same kind.
  std::vector<uint32_t> first_alike(std::vector<uint32_t> kinds, uint32_t horizon,
                                    Budget& budget) const;

  std::vector<State> states;
};

}  // namespace lathe::grammar
