#include "base/digest.h"

#include <gtest/gtest.h>

namespace lathe {
namespace {

TEST(Digest, Sha256MatchesTheStandardsExamplesAndCanBeReadMidway) {
  Digest digest = Digest::sha256();
  EXPECT_EQ(digest.hex(), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  digest.update("a");
  digest.update("bc");
  EXPECT_EQ(digest.hex(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Digest, GitBlobMatchesGitHashObject) {
  EXPECT_EQ(Digest::git_blob(0).hex(), "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391");
  Digest digest = Digest::git_blob(6);
  digest.update("hello\n");
  EXPECT_EQ(digest.hex(), "ce013625030ba8dba906f756967f9e9ca394464a");
}

}  // namespace
}  // namespace lathe
