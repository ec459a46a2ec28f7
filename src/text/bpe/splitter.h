#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace lathe::bpe {

// Cuts a text into words with the model's own regular expressions. Both a match and what lies
// between two matches are words, as is each byte that is not UTF-8.
class Splitter {
 public:
  using Sink = std::function<void(std::string_view word)>;

  // Takes patterns in Oniguruma's syntax, and refuses what PCRE2 would read differently.
  explicit Splitter(const std::vector<std::string>& patterns);

  void split(std::string_view text, const Sink& sink) const;

 private:
  class Run;
  std::vector<std::shared_ptr<pcre2_real_code_8>> patterns_;
};

}  // namespace lathe::bpe
