#include "base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "base/mapped_file.h"
#include "support/support.h"

namespace lathe::test {
namespace {

using testing::HasSubstr;

class AtomicFileTest : public testing::Test {
 protected:
  void expect_only_target(std::string_view contents) const {
    EXPECT_EQ(MappedFile(target).text(), contents);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  }

  void write_until(int signal) const {
    std::signal(signal, SIG_DFL);  // a background job starts with SIGINT ignored
    AtomicFile::clean_up_on_signals();
    AtomicFile file(target);
    file.write("new");
    std::raise(signal);
  }

  TempFolder folder;
  std::filesystem::path target = folder.write("target", "old");
};

TEST_F(AtomicFileTest, ReplacesTheTargetOnlyOnCommit) {
  AtomicFile file(target);
  file.write("one, ");
  file.write("two");
  EXPECT_EQ(MappedFile(target).text(), "old");
  file.commit();
  expect_only_target("one, two");
  EXPECT_THROW(file.write("three"), Error);
}

TEST_F(AtomicFileTest, KeepsAPrivateFilePrivate) {
  std::filesystem::permissions(target, std::filesystem::perms{0600});
  AtomicFile(target).commit();
  EXPECT_EQ(std::filesystem::status(target).permissions(), std::filesystem::perms{0600});
}

TEST_F(AtomicFileTest, LeavesNothingWithoutACommit) {
  for (size_t i = 0; i <= AtomicFile::kMaxOpen; ++i) AtomicFile(target).write("new");
  expect_only_target("old");
}

TEST_F(AtomicFileTest, LeavesNothingWhenKilled) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    EXPECT_EXIT(write_until(signal), testing::KilledBySignal(signal), "");
    expect_only_target("old");
  }
}

TEST_F(AtomicFileTest, ReportsAFullDiskAndCannotThenCommit) {
  const int full = open("/dev/full", O_WRONLY);
  if (full < 0) GTEST_SKIP() << "there is no /dev/full";
  const int next_descriptor = dup(full);
  close(next_descriptor);
  AtomicFile file(target);
  dup2(full, next_descriptor);
  close(full);
  EXPECT_THAT(error_of([&] { file.write("new"); }), HasSubstr("target: the disk is full"));
  EXPECT_THROW(file.commit(), Error);
  expect_only_target("old");
}

TEST_F(AtomicFileTest, RefusesABadTargetAtOnce) {
  const auto error_for = [](const std::filesystem::path& path) {
    return error_of([&] { const AtomicFile file(path); });
  };
  EXPECT_THAT(error_for(folder.path()), HasSubstr("not a regular file"));
  EXPECT_THAT(error_for(folder.path() / "absent/file"), HasSubstr("absent/file: No such file"));
  expect_only_target("old");
}

}  // namespace
}  // namespace lathe::test
