// MPI's blocking calls spin, so this uses only those that return at once.
#include <mpi.h>

#include <algorithm>
#include <climits>
#include <list>
#include <stdexcept>
#include <string>
#include <utility>

#include "cluster/transport.h"

namespace lathe::cluster {
namespace {

void check_mpi(int code) {
  if (code == MPI_SUCCESS) return;
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw std::runtime_error("MPI failed: " + text.substr(0, length));
}

class MpiTransport : public Transport {
 public:
  MpiTransport() {
    int provided = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    if (provided < MPI_THREAD_SERIALIZED)
      throw std::runtime_error("this MPI library was built without thread support");
    check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank_));
    check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &ranks_));
  }

  size_t rank() const override { return rank_; }
  size_t ranks() const override { return ranks_; }

  void send(Message message) override {
    if (message.bytes.size() > INT_MAX) {
      throw std::runtime_error(
          "a batch is over MPI's limit of 2 GiB for one message; lower --batch-size");
    }
    Transfer& transfer = outgoing_.emplace_back(Transfer{std::move(message)});
    const auto& [peer, tag, bytes] = transfer.message;
    check_mpi(MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE,
                        static_cast<int>(peer), static_cast<int>(tag), MPI_COMM_WORLD,
                        &transfer.request));
  }

  std::optional<Message> receive() override {
    // A probe that finds nothing reads the network, and only the next one sees what that brought.
    while (start_receiving() || start_receiving()) continue;
    outgoing_.remove_if([](Transfer& transfer) { return transfer.is_done(); });
    for (auto transfer = incoming_.begin(); transfer != incoming_.end(); ++transfer) {
      const auto goes_first = [&](const Transfer& other) {
        return other.message.peer == transfer->message.peer &&
               other.message.tag == transfer->message.tag;
      };
      if (std::any_of(incoming_.begin(), transfer, goes_first) || !transfer->is_done()) continue;
      Message message = std::move(transfer->message);
      incoming_.erase(transfer);
      return message;
    }
    return std::nullopt;
  }

  bool is_moving() const override {
    const auto counts = [](const Transfer& each) { return each.message.tag != Tag::kPulse; };
    return std::any_of(outgoing_.begin(), outgoing_.end(), counts) ||
           std::any_of(incoming_.begin(), incoming_.end(), counts);
  }

  void close() override { check_mpi(MPI_Finalize()); }

 private:
  struct Transfer {
    Message message;
    MPI_Request request = MPI_REQUEST_NULL;

    bool is_done() {
      int done = 0;
      check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
      return done != 0;
    }
  };

  bool start_receiving() {
    int found = 0;
    MPI_Message match = MPI_MESSAGE_NULL;
    MPI_Status status;
    check_mpi(MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &match, &status));
    if (found == 0) return false;
    int size = 0;
    check_mpi(MPI_Get_count(&status, MPI_BYTE, &size));
    Transfer& transfer = incoming_.emplace_back(
        Transfer{{static_cast<size_t>(status.MPI_SOURCE), static_cast<Tag>(status.MPI_TAG),
                  std::string(size, '\0')}});
    check_mpi(MPI_Imrecv(transfer.message.bytes.data(), size, MPI_BYTE, &match, &transfer.request));
    return true;
  }

  int rank_ = 0;
  int ranks_ = 0;
  std::list<Transfer> outgoing_, incoming_;  // MPI holds addresses within these
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Transport* lathe_open_transport_1() {
  return new MpiTransport();
}

}  // namespace lathe::cluster
