#include "formats/block_type.h"

#include "formats/files.h"

namespace lathe::test {
namespace {

TEST(BlockType, DecodesExactlyAsTheGgufPackage) {
  const Checkpoint reference(data_path("formats/reference.gguf"));
  ASSERT_EQ(reference.tensors().size(), 2 * block_types().size());
  for (const BlockInfo& info : block_types()) {
    const Tensor* blocks = reference.find(info.name);
    const Tensor* expected = reference.find(std::string(info.name) + ".decoded");
    ASSERT_TRUE(blocks != nullptr && expected != nullptr) << info.name;
    EXPECT_EQ(blocks->type, info.type);
    EXPECT_EQ(blocks->shape, expected->shape) << info.name;

    const std::string shifted = "-" + stored_bytes(*blocks);  // at an odd address
    std::vector<float> weights(expected->bytes / sizeof(float));
    std::vector<float> wanted(weights.size());
    decode_blocks(info.type, std::as_bytes(std::span(shifted)).subspan(1), weights);
    expected->read_rows(0, std::as_writable_bytes(std::span(wanted)));
    EXPECT_EQ(weights, wanted) << info.name;
  }
}

TEST(BlockType, RefusesBuffersThatDoNotMatch) {
  std::vector<float> weights(32);
  for (const size_t size : {0, 33, 35, 68}) {
    EXPECT_THROW(decode_blocks(BlockType::Q8_0, std::vector<std::byte>(size), weights), Error);
  }
}

TEST(Tensor, DecodesAnyRangeOfRowsAndNoMore) {
  constexpr size_t kRows = 700;  // more than are read at once
  constexpr size_t kColumns = 100;
  std::vector<float> values(kRows * kColumns);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i);
  const std::vector<TensorDescription> tensors{{"a", BlockType::F32, {7, 100, kColumns}}};
  std::string file;
  GgufWriter(model_metadata(), tensors, append_to(file)).write(std::as_bytes(std::span(values)));
  const TempFolder folder;
  const Tensor tensor = Checkpoint(folder.write("m.gguf", file)).tensors().at(0);

  EXPECT_EQ(decoded(tensor), values);
  std::vector<float> two_rows(2 * kColumns);
  tensor.decode_rows(kRows - 2, two_rows);
  EXPECT_EQ(two_rows, std::vector(values.end() - 2 * kColumns, values.end()));
  EXPECT_THROW(tensor.decode_rows(kRows - 1, two_rows), Error);
  EXPECT_THROW(tensor.decode_rows(SIZE_MAX, two_rows), Error);
  EXPECT_THROW(tensor.decode_rows(0, std::span(two_rows).first(kColumns + 1)), Error);
}

}  // namespace
}  // namespace lathe::test
