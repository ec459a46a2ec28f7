#include <gmock/gmock.h>

#include <cfenv>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "api/lathe.h"
#include "api/options.h"
#include "support/support.h"

namespace lathe::api {
namespace {

using testing::HasSubstr;

constexpr const char* kEndless = R"({"prompt": "Hello", "stream": true, "ignore_eos": true})";

lathe_model open_oracle(const char* name, const char* options) {
  lathe_model model{};
  EXPECT_EQ(lathe_open((test::data_path("oracles") / name).c_str(), options, &model), LATHE_OK);
  return model;
}

lathe_request start_request(lathe_model model, int task, const std::string& json) {
  lathe_request request{};
  EXPECT_EQ(lathe_submit(model, task, json.c_str(), &request), LATHE_OK) << lathe_last_error();
  return request;
}

// Reads all events, and releases the request.
lathe_status drain_request(lathe_request request, std::string* text = nullptr) {
  lathe_status status = LATHE_OK;
  while ((status = lathe_next(request, LATHE_FOREVER)) == LATHE_OK) {
    const char* piece = nullptr;
    size_t bytes = 0;
    EXPECT_EQ(lathe_event_text(request, &piece, &bytes), LATHE_OK) << lathe_last_error();
    if (text != nullptr) text->append(piece, bytes);
  }
  EXPECT_EQ(lathe_release(request), LATHE_OK);
  return status;
}

std::vector<float> floats_of_request(lathe_request request, size_t expected_width) {
  const float* values = nullptr;
  size_t rows = 0;
  size_t width = 0;
  EXPECT_EQ(lathe_next(request, LATHE_FOREVER), LATHE_OK) << lathe_last_error();
  EXPECT_EQ(lathe_event_floats(request, &values, &rows, &width), LATHE_OK);
  EXPECT_EQ(width, expected_width);
  std::vector<float> all(values, values + rows * width);
  EXPECT_EQ(drain_request(request), LATHE_DONE);
  return all;
}

class CApi : public testing::Test {
 protected:
  ~CApi() override { lathe_close(model); }

  const lathe_model model = open_oracle("llama", R"({"ctx_size": 200000, "threads": 1})");
};

TEST_F(CApi, AStreamsPiecesAreTheWholeReply) {
  for (const auto& [task, input] :
       {std::pair{LATHE_CHAT, R"("messages": [{"role": "user", "content": "Hi"}])"},
        std::pair{LATHE_COMPLETE, R"("prompt": "Hi")"}}) {
    std::array<std::string, 2> texts;
    for (const bool streams : {false, true}) {
      const std::string json =
          fmt::format(R"({{{}, "seed": 1, "max_tokens": 12, "ignore_eos": true, "stream": {}}})",
                      input, streams);
      EXPECT_EQ(drain_request(start_request(model, task, json), &texts.at(streams ? 1 : 0)),
                LATHE_DONE);
    }
    EXPECT_NE(texts[0], "");
    EXPECT_EQ(texts[0], texts[1]);
  }
}

TEST_F(CApi, TokensComeBackAsTheirText) {
  const std::string text("caf\xC3\xA9\0 au lait", 14);
  const int32_t* tokens = nullptr;
  size_t count = 0;
  ASSERT_EQ(lathe_tokenize(model, text.data(), text.size(), LATHE_TOKENS_BARE, &tokens, &count),
            LATHE_OK);
  const char* back = nullptr;
  size_t bytes = 0;
  ASSERT_EQ(lathe_detokenize(model, tokens, count, &back, &bytes), LATHE_OK);
  EXPECT_EQ(std::string(back, bytes), text);
}

TEST_F(CApi, ScoresFromAnyStartAreTheLastOfAll) {
  const auto from = [&](size_t start) {
    const std::string json =
        fmt::format(R"({{"prompt": [5, 9, 33, 7, 21, 8], "start": {}}})", start);
    return floats_of_request(start_request(model, LATHE_SCORE, json), 2);
  };
  const std::vector<float> all = from(1);
  ASSERT_EQ(all.size(), 10);
  for (size_t start = 2; start <= 6; ++start) {
    EXPECT_EQ(from(start), std::vector(all.begin() + 2 * (start - 1), all.end()));
  }
}

TEST_F(CApi, EachNullPointerIsRefusedByName) {
  const lathe_request request = start_request(model, LATHE_COMPLETE, kEndless);
  ASSERT_EQ(lathe_next(request, LATHE_FOREVER), LATHE_OK);
  lathe_model other{};
  lathe_request unused{};
  const char* text = nullptr;
  const int32_t* tokens = nullptr;
  const float* values = nullptr;
  size_t size = 0;
  const auto refuses = [](lathe_status status, const std::string& name) {
    EXPECT_EQ(status, LATHE_ERROR_INVALID) << name;
    EXPECT_EQ(lathe_last_error(), name + " must not be null");
  };
  refuses(lathe_open(nullptr, nullptr, &other), "name");
  refuses(lathe_open("x", nullptr, nullptr), "model");
  refuses(lathe_info(model, nullptr), "json");
  refuses(lathe_tokenize(model, nullptr, 1, 0, &tokens, &size), "text");
  refuses(lathe_tokenize(model, "a", 1, 0, nullptr, &size), "tokens");
  refuses(lathe_tokenize(model, "a", 1, 0, &tokens, nullptr), "count");
  refuses(lathe_detokenize(model, nullptr, 1, &text, &size), "tokens");
  refuses(lathe_detokenize(model, nullptr, 0, nullptr, &size), "text");
  refuses(lathe_submit(model, LATHE_CHAT, nullptr, &unused), "json");
  refuses(lathe_submit(model, LATHE_CHAT, "{}", nullptr), "request");
  refuses(lathe_event_json(request, nullptr), "json");
  refuses(lathe_event_text(request, nullptr, &size), "text");
  refuses(lathe_event_floats(request, nullptr, &size, &size), "values");
  refuses(lathe_event_floats(request, &values, nullptr, &size), "rows");
  refuses(lathe_event_floats(request, &values, &size, nullptr), "width");
  lathe_release(request);
}

TEST_F(CApi, OtherBadArgumentsAreRefused) {
  lathe_model other{};
  lathe_request request{};
  const char* text = nullptr;
  const int32_t* tokens = nullptr;
  size_t size = 0;
  const auto refuses = [](lathe_status status, const char* message) {
    EXPECT_EQ(status, LATHE_ERROR_INVALID) << message;
    EXPECT_THAT(lathe_last_error(), HasSubstr(message));
  };
  refuses(lathe_tokenize(model, "ab\xFF", 3, 0, &tokens, &size), "text is not UTF-8 at byte 2");
  refuses(lathe_tokenize(model, "a", 1, 64, &tokens, &size), "flags");
  refuses(lathe_submit(model, LATHE_COMPLETE, "{\"prompt\": \"\xC3\"}", &request), "not UTF-8");
  refuses(lathe_submit(model, 99, "{}", &request), "task is 99");
  refuses(lathe_open("x", "{\"lora\": \"\xFF\"}", &other), "options is not UTF-8");
  refuses(lathe_open("", nullptr, &other), "must not be empty");
  for (const int32_t token : {-1, 1 << 30})
    refuses(lathe_detokenize(model, &token, 1, &text, &size), "tokens[0] must be from 0 to");
  refuses(drain_request(start_request(model, LATHE_CHAT, "[")), "the request body");
  refuses(drain_request(start_request(model, LATHE_CHAT, "{}")), "messages");
  request = start_request(model, LATHE_COMPLETE, kEndless);
  refuses(lathe_event_json(request, &text), "there is no event");
  lathe_release(request);
  for (const char* options : {"[]", "{", R"({"threads": "many"})"}) {
    other = open_oracle("llama", options);
    EXPECT_EQ(lathe_wait(other, LATHE_FOREVER, nullptr), LATHE_ERROR_INVALID) << options;
    EXPECT_EQ(drain_request(start_request(other, LATHE_COMPLETE, kEndless)), LATHE_ERROR_INVALID);
    EXPECT_EQ(lathe_close(other), LATHE_OK);
  }
}

TEST_F(CApi, ClosedAndMadeUpHandlesAreErrors) {
  const lathe_request request = start_request(model, LATHE_COMPLETE, kEndless);
  ASSERT_EQ(lathe_next(request, LATHE_FOREVER), LATHE_OK);
  ASSERT_EQ(lathe_close(model), LATHE_OK);
  EXPECT_EQ(drain_request(request), LATHE_ERROR_CLOSED);
  for (const uint64_t id : {uint64_t{0}, model.id, request.id, UINT64_MAX}) {
    lathe_request unused{};
    const char* text = nullptr;
    const int32_t* tokens = nullptr;
    const float* values = nullptr;
    size_t size = 0;
    for (const lathe_status status :
         {lathe_wait({id}, 0, nullptr), lathe_close({id}), lathe_info({id}, &text),
          lathe_tokenize({id}, "a", 1, 0, &tokens, &size),
          lathe_detokenize({id}, nullptr, 0, &text, &size),
          lathe_submit({id}, LATHE_CHAT, "{}", &unused), lathe_next({id}, LATHE_FOREVER),
          lathe_event_json({id}, &text), lathe_event_text({id}, &text, &size),
          lathe_event_floats({id}, &values, &size, &size), lathe_cancel({id}),
          lathe_release({id})}) {
      EXPECT_EQ(status, LATHE_ERROR_CLOSED);
    }
  }
}

TEST_F(CApi, CancellingOrClosingWakesWhoeverWaits) {
  const char* silent = R"({"prompt": "Hello", "ignore_eos": true})";
  const lathe_request first = start_request(model, LATHE_COMPLETE, silent);
  const lathe_request second = start_request(model, LATHE_COMPLETE, silent);
  EXPECT_EQ(lathe_next(first, 20), LATHE_PENDING);
  std::thread cancelled([&] { EXPECT_EQ(drain_request(first), LATHE_ERROR_CANCELLED); });
  std::thread closed([&] { EXPECT_EQ(drain_request(second), LATHE_ERROR_CLOSED); });
  EXPECT_EQ(lathe_cancel(first), LATHE_OK);
  cancelled.join();
  EXPECT_EQ(lathe_close(model), LATHE_OK);
  closed.join();
}

TEST(CApiThreads, ClosingAtAnyMomentEndsEveryCall) {
  std::mt19937 random(7);
  for (int round = 0; round < 12; ++round) {
    const lathe_model model = open_oracle("llama", R"({"ctx_size": 200000, "parallel": 2})");
    std::vector<std::thread> users(4);
    for (std::thread& user : users) {
      user = std::thread([&] {
        const int32_t* tokens = nullptr;
        size_t count = 0;
        lathe_request request{};
        while (lathe_submit(model, LATHE_COMPLETE, kEndless, &request) == LATHE_OK) {
          lathe_tokenize(model, "Hello", 5, 0, &tokens, &count);
          EXPECT_THAT(lathe_next(request, LATHE_FOREVER),
                      testing::AnyOf(LATHE_OK, LATHE_ERROR_CLOSED));
          EXPECT_EQ(lathe_release(request), LATHE_OK);
        }
      });
    }
    std::this_thread::sleep_for(std::chrono::microseconds(1 << (random() % 18)));
    EXPECT_EQ(lathe_close(model), LATHE_OK);
    for (std::thread& user : users) user.join();
  }
}

TEST(CApiThreads, TheProgramsRoundingChangesNoBit) {
  const auto embedding = [](int rounding) {
    std::fesetround(rounding);
    const lathe_model model = open_oracle("bert", nullptr);
    const lathe_request request = start_request(model, LATHE_EMBED, R"({"input": ["a b", "c"]})");
    std::fesetround(FE_TONEAREST);
    const char* info = nullptr;
    EXPECT_EQ(lathe_info(model, &info), LATHE_OK);
    std::vector<float> values = floats_of_request(request, Json::parse(info)["embedding_width"]);
    lathe_close(model);
    return values;
  };
  EXPECT_EQ(embedding(FE_UPWARD), embedding(FE_TONEAREST));
}

TEST(CApiMessages, NameOptionsInPlaceOfFlags) {
  EXPECT_EQ(naming_options("lower -c or --batch-size (-ctk q8_0), or leave out --no-mmap"),
            "lower ctx_size or batch_size (cache_type_k q8_0), or leave out no_mmap");
  for (const char* kept : {"raise `ulimit -l`", "not '--threads'", "/a/b--lora/c-c", "from -1 to 2",
                           "see --no-such-flag - twice"}) {
    EXPECT_EQ(naming_options(kept), kept);
  }
}

}  // namespace
}  // namespace lathe::api
