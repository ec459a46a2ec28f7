#include "base/profile.h"

#include <gtest/gtest.h>

namespace lathe {
namespace {

std::vector<Operation> profile_of_a_pass(bool by_operation) {
  ThreadPool pool(2);
  Profile profile(pool, by_operation);
  for (int layer = 0; layer < 2; ++layer) {
    const Profile::Step outer(&profile, "router", {1, 10, 100});
    const Profile::Step inner(&profile, "product", {2, 20, 200});
    pool.for_each(8, [](size_t /*index*/, size_t /*thread*/) {});
  }
  { const Profile::Step step(&profile, "head", {4, 0, 0}); }
  pool.for_each(8, [](size_t /*index*/, size_t /*thread*/) {});
  return profile.finish();
}

TEST(Profile, BooksAStepWithinAnotherToTheOuterOne) {
  const std::vector<Operation> operations = profile_of_a_pass(true);
  ASSERT_EQ(operations.size(), 3);
  EXPECT_EQ(operations[0].name, "other");
  EXPECT_EQ(operations[0].parallel_loops, 1);
  EXPECT_EQ(operations[0].work.bytes, 0);
  EXPECT_EQ(operations[1].name, "router");
  EXPECT_EQ(operations[1].parallel_loops, 2);
  EXPECT_EQ(operations[1].work.bytes, 6);
  EXPECT_EQ(operations[1].work.int8_multiply_adds, 60);
  EXPECT_EQ(operations[1].work.float_multiply_adds, 600);
  EXPECT_EQ(operations[2].name, "head");
}

TEST(Profile, OnlyAddsUpWorkUnlessAskedForOperations) {
  const std::vector<Operation> operations = profile_of_a_pass(false);
  ASSERT_EQ(operations.size(), 1);
  EXPECT_EQ(operations[0].work.bytes, 10);
  EXPECT_EQ(operations[0].parallel_loops, 3);
}

TEST(Profile, NamesATensorByItsRoleInEitherContainer) {
  EXPECT_EQ(role_of_tensor("blk.13.ffn_up.weight"), "ffn_up");
  EXPECT_EQ(role_of_tensor("model.layers.3.mlp.up_proj.weight"), "mlp.up_proj");
  EXPECT_EQ(role_of_tensor("output.weight"), "output");
}

}  // namespace
}  // namespace lathe
