#include "formats/gguf.h"
#include "formats/gguf_reader.h"
#include "fuzz/checkpoints.h"
#include "fuzz/targets.h"

namespace lathe::fuzz {
namespace {

// The bytes are compared, since a NaN does not equal itself.
void rewrite_metadata(const Metadata& metadata, const test::TempFolder& folder) {
  if (gguf::alignment(metadata) > 4096) return;  // the padding would be huge
  const std::string written = test::gguf_bytes(metadata, {});
  const GgufFile read = read_gguf(std::make_shared<MappedFile>(folder.write("again", written)));
  require(test::gguf_bytes(read.metadata, {}) == written, "metadata is read as it was written");
}

}  // namespace

void try_gguf(std::string_view input) {
  constexpr std::string_view kFirst = "m-00001-of-00002.gguf";
  const test::TempFolder& folder = folder_of(input, {kFirst, "m-00002-of-00002.gguf"});
  const Checkpoint checkpoint(folder.path() / kFirst);
  decode_tensors(checkpoint);
  for (const auto& [key, value] : checkpoint.metadata().entries()) dump_json(to_json(value));
  must_succeed([&] { rewrite_metadata(checkpoint.metadata(), folder); });
  if (checkpoint.metadata().find("tokenizer.ggml.model") != nullptr)
    use_tokenizer(checkpoint, input);
}

}  // namespace lathe::fuzz
