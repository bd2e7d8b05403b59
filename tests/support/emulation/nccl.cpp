// This file emulates the NCCL calls that the back end makes. Where real NCCL would hang, it aborts.
#if __has_include(<nccl.h>)

#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>
#include <vector>

#include "support/emulation/device_memory.hpp"
#include "support/emulation/machine.hpp"
#include "support/emulation/runtime.hpp"

struct ncclComm {  // NOLINT(readability-identifier-naming): NVIDIA's header declares it.
  int rank;
  int device;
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
};

thread_local Group group;

ncclResult_t beginNcclCall() {
  return beginCall() == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t addHalf(std::vector<Half>& halves, void* memory, std::size_t count,
                     ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  const auto lock = lockMachine();
  require(group.open, "one thread's calls for several GPUs are in a group");
  require(type == ncclFloat && stream->device == comm->device &&
              holds(Space::Device, memory, count * sizeof(float), comm->device),
          "NCCL is given floats and a stream on the communicator's own GPU");
  const ncclResult_t result = beginNcclCall();
  group.failed = group.failed || result != ncclSuccess;
  halves.push_back({memory, count * sizeof(float), comm->rank, peer, stream->id});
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

ncclResult_t ncclCommInitAll(ncclComm_t* comm, int ndev, const int* devlist) {
  const auto lock = lockMachine();
  require(std::ssize(std::set(devlist, devlist + ndev)) == ndev, "no GPU is in NCCL twice");
  if (const ncclResult_t result = beginNcclCall(); result != ncclSuccess) return result;
  for (int rank = 0; rank < ndev; ++rank) comm[rank] = new ncclComm{rank, devlist[rank]};
  counts().resources += ndev;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const auto lock = lockMachine();
  require(!counts().stalled, "a communicator that has stalled is aborted");
  delete comm;
  --counts().resources;
  return beginNcclCall();
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const auto lock = lockMachine();
  counts().stalled = false;
  return ncclCommDestroy(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* asyncError) {
  *asyncError = beginNcclCall();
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
