#pragma once

#include <cstddef>
#include <optional>
#include <string>

// All that the program and its MPI module know of each other.
namespace lathe::cluster {

enum class Tag { kData, kPulse, kFault, kGoodbye };

struct Message {
  size_t peer;
  Tag tag;
  std::string bytes;
};

// Carries messages between ranks, in order for each peer and tag. One thread calls it at a time.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual size_t rank() const = 0;
  virtual size_t ranks() const = 0;

  // Neither waits. Messages move only while `receive` is being called.
  virtual void send(Message message) = 0;
  virtual std::optional<Message> receive() = 0;
  // Whether a message other than a pulse is part of the way in or out.
  virtual bool is_moving() const = 0;
  // Waits until every rank has called it.
  virtual void close() = 0;
};

// The module's function of this name joins the job. Its number changes with this file.
constexpr const char* kOpenTransport = "lathe_open_transport_1";
using OpenTransport = Transport* (*)();

}  // namespace lathe::cluster
