#pragma once

#include <span>
#include <vector>

#include "engine/sampling/logits.h"

// Ways to narrow a list of candidates. Each needs one with a finite logit, and leaves one.
namespace lathe {

// In the order of their ids.
std::vector<Candidate> logits_from(std::span<const float> logits, float least);
// The logarithm of the softmax's denominator.
float normalizer_of(std::span<const Candidate> candidates);

// Keeps the shortest head of the list whose probability reaches `top_p`.
void keep_nucleus(std::vector<Candidate>& sorted, float normalizer, float top_p);
// Locally typical sampling (Meister et al., 2022): keeps those whose surprise is nearest to the
// entropy, until their probability passes `mass`, which is below 1. Leaves the likeliest first.
void keep_typical(std::vector<Candidate>& candidates, float mass);
// XTC: of those whose probability reaches `threshold`, keeps only the least likely.
void exclude_top_choices(std::vector<Candidate>& candidates, float threshold);

}  // namespace lathe
