#include "formats/metadata.h"

#include "formats/files.h"

namespace lathe::test {
namespace {

using testing::ElementsAre;
using testing::Optional;

TEST(Metadata, ReadsEveryTypeThatTheGgufPackageWrites) {
  const Metadata metadata = Checkpoint(data_path("formats/reference.gguf")).metadata();
  const std::vector<std::pair<std::string, int64_t>> integers{
      {"uint8", 200},         {"int8", -100},         {"uint16", 60000},      {"int16", -30000},
      {"uint32", 4000000000}, {"int32", -2000000000}, {"int64", -(1LL << 62)}};
  for (const auto& [key, value] : integers) {
    EXPECT_EQ(metadata.integer(key), value);
    EXPECT_EQ(metadata.number(key), static_cast<double>(value));
    EXPECT_EQ(metadata.integers(key + "s"), std::vector(2, value));
  }
  EXPECT_EQ(metadata.number("float32"), 0.25);
  EXPECT_EQ(metadata.number("float64"), 0.1);
  EXPECT_THAT(metadata.numbers("float64s"), Optional(ElementsAre(0.1F, 0.1F)));
  EXPECT_EQ(metadata.flag("bool"), true);
  EXPECT_EQ(metadata.text("string"), "naïve");
  EXPECT_THAT(metadata.texts("strings"), testing::Pointee(ElementsAre("naïve", "naïve")));
  EXPECT_THROW(metadata.integer("uint64"), Error);
  EXPECT_THROW(metadata.integers("uint64s"), Error);
}

TEST(Metadata, TellsAnAbsentKeyFromAWrongKind) {
  Metadata metadata("m.gguf");
  metadata.set("flag", true);
  metadata.set("ratio", 1.0F);
  EXPECT_EQ(metadata.integer("absent"), std::nullopt);
  EXPECT_EQ(metadata.texts("absent"), nullptr);
  EXPECT_EQ(error_of([&] { metadata.number("flag"); }),
            "m.gguf: the value of 'flag' is not a number");
  EXPECT_THROW(metadata.integer("ratio"), Error);
  EXPECT_THROW(metadata.flag("ratio"), Error);
  EXPECT_THROW(metadata.numbers("ratio"), Error);
  EXPECT_THROW(metadata.texts("ratio"), Error);
}

TEST(Metadata, ReplacesAValueInPlace) {
  Metadata metadata;
  metadata.set("b", 1);
  metadata.set("a", 2);
  metadata.set("b", false);
  EXPECT_EQ(metadata.entries(), (std::vector<Metadata::Entry>{{"b", false}, {"a", 2}}));
}

}  // namespace
}  // namespace lathe::test
