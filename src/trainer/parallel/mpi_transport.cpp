// Carries messages between ranks through MPI, without blocking.
#include "trainer/parallel/mpi_session.hpp"

#ifdef FERMATA_WITH_MPI

#include <mpi.h>

#include <array>
#include <climits>
#include <list>
#include <set>
#include <string>
#include <utility>

namespace fermata::trainer {
namespace {

void checkMpi(int status, const char* doing) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw std::runtime_error(std::string("MPI failed while ") + doing + ": " + text.data());
}

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    int level = 0;
    checkMpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level), "starting");
    if (level < MPI_THREAD_SERIALIZED)
      throw std::runtime_error("this MPI lacks MPI_THREAD_SERIALIZED");
    checkMpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "starting");
    checkMpi(MPI_Comm_rank(MPI_COMM_WORLD, &rankInfo_.rank), "starting");
    checkMpi(MPI_Comm_size(MPI_COMM_WORLD, &rankInfo_.ranks), "starting");
    MPI_Comm local = MPI_COMM_NULL;
    checkMpi(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &local),
             "starting");
    checkMpi(MPI_Comm_rank(local, &rankInfo_.localRank), "starting");
    checkMpi(MPI_Comm_size(local, &rankInfo_.localRanks), "starting");
    checkMpi(MPI_Comm_free(&local), "starting");
  }

  /// MPI may still touch the messages that a lost rank has left in transit, so they are never
  /// freed.
  ~MpiTransport() override {
    abandoned_.splice(abandoned_.end(), leaving_);
    abandoned_.splice(abandoned_.end(), arriving_);
  }

  RankInfo rankInfo() const override { return rankInfo_; }

  void send(int to, int tag, MessageBuffer buffer) override {
    const std::span<std::byte> bytes = buffer.bytes();
    if (bytes.size() > INT_MAX) throw std::runtime_error("a message is too large for MPI");
    Transfer& transfer = leaving_.emplace_back(Transfer{{rankInfo_.rank, tag, std::move(buffer)}});
    transfer.status = MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, to, tag,
                                MPI_COMM_WORLD, &transfer.request);
  }  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): `poll` tests the request.

  std::vector<Message> poll() override {
    while (beginArrival()) {
    }
    // A message that has failed is dropped. Its error is thrown by the next call, so that no other
    // message is lost.
    checkMpi(std::exchange(failure_, MPI_SUCCESS), "passing a message");
    leaving_.remove_if([&](Transfer& transfer) { return isOver(transfer); });

    // A short message may be complete before a long one that was sent ahead of it.
    std::vector<Message> messages;
    std::set<int> behind;
    for (auto at = arriving_.begin(); at != arriving_.end();) {
      if (behind.contains(at->message.from) || !isOver(*at)) {
        behind.insert(at++->message.from);
      } else {
        if (at->status == MPI_SUCCESS) messages.push_back(std::move(at->message));
        at = arriving_.erase(at);
      }
    }
    return messages;
  }

  bool isSending() const override { return !leaving_.empty(); }
  void close() override { checkMpi(MPI_Finalize(), "ending"); }

 private:
  struct Transfer {
    Message message;
    MPI_Request request = MPI_REQUEST_NULL;
    int status = MPI_SUCCESS;
  };

  bool isOver(Transfer& transfer) {
    int over = 0;
    if (transfer.status == MPI_SUCCESS)
      transfer.status = MPI_Test(&transfer.request, &over, MPI_STATUS_IGNORE);
    if (transfer.status != MPI_SUCCESS) failure_ = transfer.status;
    return over != 0 || transfer.status != MPI_SUCCESS;
  }

  bool beginArrival() {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    checkMpi(MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &message, &status),
             "receiving");
    if (found == 0) return false;
    int size = 0;
    checkMpi(MPI_Get_count(&status, MPI_BYTE, &size), "receiving");
    Transfer& transfer =
        arriving_.emplace_back(Transfer{{status.MPI_SOURCE, status.MPI_TAG, MessageBuffer(size)}});
    transfer.status = MPI_Imrecv(transfer.message.buffer.bytes().data(), size, MPI_BYTE, &message,
                                 &transfer.request);
    return true;
  }

  static inline std::list<Transfer> abandoned_;

  RankInfo rankInfo_;
  int failure_ = MPI_SUCCESS;
  std::list<Transfer> leaving_;
  std::list<Transfer> arriving_;
};

}  // namespace

std::unique_ptr<Transport> openMpi() { return std::make_unique<MpiTransport>(); }

}  // namespace fermata::trainer

#else

std::unique_ptr<fermata::Transport> fermata::trainer::openMpi() {
  throw InputError(
      "a launcher has started several ranks, but this program was built without MPI. Build it with "
      "MPI, or give --no-mpi to make each a run of its own");
}

#endif
