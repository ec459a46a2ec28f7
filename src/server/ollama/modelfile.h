#pragma once

#include <string>
#include <vector>

#include "server/fields.h"
#include "server/served_model.h"

// Between what a Modelfile says, which Ollama's clients send as JSON, and a preset's flags.
namespace lathe::server::ollama {

// From the `system`, `template`, `messages` and `parameters` of a request to create a model.
std::vector<PresetFlag> read_directives(const Field& body);
// Adds `own`, and drops the inherited flags that those replace or that name the other model.
void inherit(std::vector<PresetFlag>& inherited, const std::vector<PresetFlag>& own);

// A line for the context, and for each of the preset's flags that Ollama has a parameter for.
std::string parameters_text(const ServedModel& model, size_t context_size);
std::string modelfile_text(const ServedModel& model, size_t context_size);

}  // namespace lathe::server::ollama
