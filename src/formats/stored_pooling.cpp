#include "formats/stored_pooling.h"

#include <string>

#include "base/error.h"
#include "base/json_members.h"
#include "formats/embedding_modules.h"

namespace lathe {
namespace {

std::string pooling_key(const Metadata& keys) {
  return keys.text("general.architecture").value_or("") + ".pooling_type";
}

std::optional<StoredPooling> pooling_of_folder(const Checkpoint& folder) {
  if (const auto pooling = read_embedding_modules(folder).pooling) return pooling;
  for (const Json& name : member_of(folder.config(), "architectures")) {
    if (name.is_string() && name.get<std::string>().ends_with("ForSequenceClassification"))
      return StoredPooling::kRank;
  }
  return std::nullopt;
}

}  // namespace

std::optional<StoredPooling> read_stored_pooling(const Checkpoint& checkpoint) {
  if (checkpoint.container() == Container::kFolder) return pooling_of_folder(checkpoint);
  // Many rerankers' files state no pooling.
  if (checkpoint.find("cls.output.weight") != nullptr) return StoredPooling::kRank;
  const std::string key = pooling_key(checkpoint.metadata());
  const std::optional<int64_t> number = checkpoint.metadata().integer(key);
  if (!number) return std::nullopt;
  if (*number < 0 || *number > static_cast<int64_t>(StoredPooling::kRank)) {
    fail("{0}: {1} is {2}, but must be from 0 to 4; set it with --override-kv {1}=int:N",
         checkpoint.path().string(), key, *number);
  }
  return static_cast<StoredPooling>(*number);
}

void write_stored_pooling(StoredPooling pooling, Metadata& keys) {
  keys.set(pooling_key(keys), static_cast<uint32_t>(pooling));
}

}  // namespace lathe
