// Under mpirun, prints what agreeing on a stop costs: the seconds of one vote, and the share of a
// core that watching for the other ranks' stops takes.
#include <cstdio>
#include <ctime>
#include <thread>

#include "trainer/parallel/mpi_session.hpp"

int main() try {
  using namespace std::chrono;
  fermata::StopSource stop;
  fermata::RankGroup ranks(fermata::trainer::openMpi(), stop);

  constexpr int kVotes = 20'000;
  ranks.agree({});
  const auto start = steady_clock::now();
  for (int vote = 0; vote < kVotes; ++vote) ranks.agree({});
  const duration<double> voting = steady_clock::now() - start;

  constexpr int kSeconds = 5;
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(seconds(kSeconds));
  const double watching = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;

  if (ranks.leads()) std::printf("%g %g\n", voting.count() / kVotes, watching / kSeconds);
  return ranks.close(0).value_or(1);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
