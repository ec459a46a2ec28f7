#include "base/thread_pool.h"

#include <atomic>
#include <chrono>
#include <random>
#include <thread>
#include <vector>

#include "base/machine.h"
#include "support/support.h"

namespace lathe::test {
namespace {

// Nodes that name our CPUs over and over, so that a pool runs that many threads on any machine.
std::vector<machine::Node> nodes_for(size_t threads, size_t count = 1) {
  const std::vector<int> cpus = machine::allowed_cpus();
  std::vector<machine::Node> nodes(count);
  for (size_t i = 0; i < threads; ++i) nodes[i % count].cpus.push_back(cpus[i % cpus.size()]);
  return nodes;
}

// On a thread of its own, because a pool with nodes binds its caller.
template <class Body>
void with_pool(size_t threads, size_t nodes, const Body& body) {
  std::thread([&] {
    ThreadPool pool(threads, nodes_for(threads, nodes));
    body(pool);
  }).join();
}

void await_count(const std::atomic<size_t>& count, size_t wanted) {
  while (count < wanted) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

// Random lengths, with stalls and pauses long enough to put the caller and the workers to sleep.
void run_random_loops(ThreadPool& pool, size_t loops) {
  std::mt19937 random(pool.threads());
  std::vector<std::atomic<bool>> busy(pool.threads());
  for (size_t loop = 0; loop < loops; ++loop) {
    const size_t count = random() % (size_t{2} << random() % 9);
    const size_t stalled = random() % (8 * count + 1);
    if (random() % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));
    std::vector<int> visits(count);
    pool.for_each(count, [&](size_t index, size_t thread) {
      EXPECT_FALSE(busy.at(thread).exchange(true));
      if (index == stalled) std::this_thread::sleep_for(std::chrono::microseconds(300));
      ++visits.at(index);
      busy[thread] = false;
    });
    ASSERT_EQ(visits, std::vector(count, 1)) << pool.threads() << " threads, loop " << loop;
  }
}

TEST(ThreadPool, CoversEachIndexOnceAndKeepsThreadNumbersApart) {
  for (const size_t threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    run_random_loops(pool, 300);
  }
}

TEST(ThreadPool, DoesSoWithManyThreadsOnSeveralNodes) {
  for (const size_t threads : {3, 16, 64}) {
    with_pool(threads, 3, [](ThreadPool& pool) { run_random_loops(pool, 300); });
  }
}

TEST(ThreadPool, WakesEveryWorkerAndStartsEachInItsOwnHome) {
  constexpr size_t kThreads = 8;
  constexpr size_t kHome = 100;
  with_pool(kThreads, 2, [&](ThreadPool& pool) {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    std::vector<size_t> starts(kThreads, SIZE_MAX);
    std::atomic<size_t> begun = 0;
    pool.for_ranges(kThreads * kHome, [&](size_t begin, size_t /*end*/, size_t thread) {
      if (starts[thread] != SIZE_MAX) return;
      starts[thread] = begin;
      ++begun;
      await_count(begun, kThreads);
    });
    for (size_t thread = 0; thread < kThreads; ++thread) EXPECT_EQ(starts[thread], thread * kHome);
  });
}

TEST(ThreadPool, OthersEmptyTheHomeOfAThreadThatStalls) {
  constexpr size_t kItems = 400;
  with_pool(4, 2, [&](ThreadPool& pool) {
    std::atomic<size_t> done = 0;
    pool.for_ranges(kItems, [&](size_t begin, size_t end, size_t /*thread*/) {
      EXPECT_LE(end - begin, kItems / 4 / 2);
      done += end - begin;
      if (begin == 0) await_count(done, kItems);
    });
    EXPECT_EQ(done, kItems);
  });
}

TEST(ThreadPool, RunsNoMoreThreadsThanThereAreCpus) {
  const size_t cpus = machine::allowed_cpus().size();
  ThreadPool pool(cpus + 20);
  EXPECT_EQ(pool.threads(), cpus + 20);
  pool.for_each(100, [&](size_t /*index*/, size_t thread) {
    EXPECT_LT(thread, cpus);
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  });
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
