#pragma once

#include <functional>
#include <string>

namespace lathe {

using NameMatcher = std::function<bool(const std::string& name)>;

// Tells whether a regular expression occurs in a name. Errors begin with `subject`.
NameMatcher name_matcher(const std::string& pattern, const std::string& subject);

}  // namespace lathe
