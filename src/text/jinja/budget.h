#pragma once

#include <cstddef>

namespace lathe::jinja {

// A template is untrusted code. These bound the depth of every recursion that it can cause.
constexpr size_t kMaxSourceBytes = size_t{1} << 20;
constexpr size_t kMaxNameBytes = 256;
constexpr size_t kMaxArguments = 255;
constexpr size_t kMaxSyntaxDepth = 100;
constexpr size_t kMaxCallDepth = 100;
constexpr size_t kMaxRunDepth = 1000;  // blocks and expressions in progress, over all calls
constexpr size_t kMaxValueDepth = 200;

// What one rendering may use.
struct Limits {
  size_t steps = 50'000'000;
  size_t memory_bytes = size_t{512} << 20;
  size_t text_bytes = size_t{64} << 20;  // any one string, and so the output
};

// Applies limits to this thread while it lives, so that values need carry no context. It must
// outlive the values made under it.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  // Each throws past its limit, and does nothing outside a rendering.
  static void spend(size_t steps = 1);
  static void spend_on_bytes(size_t bytes) { spend(1 + bytes / 16); }
  static void check_text(size_t bytes);

 private:
  friend class Reservation;
  Limits left_;
  const Limits limits_;
  Budget* outer_;
};

// Memory that counts against the current budget until its owner is destroyed.
class Reservation {
 public:
  Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  void grow(size_t bytes);
  // False for a template's constants, which threads share.
  bool belongs_to_rendering() const { return budget_ != nullptr; }

 private:
  Budget* budget_;
  size_t bytes_ = 0;
};

// Holds one level of a recursion, and throws if that is more than `limit`.
class Nesting {
 public:
  Nesting(size_t& depth, size_t limit, const char* what);
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  size_t& depth_;
};

}  // namespace lathe::jinja
