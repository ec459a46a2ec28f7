#include "host/keep_alive.h"

#include <random>

#include "support/support.h"

namespace lathe {
namespace {

TEST(KeepAlive, ReadsWhatOllamasClientsWrite) {
  EXPECT_EQ(read_keep_alive("0"), KeepAlive(0));
  EXPECT_EQ(read_keep_alive("1.5"), KeepAlive(1500));
  EXPECT_EQ(read_keep_alive("0s"), KeepAlive(0));
  EXPECT_EQ(read_keep_alive("1.5h"), std::chrono::minutes(90));
  EXPECT_EQ(read_keep_alive("2000µs"), KeepAlive(2));
  for (const char* text : {"-1", "-1m", "-0.5", "2562047h47m16.854775807s", "1e300"}) {
    EXPECT_EQ(read_keep_alive(text), kForEver) << text;
  }
  for (const char* text : {"", "-", "m", "5 m", "5d", "1h30", "1..5s", "nan", "--1s"}) {
    EXPECT_EQ(read_keep_alive(text), std::nullopt) << text;
  }
}

TEST(KeepAlive, AddsUpItsParts) {
  std::mt19937 random(26);
  for (int round = 0; round < 200; ++round) {
    const std::chrono::hours hours(random() % 1000);
    const std::chrono::minutes minutes(random() % 100);
    const KeepAlive rest(random() % 5000);
    const std::string text =
        fmt::format("{}h{}m{}ms", hours.count(), minutes.count(), rest.count());
    EXPECT_EQ(read_keep_alive(text), hours + minutes + rest) << text;
  }
}

}  // namespace
}  // namespace lathe
