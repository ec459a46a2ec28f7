#include "engine/saved/page_file.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/atomic_file.h"
#include "base/digest.h"
#include "base/error.h"
#include "device/pass.h"

namespace lathe::saved {
namespace {

constexpr std::string_view kMagic = "LATHEPFX";
constexpr uint32_t kPageVersion = 1;
constexpr uint32_t kSnapshotVersion = 2;

using NameField = std::array<char, kNameDigits>;
using Tag = std::array<unsigned char, 16>;

struct Preamble {
  std::array<char, kMagic.size()> magic;
  uint32_t version;
  uint16_t positions;
  uint16_t images;
  uint64_t state_bytes;
  NameField parent;
  NameField arithmetic;
};
static_assert(sizeof(Preamble) == 152 && std::endian::native == std::endian::little);

// Without the digest that follows it.
size_t header_bytes(size_t positions, size_t images) {
  return sizeof(Preamble) + positions * sizeof(Token) + images * kNameDigits;
}

std::string encode_positions(const PageInputs& inputs) {
  std::string bytes(reinterpret_cast<const char*>(inputs.tokens.data()),
                    inputs.tokens.size() * sizeof(Token));
  for (const std::string& image : inputs.images) bytes += image;
  return bytes;
}

// Several times faster than SHA-256, which would take most of the time of restoring. Its key ties
// the state to the header.
Tag state_tag(const std::string& header_digest, std::span<const std::byte> state) {
  constexpr size_t kKeyBytes = 32;
  Tag tag{};
  if (EVP_Q_mac(nullptr, "POLY1305", nullptr, nullptr, nullptr, header_digest.data(), kKeyBytes,
                reinterpret_cast<const unsigned char*>(state.data()), state.size(), tag.data(),
                tag.size(), nullptr) == nullptr) {
    fail("OpenSSL does not provide Poly1305");
  }
  return tag;
}

bool images_are_in_order(const PageInputs& inputs) {
  int64_t seen = 0;
  for (const int64_t token : inputs.tokens) {
    if (-token > seen + 1) return false;
    seen = std::max(seen, -token);
  }
  return static_cast<size_t>(seen) == inputs.images.size();
}

}  // namespace

std::string PageInputs::key() const {
  return sha256_of(fmt::format("{} {} {}", parent, tokens.size(), encode_positions(*this)));
}

PageInputs PageInputs::first(size_t positions) const {
  PageInputs start = *this;
  start.tokens.resize(positions);
  Token lowest = 0;
  for (const Token token : start.tokens) lowest = std::min(lowest, token);
  start.images.resize(-lowest);
  return start;
}

PageInputs PageInputs::snapshot_after(size_t positions) const {
  PageInputs start = first(positions);
  start.is_snapshot = true;
  return start;
}

size_t PageInputs::common_length(const PageInputs& other) const {
  if (parent != other.parent) return 0;
  const auto same = [&](Token own, Token others) {
    return own == others && (own >= 0 || images[-1 - own] == other.images[-1 - own]);
  };
  return std::mismatch(tokens.begin(), tokens.end(), other.tokens.begin(), other.tokens.end(), same)
             .first -
         tokens.begin();
}

size_t page_file_bytes(const PageInputs& inputs, size_t state_bytes) {
  return header_bytes(inputs.tokens.size(), inputs.images.size()) + kNameDigits + state_bytes +
         sizeof(Tag);
}

void write_page(const std::filesystem::path& path, const PageInputs& inputs,
                const std::string& arithmetic, std::span<const std::byte> state) {
  Preamble preamble{};
  kMagic.copy(preamble.magic.data(), kMagic.size());
  preamble.version = inputs.is_snapshot ? kSnapshotVersion : kPageVersion;
  preamble.positions = inputs.tokens.size();
  preamble.images = inputs.images.size();
  preamble.state_bytes = state.size();
  inputs.parent.copy(preamble.parent.data(), kNameDigits);
  arithmetic.copy(preamble.arithmetic.data(), kNameDigits);
  const std::string header =
      std::string(reinterpret_cast<const char*>(&preamble), sizeof preamble) +
      encode_positions(inputs);
  const std::string digest = sha256_of(header);
  const Tag tag = state_tag(digest, state);

  AtomicFile file(path, 0600);
  file.write(header + digest);
  file.write(state);
  file.write(std::as_bytes(std::span(tag)));
  file.commit();
}

PageFile::PageFile(const std::filesystem::path& path) : file_(path) {
  Preamble preamble{};
  if (file_.size() < sizeof preamble) refuse("is cut short");
  file_.read(0, std::as_writable_bytes(std::span(&preamble, 1)));
  if (std::string_view(preamble.magic.data(), kMagic.size()) != kMagic)
    refuse("is not a file of the prompt cache");
  inputs_.is_snapshot = preamble.version == kSnapshotVersion;
  if (preamble.version != kPageVersion && !inputs_.is_snapshot)
    refuse("has a version that this lathe does not know");
  if (preamble.positions == 0 || preamble.positions > kPagePositions ||
      preamble.images > preamble.positions) {
    refuse("has a damaged header");
  }
  const size_t digest_offset = header_bytes(preamble.positions, preamble.images);
  state_offset_ = digest_offset + kNameDigits;
  state_bytes_ = preamble.state_bytes;
  const size_t framing = state_offset_ + sizeof(Tag);
  if (file_.size() < framing || file_.size() - framing != state_bytes_)
    refuse("has the wrong size");

  std::string header(state_offset_, '\0');
  file_.read(0, std::as_writable_bytes(std::span(header)));
  header_digest_ = header.substr(digest_offset);
  inputs_.parent.assign(preamble.parent.data(), kNameDigits);
  arithmetic_.assign(preamble.arithmetic.data(), kNameDigits);
  inputs_.tokens.resize(preamble.positions);
  std::memcpy(inputs_.tokens.data(), &header[sizeof preamble], preamble.positions * sizeof(Token));
  for (size_t image = 0; image < preamble.images; ++image) {
    inputs_.images.push_back(header.substr(header_bytes(preamble.positions, image), kNameDigits));
  }
  if (sha256_of(header.substr(0, digest_offset)) != header_digest_ ||
      !images_are_in_order(inputs_)) {
    refuse("has a damaged header");
  }
}

void PageFile::read_state(std::span<std::byte> state) const {
  if (state.size() != state_bytes_) refuse("has a page of another size");
  Tag tag{};
  file_.read(state_offset_, state);
  file_.read(state_offset_ + state_bytes_, std::as_writable_bytes(std::span(tag)));
  if (tag != state_tag(header_digest_, state)) refuse("is damaged: its checksum is wrong");
}

void PageFile::refuse(const char* problem) const { fail("{} {}", file_.path().string(), problem); }

}  // namespace lathe::saved
