// Compiles the listing on several processes in docs/guides/embedding.md, which must match it.
// tests/schedule/peers_test.cpp runs similar code on threads.
#include <mpi.h>

#include "fermata/scheduler.hpp"

struct MpiPeers final : fermata::Peers {
  fermata::Ballot agree(const fermata::Ballot& mine) override {
    fermata::Ballot all = mine;
    MPI_Allreduce(MPI_IN_PLACE, all.marks.data(), static_cast<int>(all.marks.size()), MPI_INT32_T,
                  MPI_MAX, MPI_COMM_WORLD);
    return all;
  }
};
