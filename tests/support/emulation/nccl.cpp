// This file emulates the NCCL calls that the back end makes. Where real NCCL would hang within
// one process, it aborts. nccl_ranks.hpp has the communicators that join several ranks.
#if __has_include(<nccl.h>)

#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <set>
#include <utility>
#include <vector>

#include "support/emulation/device_memory.hpp"
#include "support/emulation/machine.hpp"
#include "support/emulation/nccl_ranks.hpp"
#include "support/emulation/runtime.hpp"

struct ncclComm {  // NOLINT(readability-identifier-naming): NVIDIA's header declares it.
  int rank;
  int device;
  std::shared_ptr<fermata::emulation::RankEndpoint> endpoint;  // It is null within one process.
};

namespace fermata::emulation {
namespace {

/// One end of a copy.
struct Half {
  void* memory;
  std::size_t bytes;
  int rank;
  int peer;
  StreamId stream;
};

struct Group {
  bool open = false;
  bool failed = false;
  std::vector<Half> sends;
  std::vector<Half> receives;
  std::set<RankEndpoint*> endpoints;
};

thread_local Group group;

ncclResult_t beginNcclCall() {
  return beginCall() == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t beginRankCall() {
  return counts().rankCalls++ == machine().failedRankCall ? ncclSystemError : beginNcclCall();
}

ncclResult_t addHalf(std::vector<Half>& halves, void* memory, std::size_t count,
                     ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  const auto lock = lockMachine();
  require(group.open, "one thread's calls for several GPUs are in a group");
  require(type == ncclFloat && stream->device == comm->device &&
              holds(Space::Device, memory, count * sizeof(float), comm->device),
          "NCCL is given floats and a stream on the communicator's own GPU");
  const ncclResult_t result = comm->endpoint ? beginRankCall() : beginNcclCall();
  group.failed = group.failed || result != ncclSuccess;
  if (comm->endpoint) {
    comm->endpoint->addTransfer(&halves == &group.sends, memory, count * sizeof(float), peer,
                                stream->id);
    group.endpoints.insert(comm->endpoint.get());
  } else {
    halves.push_back({memory, count * sizeof(float), comm->rank, peer, stream->id});
  }
  return result;
}

/// Between two ranks, sends are matched with receives in order. Each blocks its stream until then.
void enqueueGroup(Group ended) {
  require(ended.sends.size() == ended.receives.size(), "each send has its receive");
  for (const Half& send : ended.sends) {
    const auto receive = std::ranges::find_if(ended.receives, [&](const Half& half) {
      return half.rank == send.peer && half.peer == send.rank;
    });
    require(receive != ended.receives.end() && receive->bytes == send.bytes,
            "each send has its receive, of the same size");
    enqueueWait(receive->stream, endOf(send.stream));
    enqueue(receive->stream, Work::Kernel,
            [send, to = receive->memory] { std::memcpy(to, send.memory, send.bytes); });
    enqueueWait(send.stream, endOf(receive->stream));
    ended.receives.erase(receive);
  }
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "an emulated error"; }

ncclResult_t ncclGetVersion(int* version) {
  const auto lock = lockMachine();
  *version = static_cast<int>(machine().nccl);
  return ncclSuccess;
}

ncclResult_t ncclCommInitAll(ncclComm_t* comm, int ndev, const int* devlist) {
  const auto lock = lockMachine();
  require(std::ssize(std::set(devlist, devlist + ndev)) == ndev, "no GPU is in NCCL twice");
  if (const ncclResult_t result = beginNcclCall(); result != ncclSuccess) return result;
  for (int rank = 0; rank < ndev; ++rank) comm[rank] = new ncclComm{rank, devlist[rank]};
  counts().resources += ndev;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  const auto lock = lockMachine();
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  *uniqueId = {};
  ("fermata-nccl-" + std::to_string(::getpid()) + "-" + std::to_string(now))
      .copy(uniqueId->internal, sizeof uniqueId->internal - 1);
  return beginRankCall();
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  const auto lock = lockMachine();
  require(config->blocking == 0, "no call waits for another rank, since a stop couldn't end it");
  require(group.open, "one thread's calls for several GPUs are in a group");
  *comm = nullptr;
  if (const ncclResult_t result = beginRankCall(); result != ncclSuccess) return result;
  *comm = new ncclComm{rank, currentDevice(),
                       std::make_shared<RankEndpoint>(commId.internal, rank, nranks)};
  ++counts().resources;
  return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const auto lock = lockMachine();
  require(!counts().stalled, "a communicator that has stalled is aborted");
  require(!comm->endpoint, "a communicator between ranks is aborted, since one may be lost");
  delete comm;
  --counts().resources;
  return beginNcclCall();
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const auto lock = lockMachine();
  counts().stalled = false;
  if (comm->endpoint) std::exchange(comm->endpoint, nullptr)->abort();
  return ncclCommDestroy(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  const auto lock = lockMachine();
  *asyncError = beginNcclCall();
  if (!comm->endpoint || *asyncError != ncclSuccess) return ncclSuccess;
  const RankEndpoint::State state = comm->endpoint->poll();
  if (state == RankEndpoint::State::InProgress) *asyncError = ncclInProgress;
  if (state == RankEndpoint::State::Broken) *asyncError = ncclRemoteError;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  require(!group.open, "a group is ended before the next");
  const ncclResult_t result = beginNcclCall();
  group.open = result == ncclSuccess;
  return result;
}

ncclResult_t ncclGroupEnd() {
  const auto lock = lockMachine();
  Group ended = std::exchange(group, {});
  require(ended.open, "only a group that was started is ended");
  if (beginNcclCall() != ncclSuccess || ended.failed) return ncclUnhandledCudaError;
  for (RankEndpoint* endpoint : ended.endpoints) endpoint->endGroup();
  if (!ended.endpoints.empty()) return ncclInProgress;
  enqueueGroup(std::move(ended));
  counts().stalled = counts().groups++ == machine().stallingGroup;
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return addHalf(group.sends, const_cast<void*>(sendbuff), count, datatype, peer, comm, stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return addHalf(group.receives, recvbuff, count, datatype, peer, comm, stream);
}

}  // extern "C"
}  // namespace fermata::emulation

#endif
