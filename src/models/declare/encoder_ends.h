#pragma once

#include <string>

#include "models/declare/declaration.h"

// What BERT and its kin have before and after their blocks.
namespace lathe {

// The start of a folder's tensor names: empty, or the name under which a classifier holds the
// model.
std::string encoder_prefix(const Checkpoint& checkpoint);

// The conventions that they share, for a family to add to.
Conventions encoder_conventions(const Checkpoint& checkpoint);

// Declares the table of segments and the embedding's norm, whose folder name follows the prefix.
void declare_encoder_input(Declaration& model, const std::string& norm_in_folder);

}  // namespace lathe
