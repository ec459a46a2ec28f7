#include <map>
#include <mutex>
#include <string>

#include "base/strings.h"
#include "text/grammar/regex.h"

namespace lathe::grammar {
namespace {

// Each matches only valid texts, and all the usual ones.
std::map<std::string_view, std::string> format_sources() {
  const std::string year = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string date = "(" + year +
                           "-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|"
                           "(0[13578]|1[02])-31)|([0-9]{2}" +
                           fourth + "|" + fourth + "00)-02-29)";
  const std::string minute = "([01][0-9]|2[0-3]):[0-5][0-9]";
  const std::string time = minute + ":[0-5][0-9](\\.[0-9]{1,9})?(Z|[+-]" + minute + ")";
  const std::string clock = "T(#H(#M(#S)?)?|#M(#S)?|#S)";
  const std::string periods = "P(#W|" + clock + "|(#Y(#M(#D)?)?|#M(#D)?|#D)(" + clock + ")?)";

  const std::string label = "[A-Za-z0-9](-?[A-Za-z0-9]){0,20}";
  const std::string host = "(" + label + "\\.){0,4}[A-Za-z](-?[A-Za-z0-9]){0,20}";
  const std::string word = "[A-Za-z0-9_%+'-]+";
  const std::string email =
      word + "(\\." + word + ")*@([A-Za-z0-9]+(-+[A-Za-z0-9]+)*\\.)+[A-Za-z]{2,24}";
  const std::string octet = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
  const std::string hex = "[0-9a-fA-F]";
  const auto groups = [&](int most) {
    return most == 0 ? "" : fmt::format("({0}{{1,4}}(:{0}{{1,4}}){{0,{1}}})?", hex, most - 1);
  };
  std::string ipv6 = fmt::format("{0}{{1,4}}(:{0}{{1,4}}){{7}}", hex);
  for (int before = 0; before <= 7; ++before) {
    ipv6 += fmt::format("|{}::{}", groups(before), groups(7 - before));
  }

  const std::string letter = "([A-Za-z0-9._~!$&'()*+,;=@-]|%" + hex + "{2})";
  const std::string segments = "(/(" + letter + "|:)*)*";
  const std::string authority = "//([A-Za-z0-9._~-]+(:[0-9]{1,4}|:[1-5][0-9]{4})?)?" + segments;
  const std::string query = "(" + letter + "|[:/?])*";
  const std::string ending = "(\\?" + query + ")?(#" + query + ")?";
  const std::string uri =
      "[A-Za-z][A-Za-z0-9+.-]*:(" + authority + "|/?(" + letter + "|:)+" + segments + ")" + ending;
  const std::string reference = uri + "|/?(" + letter + "+" + segments + ")?" + ending;
  const std::string pointer = "(/([^~/]|~[01])*)*";
  const std::string variables = "[A-Za-z0-9_]+\\*?(,[A-Za-z0-9_]+\\*?)*";
  const std::string uri_template =
      "([A-Za-z0-9._~!$&()*+,;=@:/?#-]|%" + hex + "{2}|\\{[+#./;?&]?" + variables + "\\})*";

  // Of regular expressions, those without groups within groups.
  const std::string escape = R"(\\[dDwWsSnt.*+?()[\]{}|^$\\/])";
  const std::string bracket =
      R"(\[\^?(a-z|A-Z|0-9|1-9|a-f|A-F|[A-Za-z0-9_ .,:;@%+/#]|)" + escape + R"()+-?\])";
  const std::string atom = R"([^\x00-\x1F*+?()[\]{}|^$\\]|)" + escape + "|" + bracket;
  const std::string repeats =
      R"(([*+?]\??|\{([0-9]{1,3},?|[0-9],[1-9][0-9]{1,2}|[01],[1-9]|2,[2-9]|3,[3-9])\})?)";
  const std::string group = R"(\((\?:)?(()" + atom + ")" + repeats + R"(|\|)*\))";
  const std::string regex = "((" + atom + "|" + group + ")" + repeats + "|[|^$])*";
  return {{"date", date},
          {"time", time},
          {"date-time", date + "T" + time},
          {"duration", replaced(periods, "#", "[0-9]{1,9}")},
          {"email", email},
          {"idn-email", email},
          {"hostname", host},
          {"idn-hostname", host},
          {"ipv4", octet + "(\\." + octet + "){3}"},
          {"ipv6", ipv6},
          {"uuid", fmt::format("{0}{{8}}(-{0}{{4}}){{3}}-{0}{{12}}", hex)},
          {"uri", uri},
          {"iri", uri},
          {"uri-reference", reference},
          {"iri-reference", reference},
          {"uri-template", uri_template},
          {"regex", regex},
          {"json-pointer", pointer},
          {"relative-json-pointer", "(0|[1-9][0-9]{0,8})(#|" + pointer + ")"}};
}

}  // namespace

std::shared_ptr<const Dfa> compile_format(std::string_view name) {
  static const std::map<std::string_view, std::string> sources = format_sources();
  const auto source = sources.find(name);
  if (source == sources.end()) return nullptr;

  static std::mutex mutex;
  static std::map<std::string_view, std::shared_ptr<const Dfa>> compiled;
  const std::lock_guard lock(mutex);
  std::shared_ptr<const Dfa>& dfa = compiled[source->first];
  if (!dfa) {
    Budget budget(kMaxRegexSteps);
    dfa = std::make_shared<const Dfa>(
        compile_whole_regex(parse_regex(source->second, budget), budget));
  }
  return dfa;
}

}  // namespace lathe::grammar
