#include "host/loaded_models.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/log.h"
#include "base/os.h"
#include "base/units.h"
#include "engine/memory_account.h"
#include "engine/plan/plan.h"
#include "host/model_facts.h"
#include "host/model_paths.h"

namespace lathe {
namespace {

using SteadyClock = std::chrono::steady_clock;

// How long a waiting client's disconnect can go unnoticed.
constexpr std::chrono::milliseconds kLendingPoll{50};

}  // namespace

// One engine, from when it is first asked for until it is gone.
class LoadedModels::Seat final : public MemoryAccount {
 public:
  enum class State { kQueued, kLoading, kReady, kClosing, kFailed };

  Seat(LoadedModels& models, const ModelRecipe& given)
      : recipe(given), name(given.name), keep_alive(given.keep_alive), models_(models) {}

  bool is_idle() const { return state == State::kReady && users == 0; }
  size_t bytes() const {
    return footprint.weight_bytes + std::max(footprint.least_cache_bytes, cache_bytes);
  }

  size_t claim(size_t held, size_t wanted) override {
    const Lock lock(models_.mutex_);
    const size_t others = models_.bytes_in_use() - bytes();
    const size_t left =
        models_.memory_ - std::min(models_.memory_, others + footprint.weight_bytes);
    // A model on its own is bounded by free memory, as in a server of one.
    const bool is_unbounded = others == 0 && !models_.limits_.memory;
    const size_t most = is_unbounded ? SIZE_MAX : std::max(left, footprint.least_cache_bytes);
    cache_bytes = std::clamp(most, held, held + wanted);
    return cache_bytes - held;
  }

  bool makes_room() override {
    Lock lock(models_.mutex_);
    if (models_.stopping_ || state != State::kReady) return false;
    if (!models_.is_any_closing() && !models_.close_oldest_idle(*this)) return false;
    models_.changed_.wait_for(lock, std::chrono::milliseconds(1));
    return true;
  }

  const ModelRecipe recipe;
  std::string name;
  KeepAlive keep_alive;
  State state = State::kQueued;
  std::string reason;  // for failing or closing
  size_t users = 0;    // who hold it, or wait for it to load
  // A waiting model needs its room, so it takes no new requests. They could keep it busy for ever.
  bool must_leave = false;
  SteadyClock::time_point used_at = SteadyClock::now();
  std::chrono::system_clock::time_point loaded_at;
  Footprint footprint;
  size_t cache_bytes = 0;
  std::unique_ptr<ChatEngine> engine;

 private:
  LoadedModels& models_;
};

LoadedModels::LoadedModels(Host& host, const LoadLimits& limits)
    : host_(host),
      limits_(limits),
      memory_(limits.memory.value_or(host.resources().available_memory())),
      loader_([this] { keep_loading(); }),
      closer_([this] { keep_closing(); }) {}

LoadedModels::~LoadedModels() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  loader_.join();
  closer_.join();
  // An engine's last pass may still look at every seat.
  for (const SeatPointer& seat : seats_) seat->engine.reset();
}

LoadedModels::SeatPointer LoadedModels::find(const std::string& key) const {
  const auto found = std::ranges::find_if(seats_, [&](const SeatPointer& seat) {
    return seat->recipe.key == key && seat->state != Seat::State::kClosing;
  });
  return found == seats_.end() ? nullptr : *found;
}

// The result takes the lock as it ends.
std::shared_ptr<void> LoadedModels::hold(const SeatPointer& seat, bool is_use) {
  ++seat->users;
  return {seat.get(), [this, seat, is_use](void* /*unused*/) {
            const Lock lock(mutex_);
            --seat->users;
            if (is_use) seat->used_at = SteadyClock::now();
            close_expired();
            changed_.notify_all();
          }};
}

Loan LoadedModels::loan_of(const Seat& seat, const std::shared_ptr<void>& held) const {
  Loan loan{{held, seat.engine.get()}, false, seat.name, seat.loaded_at, {}, seat.bytes()};
  if (seat.keep_alive == kForEver) return loan;
  const auto idle = std::chrono::duration_cast<KeepAlive>(SteadyClock::now() - seat.used_at);
  const bool is_in_use = seat.users > 1;
  loan.expires_at =
      std::chrono::system_clock::now() + seat.keep_alive - (is_in_use ? KeepAlive(0) : idle);
  return loan;
}

Loan LoadedModels::lend(const ModelRecipe& recipe, std::optional<KeepAlive> keep_alive,
                        const std::function<void()>& on_wait) {
  std::shared_ptr<void> held;
  Lock lock(mutex_);
  const auto wait = [&] {
    changed_.wait_for(lock, kLendingPoll);
    lock.unlock();
    on_wait();
    lock.lock();
  };
  SeatPointer seat;
  while ((seat = find(recipe.key)) != nullptr && seat->must_leave) wait();
  if (seat == nullptr) {
    seat = seats_.emplace_back(std::make_shared<Seat>(*this, recipe));
    changed_.notify_all();
  }
  held = hold(seat, true);
  seat->name = recipe.name;
  if (keep_alive) seat->keep_alive = *keep_alive;
  while (seat->state == Seat::State::kQueued || seat->state == Seat::State::kLoading) wait();
  if (seat->state == Seat::State::kFailed) throw Error(seat->reason);
  return loan_of(*seat, held);
}

Loan LoadedModels::peek(const std::string& key) {
  std::shared_ptr<void> held;
  const Lock lock(mutex_);
  const SeatPointer seat = find(key);
  if (seat == nullptr || seat->state != Seat::State::kReady) return {nullptr, seat != nullptr};
  held = hold(seat, false);
  return loan_of(*seat, held);
}

void LoadedModels::unload(const std::string& key) {
  const Lock lock(mutex_);
  if (const SeatPointer seat = find(key)) seat->keep_alive = KeepAlive(0);
  close_expired();
}

void LoadedModels::unload_all_but(const std::set<std::string>& keys) {
  const Lock lock(mutex_);
  for (const SeatPointer& seat : seats_) {
    if (!keys.contains(seat->recipe.key)) seat->keep_alive = KeepAlive(0);
  }
  close_expired();
}

void LoadedModels::keep_loading() {
  Lock lock(mutex_);
  while (!stopping_) {
    const auto next = std::ranges::find(seats_, Seat::State::kQueued, &Seat::state);
    if (next == seats_.end()) {
      changed_.wait(lock);
      continue;
    }
    const SeatPointer seat = *next;
    try {
      load(*seat, lock);
    } catch (const std::exception& error) {
      if (!lock.owns_lock()) lock.lock();
      const bool is_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
      seat->reason = is_memory ? fmt::format("out of memory; {}", kMemoryRemedy) : error.what();
      seat->state = Seat::State::kFailed;
      log::warning("cannot load {}: {}", seat->name, seat->reason);
    }
    if (seat->state != Seat::State::kReady) seats_.erase(next);
    changed_.notify_all();
  }
}

// Leaves it queued if nobody waits for it any more.
void LoadedModels::load(Seat& seat, Lock& lock) {
  if (seat.users == 0) return;
  lock.unlock();
  EngineOptions options = seat.recipe.options;
  const std::filesystem::path path =
      resolve_local(seat.recipe.files, seat.recipe.quantize, options);
  const ModelOutline outline = outline_of(path, options, memory_);
  const bool is_for_cards = options.gpu.is_wanted();
  // What cards will take is known only once the others have left.
  const size_t bytes = is_for_cards ? 0 : outline.footprint.bytes();
  if (limits_.memory && bytes > memory_) {
    fail("it needs {}, but --models-memory is {}; raise that, or use a smaller quantisation",
         format_bytes(bytes), format_bytes(memory_));
  }
  // So the context does not depend on which other models happen to be loaded.
  if (!is_for_cards) options.context_size = outline.context_size;
  options.account = &seat;

  lock.lock();
  if (!wait_for_room(seat, bytes, lock)) return;
  seat.state = Seat::State::kLoading;
  seat.footprint = outline.footprint;
  log::info("loading {}", seat.name);
  lock.unlock();
  auto engine = std::make_unique<ChatEngine>(host_.resources(), path, options);

  lock.lock();
  seat.footprint = footprint_of(engine->plan());
  seat.engine = std::move(engine);
  seat.loaded_at = std::chrono::system_clock::now();
  seat.used_at = SteadyClock::now();
  seat.state = Seat::State::kReady;
}

bool LoadedModels::wait_for_room(const Seat& seat, size_t bytes, Lock& lock) {
  for (;; changed_.wait(lock)) {
    const bool is_wanted = !stopping_ && seat.users > 0;
    const std::vector<Seat*> leavers = is_wanted ? displaced_by(bytes) : std::vector<Seat*>();
    for (const SeatPointer& each : seats_) each->must_leave = false;
    if (!is_wanted) return false;
    const bool are_idle = std::ranges::all_of(leavers, &Seat::is_idle);
    for (Seat* leaver : leavers) {
      leaver->must_leave = true;
      if (are_idle) close(*leaver, "to make room for " + seat.name);
    }
    if (!leavers.empty() || is_any_closing()) continue;
    // Other programs may have taken what the budget counts as free.
    if (bytes <= host_.resources().available_memory() || !close_oldest_idle(seat)) return true;
  }
}

std::vector<LoadedModels::Seat*> LoadedModels::in_order_of_leaving() const {
  std::vector<Seat*> ready;
  for (const SeatPointer& seat : seats_) {
    if (seat->state == Seat::State::kReady) ready.push_back(seat.get());
  }
  std::ranges::sort(ready, {}, [](const Seat* seat) {
    return std::tuple(seat->users > 0, !seat->must_leave, seat->used_at);
  });
  return ready;
}

// Keeps each model that still fits, starting from the last that should leave.
std::vector<LoadedModels::Seat*> LoadedModels::displaced_by(size_t bytes) const {
  std::vector<Seat*> candidates = in_order_of_leaving();
  std::ranges::reverse(candidates);
  std::vector<Seat*> leavers;
  size_t count = 1;
  for (Seat* seat : candidates) {
    if (count == limits_.most_models || bytes + seat->bytes() > memory_) {
      leavers.push_back(seat);
      continue;
    }
    ++count;
    bytes += seat->bytes();
  }
  return leavers;
}

size_t LoadedModels::bytes_in_use() const {
  size_t bytes = 0;
  for (const SeatPointer& seat : seats_) bytes += seat->bytes();
  return bytes;
}

bool LoadedModels::close_oldest_idle(const Seat& beneficiary) {
  for (Seat* seat : in_order_of_leaving()) {
    if (seat == &beneficiary || !seat->is_idle()) continue;
    close(*seat, "to make room for " + beneficiary.name);
    return true;
  }
  return false;
}

bool LoadedModels::is_any_closing() const {
  return std::ranges::count(seats_, Seat::State::kClosing, &Seat::state) > 0;
}

void LoadedModels::close(Seat& seat, std::string reason) {
  seat.state = Seat::State::kClosing;
  seat.reason = std::move(reason);
  changed_.notify_all();
}

// Returns when to look again.
SteadyClock::time_point LoadedModels::close_expired() {
  const SteadyClock::time_point now = SteadyClock::now();
  SteadyClock::time_point next = now + std::chrono::hours(1);
  for (const SeatPointer& seat : seats_) {
    if (!seat->is_idle() || seat->keep_alive == kForEver) continue;
    const SteadyClock::time_point expiry = seat->used_at + seat->keep_alive;
    if (expiry <= now) close(*seat, "as it is idle");
    next = std::min(next, expiry);
  }
  return next;
}

void LoadedModels::keep_closing() {
  Lock lock(mutex_);
  while (!stopping_) {
    const SteadyClock::time_point next_expiry = close_expired();
    const auto next = std::ranges::find(seats_, Seat::State::kClosing, &Seat::state);
    if (next == seats_.end()) {
      changed_.wait_until(lock, next_expiry);
      continue;
    }
    Seat& seat = **next;
    lock.unlock();
    seat.engine.reset();
    log::info("unloaded {} {}; the process now holds {}", seat.name, seat.reason,
              format_bytes(os::resident_bytes()));
    lock.lock();
    seats_.erase(next);
    changed_.notify_all();
  }
}

}  // namespace lathe
