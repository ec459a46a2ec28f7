#include "server/recordings.h"

#include <random>

#include "engine/request.h"
#include "support/support.h"

namespace lathe::server {
namespace {

Recordings::Pointer record_whole(Recordings& recordings, const Recordings::Name& name,
                                 std::string_view bytes) {
  Recordings::Pointer recording = recordings.begin(name);
  recording->reach(Recording::Stage::kOpen);
  recording->append(bytes);
  recordings.end(name, recording);
  return recording;
}

TEST(Recording, GivesTheLastBytesFromAnyOffset) {
  constexpr size_t kKept = 100;
  std::mt19937 random(1);
  Recording recording(kKept);
  std::string all;
  for (int step = 0; step < 500; ++step) {
    const std::string piece(random() % (step % 50 == 0 ? 3 * kKept : 9), static_cast<char>(step));
    recording.append(piece);
    all += piece;
    if (step == 499) recording.reach(Recording::Stage::kEnded);
    const size_t first = all.size() - std::min(all.size(), kKept);
    for (const size_t offset : {first, first + random() % (all.size() - first + 1), all.size()})
      ASSERT_EQ(recording.read(offset, {}), all.substr(offset));
    EXPECT_THROW(recording.read(first - 1, {}), RequestError);
    EXPECT_THROW(recording.read(all.size() + 1, {}), RequestError);
  }
}

TEST(Recordings, ForgetTheOldestThatHaveEnded) {
  for (const RecordingLimits& limits :
       {RecordingLimits{.ended_bytes = 10}, RecordingLimits{.ended_streams = 2}}) {
    Recordings recordings(limits);
    const Recordings::Pointer running = recordings.begin({"", "running"});
    running->append(std::string(100, 'x'));
    for (const char* id : {"a", "b", "c"}) record_whole(recordings, {"", id}, "12345");
    EXPECT_EQ(recordings.find({"", "a"}), nullptr);
    for (const char* id : {"b", "c", "running"}) EXPECT_NE(recordings.find({"", id}), nullptr);
  }
}

TEST(Recordings, ExpireOnlyOnceTheyHaveEnded) {
  Recordings recordings({.ended_time = {}});
  const Recordings::Pointer running = recordings.begin({"", "running"});
  record_whole(recordings, {"", "ended"}, "12345");
  EXPECT_EQ(recordings.find({"", "ended"}), nullptr);
  EXPECT_EQ(recordings.find({"", "running"}), running);
}

TEST(Recordings, KeepALaterOneWhenAnEarlierOfItsNameFails) {
  Recordings recordings;
  const Recordings::Pointer earlier = recordings.begin({"", "a"});
  const Recordings::Pointer later = record_whole(recordings, {"", "a"}, "12345");
  recordings.end({"", "a"}, earlier);
  EXPECT_EQ(recordings.find({"", "a"}), later);
}

}  // namespace
}  // namespace lathe::server
