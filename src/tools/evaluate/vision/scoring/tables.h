#pragma once

#include <span>
#include <vector>

#include "tools/evaluate/vision/field.h"
#include "tools/evaluate/vision/scoring/sentences.h"

namespace lathe::vision_suite {

// Leaves each row of a table with its labels and their values, and drops columns such as a rank, a
// share or a total. A table whose head does not tell which column has the values is left as it is.
std::vector<Sentence> without_other_columns(std::vector<Sentence> sentences,
                                            std::span<const Field> fields);

}  // namespace lathe::vision_suite
