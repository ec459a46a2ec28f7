#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "convert/mix.h"
#include "convert/source.h"
#include "formats/gguf_writer.h"

// Writing weights that are ternary already. Nothing here turns an ordinary model into one.
namespace lathe::convert {

// The blocks' matrices get the mix's type, and the embedding and the head keep theirs. Throws if
// the shapes or the first rows show that some trit would be lost.
std::vector<TensorDescription> describe_ternary_output(const Mix& mix,
                                                       std::span<const SourceTensor> tensors,
                                                       size_t layers);

// Records how activations are quantised. Throws if the model needs that and `mix` cannot give it.
void record_ternary_inputs(const Mix& mix, std::span<const SourceTensor> tensors, Metadata& keys);

// Hands `sink` a matrix in a ternary type. Throws at a weight that would change.
void stream_ternary(ThreadPool& pool, const SourceTensor& tensor, BlockType type,
                    const ByteSink& sink);

}  // namespace lathe::convert
