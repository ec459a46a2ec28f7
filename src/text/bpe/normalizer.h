#pragma once

#include "text/bpe/traced_text.h"

namespace lathe::bpe {

// Unicode's Normalization Form C. Bytes that are not UTF-8 pass through. What is made from any
// byte of the request is the request's.
TracedText to_nfc(const TracedText& source);

// Writes `kSpaceMark` for each space, and one in front if `prefix`.
TracedText mark_spaces(const TracedText& source, bool prefix);

}  // namespace lathe::bpe
