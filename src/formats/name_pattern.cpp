#include "formats/name_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>

#include "base/error.h"

namespace lathe {

NameMatcher name_matcher(const std::string& pattern, const std::string& subject) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::shared_ptr<pcre2_code> code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()),
                                                       pattern.size(), 0, &error, &offset, nullptr),
                                         pcre2_code_free);
  if (!code) fail("{} is not a regular expression", subject);
  return [code, subject](const std::string& name) {
    const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                  pcre2_match_data_free);
    const int result = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(name.data()),
                                   name.size(), 0, 0, match.get(), nullptr);
    if (result < PCRE2_ERROR_NOMATCH) fail("{} takes too long to match; simplify it", subject);
    return result >= 0;
  };
}

}  // namespace lathe
