// This file loads the functions of NCCL that both its users need. Include it only if there is an
// nccl.h.

#pragma once

#include <nccl.h>

#include "kernels/cuda/library.hpp"

namespace fermata::kernels::cuda {

/// Making one throws `Unavailable` if NCCL is missing.
struct NcclLibrary {
  Library library{"NCCL", "libnccl.so.2"};
  decltype(ncclCommAbort)* abort = library["ncclCommAbort"];
  decltype(ncclCommGetAsyncError)* asyncError = library["ncclCommGetAsyncError"];
  decltype(ncclGetErrorString)* explain = library["ncclGetErrorString"];
  decltype(ncclGroupStart)* groupStart = library["ncclGroupStart"];
  decltype(ncclGroupEnd)* groupEnd = library["ncclGroupEnd"];
  decltype(ncclSend)* send = library["ncclSend"];
  decltype(ncclRecv)* receive = library["ncclRecv"];
};

}  // namespace fermata::kernels::cuda
