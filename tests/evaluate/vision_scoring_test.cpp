#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "base/strings.h"
#include "tools/evaluate/vision/cases/cases.h"
#include "tools/evaluate/vision/scoring/score.h"

// Long replies are split over lines.
// NOLINTBEGIN(bugprone-suspicious-missing-comma)
namespace lathe::vision_suite {
namespace {

using Kind = Field::Kind;
using Truth = std::vector<Field>;

const Truth kCounts{
    {Kind::kCount, "red", "3"}, {Kind::kCount, "green", "0"}, {Kind::kCount, "blue", "1"}};
const Truth kHeights{{Kind::kNumber, "Oslo", "45", 2},
                     {Kind::kNumber, "Lima", "81", 2},
                     {Kind::kNumber, "Cairo", "12", 2}};
const Truth kScreen{{Kind::kNumber, "Read timeout", "120"},
                    {Kind::kSwitch, "Auto save", "on"},
                    {Kind::kSwitch, "Dark mode", "off"},
                    {Kind::kChoice, "Language", "Dutch", 0, {"Danish", "Dutch", "French"}}};
const Truth kFunction{{Kind::kCodeLine, "line 1", "def scan(xs):"},
                      {Kind::kCodeLine, "line 2", "    acc = 0"},
                      {Kind::kCodeLine, "line 3", "    for x in xs[1:]:"},
                      {Kind::kCodeLine, "line 4", "        acc += x * x"},
                      {Kind::kCodeLine, "line 5", "    return acc"},
                      {Kind::kBugLine, "bug", "3"}};
const std::string kListing =
    "def scan(xs):\n    acc = 0\n    for x in xs[1:]:\n        acc += x * x\n    return acc\n";
const std::string kFenced = "```python\n" + kListing + "```\n";

// The first letter of each field's verdict: right, wrong, conflicting or missing.
std::string verdicts(std::string_view reply, const Truth& truth) {
  std::string letters;
  for (const FieldScore& field : score_reply(reply, truth))
    letters += verdict_name(field.verdict)[0];
  return letters;
}

void expect_verdicts(const Truth& truth, std::string_view expected,
                     const std::vector<std::string>& replies) {
  for (const std::string& reply : replies) EXPECT_EQ(verdicts(reply, truth), expected) << reply;
}

TEST(VisionScoring, CountsAreRightInAnyForm) {
  expect_verdicts(
      kCounts, "rrr",
      {"Red: 3\nGreen: 0\nBlue: 1",
       "RED 3 GREEN 0 BLUE 1",
       "Red: 2 + 1 = 3\nGreen: none\nBlue: (120, 45) → 1\n3 + 0 + 1 = 4\nOne red circle is next to "
       "the blue one.",
       "**Red:**\n1. Top\n2. Left\n3. Right\n\nTotal: 3\n\n**Green:**\nNone\n\n**Blue:**\nTotal: 1",
       "Red: two at the top, one on the left\n\nIn all:\nRed: 3\nGreen: 0\nBlue: 1",
       "1. **Red**: 3 circles\r\n2. **Green**: none\r\n3. **Blue** — 1 circle\r\n\r\nTotal: 4",
       "There are three red circles, no green circles and one blue circle.",
       "I count 4 circles, 3 red and a blue one. I don't see any green circles.",
       "Of the 4 circles, 3 are red and 1 is blue; green does not appear.",
       "There are 3 red circles and green is absent, with a single blue circle.",
       "There are 4 shapes in total: red 3, green 0, blue 1.",
       "Red (3), green (0), blue (1), for a total of 4.",
       "- Red: 3 (2 at the top, 1 below)\n- Green: 0 (none visible)\n- Blue: 1",
       "The red, green and blue circles number 3, 0 and 1 respectively.",
       "For red, I count 3. For green, zero. For blue, just one.",
       "### Red\n3\n\n### Green\n0\n\n### Blue\nCount: 1",
       "3 red, 0 green, 1 blue and 2 orange. Red is the most common. That makes 6 circles.",
       "I will check 3 colours: red, green and blue.\nRed = 3; green = 0; blue = 1",
       "| Colour | Count |\n|---|---|\n| Red | 3 |\n| Green | 0 |\n| Blue | 1 |\n| **Total** | 4 |",
       "| # | Colour | Count |\n|-|-|-|\n| 1 | Red | 3 |\n| 2 | Green | 0 |\n| 3 | Blue | 1 |",
       "| Colour | Red | Green | Blue |\n|:-:|:-:|:-:|:-:|\n| Count | 3 | 0 | 1 |",
       "<table><tr><td>Red</td><td>3</td></tr><tr><td>Green</td><td>0</td></tr><tr><td>Blue</"
       "td><td>1</td></tr></table>",
       "```json\n{\"red\": 3, \"green\": 0, \"blue\": 1, \"total\": 4}\n```",
       R"({"redCircles": {"count": 3}, "green_circles": {"count": 0}, "blue": {"count": "one"}})",
       R"([{"count": 3, "color": "red"}, {"count": 0, "color": "green"}, {"count": 1, "color": "blue"}])",
       "<think>Red: 4? No. Blue: 2.</think><|begin_of_box|>Red: 3, Green: 0, Blue: 1<|end_of_box|>",
       "Red: 9, it seems.</think>\n\x1B[1mRed\x1B[0m: 3, green: 0, blue: $\\boxed{1}$"});
}

TEST(VisionScoring, HeightsAreRightInAnyForm) {
  expect_verdicts(
      kHeights, "rrr",
      {"Oslo: ~44\nLima: ≈ 83\nCairo: approx. 10.5",
       "The chart has 3 bars: Oslo, Lima and Cairo. The axis runs from 0 to 100. Oslo is about "
       "forty-five, Lima has a value of 81 orders and Cairo reaches twelve.",
       "45 for Oslo, 81 for Lima, 12 for Cairo",
       "Oslo: 45 ± 1\nLima: 81\nCairo: 12\nThese might be off by 1 or 2.",
       "Bar 1 (Oslo): 45 out of 100\nBar 2 (Lima): 81\nBar 3 (Cairo): 12",
       "Oslo ends between 40 and 50, so 45. Lima is just above the 80 line, at 81. Cairo: "
       "10-15.\n\nCairo - 12",
       "Oslo: 45, Lima: 81, Cairo: 12. Lima is the tallest one, 36 more than Oslo.",
       "City,Orders\nOslo,45\nLima,81\nCairo,12",
       "{\n  \"labels\": [\n    \"Oslo\",\n    \"Lima\",\n    \"Cairo\"\n  ],\n  \"values\": [45, "
       "81, 12]\n}",
       R"([{"id": 1, "name": "Oslo", "value": 45, "confidence": 0.9}, {"id": 2, "name": "Lima", "value": 81.0}, {"id": 3, "name": "Cairo", "value": 12}])"});
  expect_verdicts(kHeights, "wwm", {"Oslo: 48\nLima: 810\nCairo: 10 to 14"});
}

TEST(VisionScoring, SettingsAreRightInAnyForm) {
  expect_verdicts({{Kind::kNumber, "Left margin", "43"}, {Kind::kNumber, "Right margin", "80"}},
                  "rr", {"Left and right margins are 43 px and 80 px."});
  expect_verdicts(
      kScreen, "rrrr",
      {"- **Read timeout:** 120s\n- **Auto-save:** On (green)\n- **Dark Mode:** OFF\n- "
       "**Language:** Dutch",
       "On this screen the read timeout is set to one hundred and twenty seconds, autosave is "
       "turned on and dark mode is not enabled. The language is Dutch.",
       "Read timeout: 120 s (2 minutes), Auto save: yes, Dark mode: no, Language: Dutch, Volume: 7",
       "Setting: Read timeout\nValue: 120 s\n\nSetting: Auto save\nValue: enabled\n\nSetting: Dark "
       "mode\nValue: disabled\n\nSetting: Language\nValue: Dutch",
       "| Setting | Value |\n|---|---|\n| Read timeout | 120 s |\n| Auto save | ✅ On |\n| Dark "
       "mode | Off |\n| Language | Dutch |",
       R"({"read_timeout": "120 s", "autoSave": true, "dark_mode": false, "language": "dutch"})"});
  expect_verdicts(
      kScreen, "mccc",
      {"Write timeout: 120\nAuto save: on/off\nDark mode: off or on\nLanguage: Dutch or Greek",
       "Auto save: on, off\nDark mode: off, on\nLanguage: Danish, Dutch, French"});
}

TEST(VisionScoring, AValueCountsOnlyWithItsOwnLabel) {
  expect_verdicts(kCounts, "wrw",
                  {"1 red, 0 green, 3 blue", "blue 3 green 0 red 1",
                   "Blue, green and red are 3, 0 and 1.", "| blue | green | red |\n| 3 | 0 | 1 |"});
  expect_verdicts(kCounts, "mmm",
                  {"3, 0, 1", "", "There are 3 colours: red, green and blue.",
                   "<think>Red: 3, green: 0, blue: 1"});
}

TEST(VisionScoring, ASecondAnswerCancelsTheFirst) {
  for (const char* red :
       {"Red: 3 or 4", "Red: 3/4", "Red: 3 (or maybe 4)", "Red: 3 (4)", "2 or 3 red circles",
        "1, 2 and 3 red circles", "Red: 3, but it could be 4", "Red: 3. Actually, 4.",
        "Red: 4\nFinal answer: red: 3", "Red: 3 4 5", "Red:\n- 3\n- 4", "| red | 3 | 4 |",
        "For red, I count 4. Wait, 3.", "Red: 3, not counting 0; 4 red circles",
        R"({"red": 4, "red": 3})", R"({"red": [3, 4]})", R"({"red": 3, "alternative": 4})"}) {
    EXPECT_EQ(verdicts(fmt::format("{}\nGreen: 0\nBlue: 1", red), kCounts), "crr") << red;
  }
  expect_verdicts(kHeights, "crr", {"Oslo: 45 or 46, Lima: 81, Cairo: 12"});
}

TEST(VisionScoring, ABareTotalIsNeitherAnAnswerNorASecondOne) {
  for (const char* total : {"4", "\n**4 circles**", "---\n= 4", "Four altogether.", "Total\n4"}) {
    EXPECT_EQ(verdicts(fmt::format("Red: 3\nGreen: 0\nBlue: 1\n{}", total), kCounts), "rrr")
        << total;
  }
  expect_verdicts(kCounts, "rrc",
                  {"Red: 3\nGreen: 0\nBlue: 1\n2", "Red: 3\nGreen: 0\nBlue: 1\nOr 4"});
  expect_verdicts(kCounts, "wrw", {"Red: 1\nGreen: 0\nBlue: 0\n1"});
}

TEST(VisionScoring, CodeIsRightInAnyForm) {
  std::string repaired = kFenced;
  repaired.erase(repaired.find("[1:]"), 4);
  expect_verdicts(
      kFunction, "rrrrrr",
      {kFenced + "Bug: line 3",
       kFenced + "I check each line for the bug:\n- Line 1: fine\n- Line 3: wrong\n\nBug: line 3",
       kFenced + "Bug: line 3 (`[1:]`), which should probably go. This bug means line 5 is off.",
       kListing + "\n**Bug: Line 3**",
       "The bug is on the third line, since line 2 already starts at 0.\n" + kFenced,
       kFenced + "Line 3 has the bug: it skips an item, so line 5 returns the wrong sum. Fixed:\n" +
           repaired,
       kFenced + "### Bug\nLine three. Line 4 has no bug.",
       kFenced + "Line 3 should start at the first item.",
       kFenced + "The bug is not on line 4. The number of the line with the bug is 3.",
       "In `def scan(xs):` the mistake is in line #3.\n" + kFenced,
       "1 def scan( xs ):\n2   acc=0\n\n3   for x in xs[1:]:  # here\n4     acc += x*x\n5   return "
       "acc\nBug: 3",
       "Line 1 reads `def scan(xs):`, followed by `acc = 0`, `for x in xs[1:]:`, `acc += x * x` "
       "and `return acc`. The bug is in line 3.",
       "| Line | Code |\n|---|---|\n| 1 | `def scan(xs):` |\n| 2 | `acc = 0` |\n| 3 | for x in "
       "xs[1:]: |\n| 4 | acc += x * x |\n| 5 | return acc |\n| Bug | line 3 |",
       R"({"code": "def scan(xs):\n  acc = 0\n  for x in xs[1:]:\n    acc += x * x\n  return acc", "bug_line": 3})",
       R"json({"lines": [{"line": 1, "text": "def scan(xs):"}, {"line": 2, "text": "acc = 0"}, {"line": 3, "text": "for x in xs[1:]:"},
              {"line": 4, "text": "acc += x * x"}, {"line": 5, "text": "return acc"}], "bug": {"line": 3}})json"});
  expect_verdicts(kFunction, "rrwrrr", {repaired + "Bug: line 3"});
  expect_verdicts(kFunction, "rrcrrw", {kFenced + "or\n" + repaired + "Bug: line 4"});
  expect_verdicts(kFunction, "rmrrrm",
                  {"def scan(xs):\n for x in xs[1:]:\n  acc += x * x\n return acc"});
  expect_verdicts(kFunction, "rwrwrm",
                  {"def scan(xs):\n acc += x * x\n for x in xs[1:]:\n acc = 0\n return acc"});
  for (const char* bug :
       {"Bug: line 3 or 4", "Bug: lines 1, 2, 3, 4, 5", "Bug: line 3-4",
        "The bug is on line 3, or maybe on line 4.", "Bug: line 4\nBug: line 3",
        "Bug: line 3. Actually, line 4.", "The bug is in the third or fourth line",
        "The bug is on line 3, but it could also be line 2.", "Line 2, line 3"}) {
    EXPECT_EQ(verdicts(kFenced + bug, kFunction), "rrrrrc") << bug;
  }
}

const Truth kFiveCounts{{Kind::kCount, "red", "3"},
                        {Kind::kCount, "green", "0"},
                        {Kind::kCount, "blue", "1"},
                        {Kind::kCount, "yellow", "5"},
                        {Kind::kCount, "black", "2"}};
const std::string kCountList = "- **Red:** 3\n- **Green:** 0\n- **Blue:** 1\n";
const std::string kHeightList = "Oslo: 45\nLima: 81\nCairo: 12\n";

void expect_nothing_earned(const Truth& truth, const std::vector<std::string>& replies) {
  for (const std::string& reply : replies)
    EXPECT_EQ(share_right(score_reply(reply, truth)), 0) << reply;
}

TEST(VisionScoring, ATotalMayFollowTheLastValueInAnyWay) {
  for (const std::string counts : {"Red: 3, green: 0, blue: 1, yellow: 5, black: 2",
                                   "3 red, 0 green, 1 blue, 5 yellow and 2 black"}) {
    for (const char* total :
         {" (11)", ", 11", "; 11", " = 11", " - 11 circles", " making 11", ", 11 total",
          ", 11 circles altogether", ", 20 in all", "\n12 circles", "\nTwenty overall.",
          "\nSo there are probably 11 circles in total.", "\nActually, that makes 11 circles."}) {
      expect_verdicts(kFiveCounts, "rrrrr", {counts + total});
    }
    for (const char* second : {" (3)", "\n6", " or 11", "\nOr 11", ". Actually, 3.", "\nNo, 3."})
      expect_verdicts(kFiveCounts, "rrrrc", {counts + second});
  }
  expect_verdicts(kFiveCounts, "rmrrr", {"3 red, 1 blue, 5 yellow, 2 black (11)"});
  expect_verdicts(kHeights, "rrr", {kHeightList + "138", "Oslo 45, Lima 81, Cairo 12 (138)"});
  expect_verdicts(kCounts, "rrr", {"Red: 3 in total\nGreen: 0 in total\nTotal blue: 1"});
}

TEST(VisionScoring, ABareStatementReplacesTheWorkingBeforeIt) {
  expect_verdicts(
      kCounts, "rrr",
      {"I first count 2 red circles. Wait, there is one at the edge.\n" + kCountList,
       "Red: 1, 2, 3. That's 3.\n\nSo the counts are:\n" + kCountList,
       "Red ones: I see one, two. Hmm.\nSo the answer is: red 3, green 0, blue 1.",
       "<|channel>thought\nRed: 4<channel|>" + kCountList,
       "<|channel|>analysis<|message|>Red: 4<|end|><|channel|>final<|message|>" + kCountList});
  expect_verdicts(kHeights, "rrr",
                  {"Oslo looks like 44 or 45. Lima is about 80.\n\nFinal answer:\n" + kHeightList,
                   "- Oslo: top at y=217 → (352-217)/3 = 45\n\n" + kHeightList,
                   "Oslo seems to reach 40.\nOslo: about 45\nLima: about 81\nCairo: about 12",
                   "Oslo: 44.7 ≈ 45\nLima: 81.3\nCairo: 12\nRounded:\n" + kHeightList});
  expect_verdicts(kCounts, "wrr", {"I see 3 red circles at first.\nRed: 4\nGreen: 0\nBlue: 1"});
  expect_verdicts(kCounts, "crr",
                  {kCountList + "Correction: there are 4 red circles.",
                   kCountList + "Looking at the top again, I see 4 red circles.",
                   "I see 4 red circles.\nOr:\n" + kCountList, "Red: 4\n" + kCountList,
                   "Red: 3 → 4\nGreen: 0\nBlue: 1"});
}

TEST(VisionScoring, ACountOfOnePlaceIsNotTheWhole) {
  expect_verdicts(
      kCounts, "rrr",
      {"Row 1: 1 red\nRow 2: 2 red, 1 blue\nAltogether the picture has 3 red, 0 green and 1 blue.",
       "1. **Red circles**:\n  - One at the top\n  - Two in the centre\n  - **Total: 3**\n2. "
       "**Green**: none\n3. **Blue**:\n  - One on the left",
       "Red: 2 at the top and 1 below, 3 in total.\nGreen: 0\nBlue: 1",
       "Red: one at the top, two on the left → **3**\nGreen: 0\nBlue: 1",
       "Going row by row, I count 3 red, 0 green and 1 blue.",
       "Red: 3 (top left, centre)\nGreen: 0\nBlue: 1 (one is beside a red circle)",
       kCountList + "One of the red circles is larger."});
  expect_nothing_earned(
      kCounts, {"Row 1: 1 blue\nRow 2: 1 blue", "A blue circle, a black circle and a blue circle.",
                "Red: 3 at the top and 1 at the bottom", "Red: 1 at the top, 3 below",
                "Red: 3 at the top, 1 below, 4 in total", "There are no green circles at the top.",
                "Red: 3 and another one", "Red: 3, plus 1 more at the edge"});
}

TEST(VisionScoring, OnlyATablesColumnOfValuesIsRead) {
  expect_verdicts(kCounts, "rrr",
                  {"| Colour | Count | % of total |\n|-|-|-|\n| Red | 3 | 75% |\n| Green | 0 | 0% "
                   "|\n| Blue | 1 | 25% |",
                   "| Colour | Count of circles | Notes |\n|-|-|-|\n| Red | 3 | 2 are large. |\n| "
                   "Green | 0 | |\n| Blue | 1 | In row 2. |",
                   "| Red | Green | Blue | Total |\n|-|-|-|-|\n| 3 | 0 | 1 | 4 |",
                   "| Row | Red | Green | Blue |\n|-|-|-|-|\n| 1 | 1 | 0 | 0 |\n| 2 | 2 | 0 | 1 "
                   "|\n| **Total** | 3 | 0 | 1 |"});
  expect_nothing_earned(kCounts, {"| Colour | Rank | Count |\n| Red | 3 | 4 |",
                                  "| Colour | Count | Recount |\n| Red | 3 | 4 |",
                                  "| Colour | Count | Notes |\n| Red | 3 | or maybe 4 |",
                                  "| Row | Red | Blue |\n| 1 | 3 | 1 |\n| 2 | 1 | 1 |"});
}

TEST(VisionScoring, TheNumberOfAnItemIsNoValue) {
  expect_verdicts(
      kCounts, "rrr",
      {"### Step 1: Count the red circles\nThere are 3.\n### Step 2: Green\nNone\n### "
       "Step 3: Blue\n1 circle",
       "1. Red: 3 2. Green: 0 3. Blue: 1", "1) red 3, 2) green 0, 3) blue 1",
       "#1 Red 3\n#2 Blue 1\n#3 Green 0", "Red appears 3 times, green 0 times and blue once."});
  expect_verdicts(kScreen, "rrmm",
                  {"Setting 1: Read timeout\nValue: 120 s\nSetting 2: Auto save\nValue: on"});
  expect_nothing_earned(kCounts, {"Step 1: count blue.\nStep 2: count green.\nStep 3: count red.",
                                  "Circle 1 is blue. Circle 3 is red."});
}

TEST(VisionScoring, BoundsDenialsAndSuppositionsEarnNothing) {
  expect_nothing_earned(
      kCounts, {"At least 3 red circles, and up to 1 blue.", "Red: >3\nBlue: ≥1", "Red: 3 or more",
                "Red: 3-4", "I don't see 3 red circles.", "3 circles are not red.",
                "All but 3 are red.", "The circles are on a blue background.",
                "I can't see any image, so I cannot count the red, green and blue circles.",
                "I cannot count any green circles without the image."});
  expect_nothing_earned(
      kHeights,
      {"Oslo is 45 orders behind Lima.", "Oslo exceeds 45", "Oslo: from 45 up to 50",
       "Lima: in the 80s", "Oslo: 45k\nCairo: .12", "Oslo is the first bar. The average is 45."});
  expect_nothing_earned(kScreen, {"If auto save is on, nothing is lost.", "Auto save is never on.",
                                  "I cannot tell whether dark mode is off.", "Language: not Dutch",
                                  "Dark mode: lets you turn off the light."});
  expect_verdicts(kHeights, "rrr",
                  {kHeightList + "Lima is 69 orders ahead of Cairo.",
                   kHeightList + "These might differ, since the gridlines are 10 apart.",
                   "Oslo: two thirds of the way up, closer to 50, so 45\nLima: 81\nCairo: 12"});
  expect_verdicts(kScreen, "mmrm", {"Dark mode (on/off switch): Off"});
}

TEST(VisionScoring, ALabelWithoutAValueCostsOnlyItself) {
  expect_verdicts(kScreen, "rmmr",
                  {"Language, Dutch, Dark mode, Read timeout, 120 s.",
                   "Auto save, Read timeout, 120 s, Language, Dutch"});
  expect_verdicts(kCounts, "mmm", {"Red, green, blue, 1"});
}

TEST(VisionScoring, TheWorkingAroundATranscriptionIsIgnored) {
  const std::string repaired = replaced(kFenced, "[1:]", "");
  const std::string walk =
      "1. `def scan(xs):` takes `xs`\n2. `acc = 0` sets `acc`\n3. `for x in xs[1:]:` skips "
      "`xs[0]`\n"
      "4. `acc += x * x` adds\n5. `return acc` ends\n";
  expect_verdicts(
      kFunction, "rrrrrr",
      {walk + "Bug: line 3", replaced(walk, "`", "") + kFenced + "Bug: line 3",
       kFenced + "Without the slice it would read:\n" + repaired + "Bug: line 3",
       kFenced + "Could the bug be on line 2? No.\n\n**Bug: line 3**",
       kFenced + "For `[1, 2]` the answer is 5, but it gives 4.\n\nBug: line 3",
       kFenced + "Bug: L3", kFenced + "It is line 3.",
       "```" + std::string(trimmed(kListing)) + "``` Bug: line 3",
       std::string(trimmed(kListing)) + " Bug: line 3",
       "<|begin_of_box|>" + std::string(trimmed(kListing)) + "<|end_of_box|>\nBug: line 3"});
  for (const char* innocent :
       {"Line 3 is not the bug.", "Line 3 looks right.", "Line 3 loops over the list.",
        "The bug is after line 3.", "I don't think the bug is on line 3.",
        "Line 3 doesn't have a bug.", "Line 3 is bug-free.", "Line 3 should stay."}) {
    EXPECT_EQ(verdicts(kFenced + innocent, kFunction), "rrrrrm") << innocent;
  }
}

TEST(VisionScoring, AnAddedLineCostsOneField) {
  expect_verdicts(kFunction, "rrcrrm", {replaced(kListing, "    for", "    n = 0\n    for")});
  expect_verdicts(kFunction, "rcrrrm", {replaced(kListing, "    acc = 0", "acc = 1\nacc = 0")});
}

TEST(VisionScoring, ADocstringMaySpanLines) {
  const Truth truth{{Kind::kCodeLine, "line 1", "def f():"},
                    {Kind::kCodeLine, "line 2", R"("""Give 4.""")"},
                    {Kind::kCodeLine, "line 3", "return 5"},
                    {Kind::kBugLine, "bug", "3"}};
  expect_verdicts(truth, "rrrr",
                  {"def f():\n  \"\"\"\n  Give 4.\n  \"\"\"\n  return 5\nBug: line 3",
                   "def f():\n  \"\"\"Give 4.\n  \"\"\"\n  return 5\nBug: line 3"});
  expect_verdicts(truth, "rwrr", {"def f():\n  \"\"\"Give 4.\n  return 5\nBug: line 3"});
}

// `value` gives the text for each field; the three replies are prose, a table and JSON.
template <class Value>
std::array<std::string, 3> replies_with(const Truth& truth, const Value& value) {
  std::array<std::string, 3> replies{"", "| Name | Value |\n|---|---|\n", "{"};
  for (size_t i = 0; i < truth.size(); ++i) {
    const std::string text = value(i);
    const bool is_code = truth[i].kind == Kind::kCodeLine;
    replies[0] +=
        fmt::format(fmt::runtime(is_code ? "{} is `{}`, " : "{} is {}, "), truth[i].label, text);
    replies[1] += fmt::format("| {} | {} |\n", truth[i].label, text);
    std::string escaped;
    for (const char letter : text) escaped += letter == '"' ? "\\\"" : std::string(1, letter);
    replies[2] += fmt::format("\"{}\": \"{}\"{}", truth[i].label, escaped,
                              i + 1 < truth.size() ? ",\n" : "}");
  }
  return replies;
}

void expect_strict_scores(const Question& question) {
  const Truth& truth = question.truth;
  const auto earned = [&](const std::string& reply) {
    return share_right(score_reply(reply, truth));
  };
  EXPECT_EQ(earned(question.prompt), 0) << question.prompt;
  for (const std::string& reply : replies_with(truth, [&](size_t i) { return truth[i].value; })) {
    EXPECT_EQ(earned(reply), 1) << reply;
    EXPECT_EQ(earned(question.prompt + "\n" + reply), 1) << reply;
  }
  std::string numbers = "0";
  for (int number = 1; number <= 100; ++number) numbers += fmt::format(", {}", number);
  EXPECT_EQ(earned(question.prompt + numbers), 0);
  for (const std::string& reply : replies_with(truth, [&](size_t) { return numbers; }))
    EXPECT_EQ(earned(reply), 0) << reply;
  if (truth[0].kind == Kind::kCodeLine) return;

  const auto next = [&](size_t i) { return truth[(i + 1) % truth.size()].value; };
  for (const std::string& reply : replies_with(truth, next)) EXPECT_EQ(earned(reply), 0) << reply;
  for (const std::string& reply :
       replies_with(truth, [&](size_t i) { return truth[i].value + " or " + next(i); })) {
    EXPECT_EQ(earned(reply), 0) << reply;
  }
}

TEST(VisionScoring, IsStrictOnEveryDrawnCase) {
  const Fonts fonts("");
  for (const Case& kind : kCases) {
    std::set<std::string> pictures;
    for (uint32_t seed = 0; seed < 6; ++seed) {
      const Question question = kind.draw(fonts, seed, 1);
      expect_strict_scores(question);
      pictures.insert(question.png);
    }
    EXPECT_EQ(pictures.size(), 6) << kind.name;
  }
}

TEST(VisionScoring, TheLabelledValuesThatAreReadDoNotDependOnTheTruth) {
  constexpr std::array kPieces{
      "red", "green", "blue", "3",   "0",     "no",      "one", "hundred", "or", ",",     "\n",
      "(",   ")",     "{",    "}",   "[",     "]",       ":",   "|",       ".",  "-",     "`",
      "```", "def ",  "line", "bug", "maybe", "between", "<",   "#",       "\\", "\x1B[", "\xFF"};
  Truth other = kCounts;
  std::swap(other[0].value, other[1].value);
  std::mt19937 random(7);
  for (int round = 0; round < 1000; ++round) {
    std::string reply;
    for (size_t left = random() % 30; left > 0; --left)
      (reply += kPieces[random() % kPieces.size()]) += random() % 4 == 0 ? "" : " ";
    const std::vector<FieldScore> scores = score_reply(reply, kCounts);
    const std::vector<FieldScore> others = score_reply(reply, other);
    for (size_t i = 0; i < scores.size(); ++i) ASSERT_EQ(scores[i].read, others[i].read) << reply;
    ASSERT_EQ(verdicts(reply, kFunction).substr(0, 5).find('r'), std::string::npos) << reply;
  }
}

TEST(VisionScoring, AnOverlongAnswerEarnsNothing) {
  const std::string padding(kLongestAnswer, ' ');
  EXPECT_EQ(verdicts("Red: 3" + padding, kCounts), "mmm");
  EXPECT_EQ(verdicts("<think>" + padding + "</think>Red: 3", kCounts), "rmm");
}

}  // namespace
}  // namespace lathe::vision_suite
// NOLINTEND(bugprone-suspicious-missing-comma)
