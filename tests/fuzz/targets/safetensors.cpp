#include "fuzz/checkpoints.h"
#include "fuzz/targets.h"

namespace lathe::fuzz {
namespace {

// A header's length is hard to keep right by chance, so eight question marks stand for it.
std::string with_lengths(std::string_view input) {
  constexpr std::string_view kUnknown = "????????";
  std::string bytes(take_until(input, kUnknown));
  while (!input.empty()) {
    std::string_view file = take_until(input, kUnknown);
    const std::string header(take_until(file, "\n"));
    bytes += test::safetensors_bytes(header, std::string(file));
  }
  return bytes;
}

}  // namespace

void try_safetensors(std::string_view input) {
  const test::TempFolder& folder = folder_of(
      with_lengths(input), {"config.json", "model.safetensors", "model.safetensors.index.json",
                            "a.safetensors", "b.safetensors", "hf_quant_config.json"});
  const Checkpoint checkpoint(folder.path());
  decode_tensors(checkpoint);
  if (checkpoint.has_vision_half()) decode_tensors(Checkpoint::vision_half(folder.path()));
}

}  // namespace lathe::fuzz
