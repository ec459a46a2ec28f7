#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "engine/drafting/drafter.h"
#include "engine/engine.h"
#include "engine/jobs/image_cache.h"
#include "engine/jobs/job.h"
#include "engine/jobs/job_pass.h"
#include "engine/run/memory_guard.h"
#include "engine/run/runner.h"
#include "engine/saved/prefixes.h"
#include "engine/schedule/pace.h"

namespace lathe {

// The engine's thread. It takes turns between passes and the chores that make a prompt ready for
// them: restoring its saved pages, and encoding its images.
class Worker {
 public:
  // `vision` and `saved` may be null.
  Worker(Runner& runner, Drafter& drafter, const Tokenizer& tokenizer, const vision::Vision* vision,
         std::unique_ptr<saved::Prefixes> saved, const EngineOptions& options);
  // Cancels what is still running, and finishes saving.
  ~Worker();

  // Any thread may call these two. The requests must have passed `validate`, and a state
  // query's layer must be set.
  std::vector<Generation> submit(std::vector<Request>&& requests);
  EngineLoad load(const std::string& owner) const;

 private:
  Job& job_of(const Sequence* sequence) { return jobs_.at(sequence->id); }
  std::vector<Job*> jobs_of(const std::vector<Sequence*>& sequences);
  void serve();
  void abandon_passes();
  void recover(const std::string& problem);
  bool take_arrivals();
  void work();
  void save_before_windows_pass();
  double start_pass();
  double finish_passes(std::chrono::milliseconds patience = {});
  bool do_chores(double pass_seconds);
  bool do_chore();
  void encode(Job& job, const OwnedImage& image);
  void relieve_memory();
  void retire_ended();
  void publish_load();
  void count_pass(const JobPass& pass);

  Runner& runner_;
  Drafter& drafter_;
  const Tokenizer& tokenizer_;
  const vision::Vision* vision_;
  const EngineOptions options_;

  // Only the thread touches these.
  Scheduler scheduler_;
  std::map<uint64_t, Job> jobs_;  // by id
  std::deque<JobPass> passes_;    // under way, oldest first
  Pace pace_;
  MemoryGuard guard_;
  ImageCache images_;
  std::unique_ptr<saved::Prefixes> saved_;
  double chore_seconds_ = 0;  // how long chores may go on before the next pass

  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::map<uint64_t, Job> arrivals_;
  std::atomic<uint64_t> next_id_ = 0;
  size_t unfinished_ = 0;
  size_t running_ = 0;
  std::map<std::string, size_t> cached_tokens_;  // this and the next are by owner
  std::map<std::string, Totals> totals_;
  uint64_t finished_passes_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace lathe
