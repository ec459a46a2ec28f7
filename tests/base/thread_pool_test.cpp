#include "base/thread_pool.h"

#include "support/support.h"

namespace lathe::test {
namespace {

TEST(ThreadPool, CoversEachIndexOnceAndKeepsThreadNumbersApart) {
  for (const size_t threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<bool>> busy(threads);
    for (size_t count = 0; count < 300; ++count) {
      std::vector<int> visits(count);
      pool.for_each(count, [&](size_t index, size_t thread) {
        EXPECT_FALSE(busy.at(thread).exchange(true));
        ++visits[index];
        busy[thread] = false;
      });
      ASSERT_EQ(visits, std::vector(count, 1));
    }
  }
}

TEST(ThreadPool, WakesWorkersThatFellAsleep) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  // Neither item can end until both have begun, which takes two threads.
  std::atomic<int> begun = 0;
  pool.for_each(2, [&](size_t /*index*/, size_t /*thread*/) {
    for (++begun; begun < 2;) std::this_thread::yield();
  });
  EXPECT_EQ(begun, 2);
}

TEST(ThreadPool, PassesAnExceptionToTheCallerAndCarriesOn) {
  ThreadPool pool(3);
  const auto stumble = [](size_t index, size_t /*thread*/) {
    if (index == 57) fail("item {}", index);
  };
  EXPECT_EQ(error_of([&] { pool.for_each(100, stumble); }), "item 57");
  EXPECT_NO_THROW(pool.for_each(50, stumble));
}

}  // namespace
}  // namespace lathe::test
