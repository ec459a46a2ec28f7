#include "server/openai/messages.h"

#include <nlohmann/json.hpp>

#include "server/body.h"
#include "support/support.h"

namespace lathe::server::openai {
namespace {

std::string normalised(std::string_view messages) {
  const Json body = parse_body(fmt::format(R"({{"messages":{}}})", messages));
  Chat chat;
  read_messages(Field(body)["messages"], chat);
  return dump_json(chat.messages);
}

TEST(Messages, BecomeStandardRolesAndPlainText) {
  EXPECT_EQ(normalised(R"([{"role":"developer","unknown":1,"name":null,"tool_calls":[],"content":
                            [{"type":"text","text":"a"},{"type":"text","text":"b"}]}])"),
            R"([{"role":"system","content":"a\nb"}])");
}

TEST(Messages, CarryArgumentsAsTheyAreGiven) {
  EXPECT_EQ(normalised(R"([{"role":"assistant","content":null,"tool_calls":[
                            {"id":"1","function":{"name":"f","arguments":{"b":1,"a":2}}},
                            {"id":"2","function":{"name":"g","arguments":"{cut"}}]}])"),
            R"([{"role":"assistant","content":"","tool_calls":[)"
            R"({"id":"1","type":"function","function":{"name":"f","arguments":{"b":1,"a":2}}},)"
            R"({"id":"2","type":"function","function":{"name":"g","arguments":"{cut"}}]}])");
}

TEST(Messages, ErrorsGiveThePathOfTheField) {
  EXPECT_EQ(test::error_of([] {
              normalised(R"([{"role":"user","content":""},
                             {"role":"user","content":[{"type":"text"}]}])");
            }),
            "messages[1].content[0].text is required and must be a string");
}

}  // namespace
}  // namespace lathe::server::openai
