#pragma once

#include <vector>

#include "models/declare/declaration.h"
#include "parts/summarised_attention.h"

namespace lathe {

// The settings of each layer, with no weights yet.
std::vector<SummarisedAttention> read_summarised_attention(Declaration& model);

SummarisedAttention declare(const Layer& layer, SummarisedAttention attention);

}  // namespace lathe
