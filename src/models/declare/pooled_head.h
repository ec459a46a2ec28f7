#pragma once

#include "models/declare/declaration.h"

namespace lathe {

// Declares an embedding model's Dense modules, or a language model's way of ranking. It leaves a
// head alone that the family has declared.
void declare_pooled_head(Declaration& model);

// A reranker's last layer, which has one output, or one for yes and one for no.
PooledLayer declare_classifier(Declaration& model, const std::string& in_folder);

}  // namespace lathe
