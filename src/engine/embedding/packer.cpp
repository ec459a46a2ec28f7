#include "engine/embedding/packer.h"

#include <utility>

#include "engine/jobs/pooled_states.h"
#include "engine/timing.h"

namespace lathe {
namespace {

// Each takes a page of keys and values, however short it is.
constexpr size_t kMostTextsInPass = 128;

std::pair<size_t, size_t> pooled_positions(const StateQuery& query, size_t length) {
  if (query.pooling == StateQuery::Pooling::kLast) return {length - 1, length};
  const bool is_first = query.pooling == StateQuery::Pooling::kFirst;
  return {query.first_pooled, is_first ? query.first_pooled + 1 : length};
}

}  // namespace

Packer::Packer(Runner& runner, const EngineOptions& options)
    : runner_(runner), queue_limit_(options.queue_limit), thread_([this] { serve(); }) {}

Packer::~Packer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_one();
  thread_.join();
  for (const std::deque<Text>& list : lists_) {
    for (const Text& text : list) text.channel->send(Finished{FinishReason::kCancelled, {}});
  }
}

std::vector<Generation> Packer::submit(std::vector<Request> requests) {
  std::deque<Text> list;
  std::vector<Generation> generations;
  for (Request& request : requests) {
    list.push_back({std::move(request.owner), std::move(request.prompt),
                    request.state_query.value(), std::make_shared<Channel>()});
    generations.emplace_back(list.back().channel);
  }
  const std::lock_guard lock(mutex_);
  if (queue_limit_ != 0 && lists_.size() >= runner_.plan().parallel + queue_limit_)
    fail<QueueFull>("the queue is full ({} waiting); try again later", queue_limit_);
  if (!list.empty()) lists_.push_back(std::move(list));
  work_arrived_.notify_one();
  return generations;
}

EngineLoad Packer::load(const std::string& owner) const {
  const std::lock_guard lock(mutex_);
  return {std::max<size_t>(lists_.size(), is_running_ ? 1 : 0), 0, 0,
          totals_.contains(owner) ? totals_.at(owner) : Totals()};
}

// A text that is longer than a pass gets one to itself.
std::vector<Packer::Text> Packer::take_texts() {
  std::unique_lock lock(mutex_);
  std::vector<Text> texts;
  for (size_t rows = 0; texts.size() < kMostTextsInPass;) {
    if (texts.empty()) work_arrived_.wait(lock, [this] { return stopping_ || !lists_.empty(); });
    if (stopping_ || lists_.empty()) break;
    Text& next = lists_.front().front();
    if (next.channel->cancelled()) {
      next.channel->send(Finished{FinishReason::kCancelled, {}});
    } else {
      rows += next.tokens.size();
      if (!texts.empty() && rows > runner_.plan().batch_size) break;
      texts.push_back(std::move(next));
    }
    lists_.front().pop_front();
    if (!lists_.front().empty()) lists_.push_back(std::move(lists_.front()));
    lists_.pop_front();
  }
  is_running_ = !texts.empty();
  return texts;
}

// Gives each text an `Embedded`, or else its last event.
std::vector<Event> Packer::encode(const std::vector<Text>& texts) {
  Pass pass;
  std::vector<size_t> starts{0};  // of each text's hidden states
  for (const Text& text : texts) {
    const auto [begin, end] = pooled_positions(text.query, text.tokens.size());
    for (uint32_t position = 0; position < text.tokens.size(); ++position) {
      Row& row = pass.rows.emplace_back(
          Row{static_cast<uint32_t>(pass.sequences.size()), position, text.tokens[position]});
      if (begin <= position && position < end) row.hidden_layer = text.query.layer.value();
    }
    PassSequence& sequence = pass.sequences.emplace_back();
    sequence.pages.resize(1);
    sequence.second_text = std::min(text.query.second_text, text.tokens.size());
    starts.push_back(starts.back() + end - begin);
  }

  std::vector<Event> results(texts.size(), Finished{FinishReason::kCancelled, {}});
  const FairSemaphore::Share turn(runner_.cpu().turns);
  try {
    if (!runner_.submit(pass, [this] { return stopping_.load(); })) return results;
    const HostRows states = runner_.collect().hidden_states;
    runner_.threads().for_each(texts.size(), [&](size_t index, size_t /*thread*/) {
      try {
        PooledStates pooled(texts[index].query.pooling);
        for (size_t row = starts[index]; row < starts[index + 1]; ++row)
          pooled.add(states.span(row));
        results[index] = pooled.take();
      } catch (const Error& error) {
        results[index] = Failed{error.what()};
      }
    });
  } catch (const std::exception& error) {
    runner_.abandon();
    results.assign(texts.size(), Failed{error.what()});
  }
  return results;
}

// A caller who sees a text end finds it counted in the load.
void Packer::deliver(const std::vector<Text>& texts, std::vector<Event> results, double seconds) {
  size_t rows = 0;
  for (const Text& text : texts) rows += text.tokens.size();
  const std::lock_guard lock(mutex_);
  is_running_ = false;
  ++finished_passes_;
  for (size_t i = 0; i < texts.size(); ++i) {
    const bool is_embedded = std::holds_alternative<Embedded>(results[i]);
    texts[i].channel->send(std::move(results[i]));
    if (!is_embedded) continue;
    const size_t tokens = texts[i].tokens.size();
    const Usage usage{.prompt_tokens = tokens, .prompt_seconds = seconds * tokens / rows};
    totals_[texts[i].owner].add_request(usage);
    totals_[texts[i].owner].add_to_pass(finished_passes_);
    texts[i].channel->send(Finished{FinishReason::kMaxTokens, usage});
  }
}

void Packer::serve() {
  for (std::vector<Text> texts; !(texts = take_texts()).empty();) {
    const Instant start = instant_now();
    std::vector<Event> results = encode(texts);
    deliver(texts, std::move(results), seconds_since(start));
  }
}

}  // namespace lathe
