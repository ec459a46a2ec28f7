#include "formats/gguf_writer.h"

#include "formats/files.h"

namespace lathe::test {
namespace {

TEST(GgufWriter, WritesTheSameBytesAsTheGgufPackage) {
  for (const char* name : {"formats/reference.gguf", "oracles/quants/model.gguf"}) {
    const Checkpoint original(data_path(name));
    std::vector<TensorDescription> tensors;
    for (const Tensor& tensor : original.tensors()) {
      tensors.push_back({tensor.name, tensor.type, tensor.shape});
    }
    std::string copy;
    GgufWriter writer(original.metadata(), tensors, append_to(copy));
    for (const Tensor& tensor : original.tensors()) {
      writer.write(tensor.file->bytes().subspan(tensor.offset, tensor.bytes));
    }
    writer.finish();
    EXPECT_TRUE(copy == original.files().front()->text()) << name;
  }
}

std::vector<TensorDescription> random_descriptions(std::mt19937& random) {
  std::vector<TensorDescription> tensors(random() % 6);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const BlockInfo& info = block_types()[random() % block_types().size()];
    std::vector<size_t> shape(1 + random() % 4);
    for (size_t& extent : shape) extent = random() % 4;
    shape.back() *= info.weights;
    tensors[i] = {"tensor" + std::to_string(i), info.type, shape};
  }
  return tensors;
}

TEST(GgufWriter, RoundTripsAnyTensorsAlignmentAndPieces) {
  const TempFolder folder;
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    Metadata metadata = model_metadata();
    metadata.set("general.alignment", uint32_t{1} << random() % 12);
    metadata.set("texts", std::vector<std::string>(random() % 3, std::string(random() % 9, '\0')));
    const std::vector<TensorDescription> tensors = random_descriptions(random);
    std::string data;
    for (const auto& tensor : tensors) data.append(tensor_bytes(tensor.type, tensor.shape, ""), 0);
    for (char& byte : data) byte = static_cast<char>(random());

    std::string file;
    GgufWriter writer(metadata, tensors, append_to(file));
    for (auto rest = std::as_bytes(std::span(data)); !rest.empty();) {
      const size_t piece = random() % (rest.size() + 1);
      writer.write(rest.first(piece));
      rest = rest.subspan(piece);
    }
    writer.finish();
    ASSERT_EQ(file.size(), writer.file_bytes());

    const Checkpoint checkpoint(folder.write(std::to_string(trial), file));
    EXPECT_EQ(checkpoint.metadata().entries(), metadata.entries());
    ASSERT_EQ(checkpoint.tensors().size(), tensors.size());
    std::string read;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& tensor = checkpoint.tensors()[i];
      EXPECT_EQ(std::tie(tensor.name, tensor.type, tensor.shape),
                std::tie(tensors[i].name, tensors[i].type, tensors[i].shape));
      read += stored_bytes(tensor);
    }
    ASSERT_EQ(read, data);
  }
}

TEST(GgufWriter, RefusesBadDescriptionsBeforeWriting) {
  const std::vector<std::vector<TensorDescription>> cases{
      {{"a", BlockType::F32, {1}}, {"a", BlockType::F32, {1}}},
      {{"a", BlockType::Q4_K, {2, 32}}},
      {{"a", BlockType::F32, {1, 1, 1, 1, 1}}},
      {{"a", BlockType::F32, {1UL << 32, 1UL << 32}}},
      {{"", BlockType::F32, {1}}}};
  std::string file;
  for (const auto& tensors : cases) {
    EXPECT_THROW(GgufWriter(model_metadata(), tensors, append_to(file)), Error);
  }
  EXPECT_EQ(file, "");
}

TEST(GgufWriter, RefusesTooLittleOrTooMuchData) {
  const std::vector<TensorDescription> tensors{{"a", BlockType::F32, {2}}};
  std::string file;
  GgufWriter writer(model_metadata(), tensors, append_to(file));
  writer.write(std::vector<std::byte>(5));
  EXPECT_EQ(error_of([&] { writer.finish(); }), "tensor 'a' still lacks 3 bytes");
  EXPECT_THROW(writer.write(std::vector<std::byte>(5)), Error);
}

}  // namespace
}  // namespace lathe::test
