#include "text/token_estimate.h"

#include <gtest/gtest.h>

#include "text/bpe/specs.h"

namespace lathe {
namespace {

TEST(TokenEstimate, IsGivenOnlyForALongTextThatIsOver) {
  const Tokenizer bytes(bpe::byte_level_spec());
  EXPECT_FALSE(estimate_tokens_if_over(10, std::string(2'000'000, 'a'), bytes));
  EXPECT_FALSE(estimate_tokens_if_over(2'000'001, std::string(2'000'001, 'a'), bytes));
  std::string too_long_to_encode;
  too_long_to_encode.resize(70'000'000, 'a');
  EXPECT_EQ(estimate_tokens_if_over(10, too_long_to_encode, bytes), 70'000'000);
}

}  // namespace
}  // namespace lathe
