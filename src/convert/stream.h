#pragma once

#include "base/thread_pool.h"
#include "convert/source.h"
#include "formats/encode.h"
#include "formats/gguf_writer.h"

namespace lathe::convert {

// Encodes a tensor on all threads, a few megabytes at a time, and hands them to `sink` in order.
// Throws at a weight that is not finite or is too large for `type`.
void stream_tensor(ThreadPool& pool, const SourceTensor& tensor, BlockType type,
                   const Emphasis& emphasis, const ByteSink& sink);

// Throws if any weight is NaN or infinite.
void require_finite(ThreadPool& pool, const SourceTensor& tensor);

}  // namespace lathe::convert
