#include "base/base64.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace lathe {
namespace {

TEST(Base64, EveryCommonSpellingDecodesToTheSameBytes) {
  std::mt19937 random(1);
  for (size_t size = 0; size < 200; ++size) {
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    std::string text = encode_base64(bytes);
    EXPECT_EQ(decode_base64(text), bytes);
    text.insert(random() % (text.size() + 1), "\r\n");
    EXPECT_EQ(decode_base64(text), bytes);
    std::erase(text, '=');
    std::replace(text.begin(), text.end(), '+', '-');
    std::replace(text.begin(), text.end(), '/', '_');
    EXPECT_EQ(decode_base64(text), bytes);
  }
}

TEST(Base64, RefusesOtherText) {
  for (const char* text : {"A", "AAAAA", "AA=A", "a.png", "AA\xff"}) {
    EXPECT_EQ(decode_base64(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace lathe
