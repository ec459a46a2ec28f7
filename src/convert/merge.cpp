#include "convert/merge.h"

#include "base/digest.h"
#include "base/utf8.h"
#include "formats/adapter.h"
#include "formats/hub_paths.h"

namespace lathe::convert {
namespace {

void append_text(Metadata& keys, const std::string& key, std::string text) {
  std::vector<std::string> texts;
  if (const std::vector<std::string>* earlier = keys.texts(key)) texts = *earlier;
  texts.push_back(std::move(text));
  keys.set(key, std::move(texts));
}

}  // namespace

std::string adapter_name(const Adapter& adapter) {
  return utf8::repair(plain_path(adapter.path()).filename().string());
}

void record_merge(const Adapter& adapter, Metadata& keys) {
  Digest digest = Digest::sha256();
  for (const std::filesystem::path& file : adapter.files()) digest.update(MappedFile(file).text());
  append_text(keys, "lathe.lora.names", adapter_name(adapter));
  append_text(keys, "lathe.lora.sha256", digest.hex());
}

}  // namespace lathe::convert
