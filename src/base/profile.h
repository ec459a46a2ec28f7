#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"

namespace lathe {

// The least that some operations must do.
struct Work {
  double bytes = 0;  // of weights and of the cache, each read once in a pass
  double int8_multiply_adds = 0;
  double float_multiply_adds = 0;

  double multiply_adds() const { return int8_multiply_adds + float_multiply_adds; }
  Work& operator+=(const Work& other);
};

struct Operation {
  std::string name;
  double seconds = 0;
  size_t parallel_loops = 0;
  Work work = {};
};

// Adds up the work of passes and, if asked, where their time goes. Only the thread that runs the
// pass may use it.
class Profile {
 public:
  // Books its lifetime to the operation of that name. A step within another adds only its work, to
  // the outer one. Without a profile it does nothing.
  class Step {
   public:
    Step(Profile* profile, std::string_view name, const Work& work = {}) : profile_(profile) {
      if (profile_ != nullptr) profile_->enter(name, work);
    }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() {
      if (profile_ != nullptr) profile_->leave();
    }

   private:
    Profile* profile_;
  };

  Profile(const ThreadPool& pool, bool by_operation);

  bool by_operation() const { return by_operation_; }
  // In order of first use, after "other", which has all that was within no step.
  std::vector<Operation> finish();

 private:
  void enter(std::string_view name, const Work& work);
  void leave();
  void switch_to(size_t operation);

  const ThreadPool& pool_;
  bool by_operation_;
  std::vector<Operation> operations_{{"other"}};
  size_t current_ = 0;
  size_t open_steps_ = 0;
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
  size_t loops_before_;
};

// What is the same in every layer of a tensor's name: "ffn_up" of "blk.3.ffn_up.weight".
std::string_view role_of_tensor(std::string_view name);

}  // namespace lathe
