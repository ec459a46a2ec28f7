#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "support/support.h"
#include "text/jinja/template.h"

namespace lathe::test {

// The text with each span from the request between « and ».
inline std::string with_marks(const MarkedText& prompt) {
  std::string shown;
  size_t done = 0;
  for (const auto& [begin, end] : prompt.from_request) {
    shown += prompt.text.substr(done, begin - done);
    shown += "«" + prompt.text.substr(begin, end - begin) + "»";
    done = end;
  }
  return shown + prompt.text.substr(done);
}

inline std::string rendered(std::string_view source, const Json& variables = Json::object(),
                            const jinja::Limits& limits = {}) {
  const auto make_variables = [&] { return jinja::from_request(variables).as_dict(); };
  return with_marks(jinja::Template(source).render(make_variables, limits));
}

inline std::string rendering_error(std::string_view source, const jinja::Limits& limits = {}) {
  return error_of([&] { rendered(source, Json::object(), limits); });
}

inline std::string times(size_t count, std::string_view piece) {
  std::string result;
  for (size_t i = 0; i < count; ++i) result += piece;
  return result;
}

}  // namespace lathe::test
