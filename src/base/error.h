#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace lathe {

// A failure whose message is for the user: it names the cause and, if there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Flags or arguments that cannot be honoured. The program exits with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

constexpr const char* kMemoryRemedy = "use a smaller model, --ctx-size or --batch-size";

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

// As `fail`, followed by the description of `errno`.
template <class... Args>
[[noreturn]] void fail_system(fmt::format_string<Args...> message, Args&&... args) {
  const int code = errno;
  fail("{}: {}", fmt::format(message, std::forward<Args>(args)...),
       std::generic_category().message(code));
}

}  // namespace lathe
