#include "formats/hub_paths.h"

#include <gtest/gtest.h>

namespace lathe {
namespace {

TEST(HubPaths, NameTheSnapshotThatTheyLieIn) {
  const std::filesystem::path folder = "/hub/" + folder_of_repo("org/tiny") + "/snapshots/c0ffee";
  for (const char* inner : {"", ".", "a.gguf", "sub/snapshots/b", "sub/.."}) {
    const SnapshotPlace place = snapshot_of(folder / inner).value_or(SnapshotPlace());
    EXPECT_EQ(place.repo + "@" + place.commit, "org/tiny@c0ffee") << inner;
    EXPECT_EQ(place.folder, folder);
  }
  for (const char* other : {"/", "/hub/models--org--tiny/snapshots", "/work/snapshots/c0ffee",
                            "/hub/models--org--tiny/blobs/c0ffee"}) {
    EXPECT_FALSE(snapshot_of(other)) << other;
  }
}

}  // namespace
}  // namespace lathe
