#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace lathe {

// A checksum of bytes that arrive in pieces.
class Digest {
 public:
  static Digest sha256();
  // The SHA-1 by which git names a file of `size` bytes.
  static Digest git_blob(size_t size);

  void update(std::string_view bytes);
  // Of the bytes so far, in lower case.
  std::string hex() const;

 private:
  explicit Digest(const char* algorithm);

  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace lathe
