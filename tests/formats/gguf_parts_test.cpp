#include "formats/files.h"

namespace lathe::test {
namespace {

using testing::HasSubstr;

class GgufParts : public testing::Test {
 protected:
  GgufParts() {
    for (int i = 0; i < 3; ++i) folder.write(name(i), part(i));
  }

  static std::string name(int index) { return fmt::format("m-{:05}-of-00003.gguf", index + 1); }
  std::filesystem::path path(int index) const { return folder.path() / name(index); }

  static Metadata keys(int index) {
    Metadata metadata = index == 0 ? model_metadata() : Metadata();
    metadata.set("split.no", static_cast<uint16_t>(index));
    metadata.set("split.count", uint16_t{3});
    metadata.set("split.tensors.count", 3);
    return metadata;
  }
  static std::string part(int index, const Metadata& metadata) {
    return gguf_bytes(metadata, {{std::to_string(index), BlockType::F32, {8}}});
  }
  static std::string part(int index) { return part(index, keys(index)); }

  std::string error_with_last_part(const std::string& bytes) const {
    folder.write(name(2), bytes);
    return error_opening(path(0));
  }

  TempFolder folder;
};

TEST_F(GgufParts, AnyPartOpensTheWhole) {
  for (int given = 0; given < 3; ++given) {
    const Checkpoint checkpoint(path(given));
    EXPECT_EQ(checkpoint.path(), path(0));
    EXPECT_EQ(checkpoint.architecture(), "llama");
    ASSERT_EQ(checkpoint.files().size(), 3);
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(stored_bytes(checkpoint.tensors().at(i)), std::string(32, '0' + i));
    }
  }
}

TEST_F(GgufParts, PartsMayBeLinksToBlobs) {
  for (int i = 0; i < 3; ++i) {
    std::filesystem::remove(path(i));
    std::filesystem::create_symlink(folder.write(fmt::format("blobs/{}", i), part(i)), path(i));
  }
  EXPECT_EQ(Checkpoint(path(1)).tensors().size(), 3);
}

TEST_F(GgufParts, AMergedFileIsWhole) {
  Metadata merged = keys(0);
  merged.set("split.count", uint16_t{0});
  EXPECT_EQ(Checkpoint(folder.write("merged.gguf", part(0, merged))).files().size(), 1);
}

TEST_F(GgufParts, NamesAMissingOrRenamedPart) {
  std::filesystem::rename(path(1), folder.path() / "other.gguf");
  EXPECT_THAT(error_opening(path(2)), HasSubstr(name(1) + " is missing"));
  EXPECT_THAT(error_opening(folder.path() / "other.gguf"), HasSubstr("MODEL-00002-of-00003.gguf"));
}

TEST_F(GgufParts, NamesATruncatedOrForeignPart) {
  EXPECT_THAT(error_with_last_part(part(2).substr(0, part(2).size() - 1)),
              HasSubstr(name(2) + " is truncated"));
  EXPECT_THAT(error_with_last_part(part(1)), HasSubstr(name(2) + " should be part 3 of 3"));
  EXPECT_THAT(error_with_last_part(part(1, keys(2))),
              HasSubstr(name(2) + ": tensor '1' appears twice"));
  EXPECT_THAT(error_with_last_part(part(2, keys(3))), HasSubstr(name(2) + " is damaged"));
  EXPECT_THAT(error_with_last_part(gguf_bytes(keys(2), {})), HasSubstr("announces 3 tensors"));
  for (const Metadata::Entry& change : std::vector<Metadata::Entry>{
           {"split.tensors.count", 4}, {"general.architecture", std::string("qwen2")}}) {
    Metadata foreign = keys(2);
    foreign.set(change.first, change.second);
    EXPECT_THAT(error_with_last_part(part(2, foreign)), HasSubstr(name(2) + " belongs to another"));
  }
}

}  // namespace
}  // namespace lathe::test
