#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "parts/batch.h"

// Every order goes once round the ring of ranks, from rank 0 back to rank 0. None overtakes
// another, so each rank sees its pages change in the same sequence.
namespace lathe::cluster {

// Raise it with any change to what ranks say to each other.
constexpr int kWireVersion = 4;

// With what follows the heading.
enum class Order : uint32_t {
  kRun,      // the seconds spent on it, a pass, and its activations; the last hop has no pass
  kCopy,     // page copies
  kRelease,  // a page
  kRead,     // a slice of a page, or a slot; each rank appends its part
  kWrite,    // the same and the later ranks' parts; each rank takes the first
  kMeasure,  // for how many more bytes the fullest rank so far has memory
};

struct Heading {
  Order order;
  uint32_t epoch;  // rank 0 ignores the results of orders that it has abandoned
};

class Writer {
 public:
  template <class Value>
  Writer& add(const Value& value) {
    return add_raw(std::span(&value, 1));
  }
  template <class Element>
  Writer& add_list(const std::vector<Element>& list) {
    return add(static_cast<uint32_t>(list.size())).add_raw(std::span(list));
  }
  // The reader must know how many there are.
  template <class Element>
  Writer& add_raw(std::span<Element> values) {
    static_assert(std::is_trivially_copyable_v<Element>);
    bytes_.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    return *this;
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class Value>
  Value read() {
    Value value;
    read_raw(std::span(&value, 1));
    return value;
  }
  template <class Element>
  std::vector<Element> read_list() {
    const size_t count = read<uint32_t>();
    require(count * sizeof(Element));
    std::vector<Element> list(count);
    read_raw(std::span(list));
    return list;
  }
  template <class Element>
  void read_raw(std::span<Element> values) {
    require(values.size_bytes());
    if (!values.empty()) std::memcpy(values.data(), rest_.data(), values.size_bytes());
    rest_.remove_prefix(values.size_bytes());
  }

  std::span<const std::byte> rest() const { return std::as_bytes(std::span(rest_)); }

 private:
  void require(size_t bytes) const {
    if (bytes > rest_.size()) fail("a message from another rank is cut short");
  }

  std::string_view rest_;
};

// Its copies and activations stay behind: rank 0 has dealt with both.
void write_pass(Writer& writer, const Pass& pass);
Pass read_pass(Reader& reader);

void write_activations(Writer& writer, const Activations& activations);
Activations read_activations(Reader& reader);
void add_slice(Writer& writer, const PageSlice& slice);
PageSlice read_slice(Reader& reader);

}  // namespace lathe::cluster
