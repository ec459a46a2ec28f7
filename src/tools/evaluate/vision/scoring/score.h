#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/evaluate/vision/field.h"

namespace lathe::vision_suite {

// Reports record it. Raise it with every change that can alter a score.
constexpr int kScorerVersion = 2;
// An answer that is longer, without its reasoning, earns nothing.
constexpr size_t kLongestAnswer = 65'536;

enum class Verdict { kRight, kWrong, kConflicting, kMissing };

std::string_view verdict_name(Verdict verdict);

struct FieldScore {
  Verdict verdict = Verdict::kMissing;
  std::vector<std::string> read;  // the distinct answers that the reply gave
};

// A field is right if the reply gives it one answer, and that is the truth.
std::vector<FieldScore> score_reply(std::string_view reply, std::span<const Field> truth);
double share_right(std::span<const FieldScore> fields);

}  // namespace lathe::vision_suite
