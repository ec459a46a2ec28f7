#include "host/presets.h"

#include <random>

#include "base/json.h"
#include "base/json_members.h"
#include "base/strings.h"
#include "server/ollama/go_template.h"
#include "support/support.h"
#include "text/chat_template.h"

namespace lathe::server {
namespace {

std::string jumble_of(std::initializer_list<std::string_view> pieces, std::mt19937& random) {
  std::string text;
  for (size_t i = random() % 10; i-- > 0;) text += pieces.begin()[random() % pieces.size()];
  return text;
}

TEST(Presets, AnyTextSurvivesAsAJsonString) {
  const test::TempFolder folder;
  std::mt19937 random(26);
  for (int round = 0; round < 200; ++round) {
    const std::string text = jumble_of({"\"", "\n", " ", "=", "[a]", ";", "\\", "ü"}, random);
    const auto path = folder.write("p.ini", "[a]\nsystem = " + dump_json(text) + "\ntemp=1");
    const std::vector<PresetFlag> expected{{"system", text}, {"temp", "1"}};
    EXPECT_EQ(read_presets(path).presets.at(0).flags, expected) << text;
  }
}

TEST(Presets, AJumbleIsReadOrRefusedWithItsLine) {
  const test::TempFolder folder;
  std::mt19937 random(26);
  for (int round = 0; round < 500; ++round) {
    const std::string text =
        "[a]\n" + jumble_of({R"(""")", "\"", "\n", "k=", "[", "]", "[*]", "model=", "x"}, random);
    EXPECT_THAT(test::error_of([&] { read_presets(folder.write("p.ini", text)); }),
                testing::AnyOf(testing::StartsWith("line "), "(nothing was thrown)"))
        << text;
  }
}

TEST(GoTemplate, TextStaysTextAndAMessageIsNoTemplate) {
  std::mt19937 random(26);
  for (int round = 0; round < 200; ++round) {
    const auto text = [&] {
      return jumble_of({"'", "\"", "\\", "\n", " ", "{% x %}", "{#.", "}}", "EXCHANGE", "ü"},
                       random);
    };
    const std::string before = text();
    const std::string after = text();
    const std::string said = "{{ .System }}" + text();
    const std::string source =
        fmt::format("{}{}{}{}", before, "{{ .Prompt }}", after, "{{ .Response }}never");
    const Json messages = Json::array({{{"role", "user"}, {"content", said}}});
    const MarkedText rendered =
        ChatTemplate::from_source(ollama::jinja_of_go_template(source), "test", {})
            .render(messages, Json::object(), ChatTemplate::Ending::kNewReply);
    EXPECT_EQ(rendered.text, fmt::format("{}{}{}", before, said, after));
  }
}

TEST(GoTemplate, RefusesWhatItCannotTranslate) {
  for (const char* source : {"{{ .Prompt", "{{ if .System }}{{ .Prompt }}", "{{ end }}", "{{-}}",
                             "{{ .System }}", "{{ .Prompt }}{{ else }}", "{{ .Prompt | upper }}"}) {
    EXPECT_THROW(ollama::jinja_of_go_template(source), Error) << source;
  }
}

}  // namespace
}  // namespace lathe::server
