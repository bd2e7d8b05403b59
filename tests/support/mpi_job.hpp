// This file runs a program under a real mpirun, in a network namespace of its own.

#pragma once

#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "support/process.hpp"

namespace fermata::test {

/// Call it from `SetUp`.
inline void skipWithoutMpi() {
#ifndef FERMATA_WITH_MPI
  GTEST_SKIP() << "the program is built without MPI";
#endif
  Process probe(sourcePath("scripts/isolate"), {"mpirun", "--allow-run-as-root", "--version"});
  if (probe.finish() != 0 || !probe.output().starts_with("mpirun (Open MPI)")) {
    ASSERT_EQ(std::getenv("FERMATA_REQUIRE_NAMESPACES"), nullptr) << probe.output();
    GTEST_SKIP() << "there is no Open MPI, or no namespace for it: " << probe.output();
  }
}

inline Arguments mpirun(int ranks) {
  return words(
      "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader --mca pml "
      "ob1 --mca oob_tcp_if_include lo -np " +
      std::to_string(ranks));
}

/// Runs each rank inside a shell, which writes the rank's process id and exit status to files. That
/// is needed because mpirun reports only one status, and drops the output of ranks that end after
/// the first.
class MpiJob : public Process {
 public:
  /// `forRankOne` are more arguments for that rank alone.
  MpiJob(int ranks, const Arguments& arguments, const std::string& forRankOne = "",
         const std::function<void()>& prepare = {}, const std::string& program = "fermata")
      : MpiJob(std::make_shared<Scratch>(), ranks, arguments, forRankOne, prepare, program) {}

  void signalRank(int rank, int number) const { ::kill(awaitNumber("id", rank), number); }

  /// Waits until the rank has installed its signal handlers. An earlier signal would kill it.
  void awaitHandlers(int rank) const {
    const std::string status = "/proc/" + std::to_string(awaitNumber("id", rank)) + "/status";
    for (bool caught = false; !caught; std::this_thread::yield()) {
      std::stringstream text;
      text << std::ifstream(status).rdbuf();
      const std::string all = text.str();
      caught =
          all.starts_with("Name:\tfermata") &&
          (std::stoull(all.substr(all.find("SigCgt:") + 7), nullptr, 16) >> (SIGTERM - 1) & 1) != 0;
    }
  }

  /// Waits for the job to end, and returns each rank's exit status.
  std::vector<int> statuses() {
    finish();
    std::vector<int> all(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) all[rank] = awaitNumber("status", rank);
    return all;
  }

 private:
  MpiJob(std::shared_ptr<Scratch> notes, int ranks, const Arguments& arguments,
         const std::string& forRankOne, const std::function<void()>& prepare,
         const std::string& program)
      : Process(sourcePath("scripts/isolate"),
                mpirun(ranks) +
                    Arguments{"bash", "-c", scriptWith(forRankOne), notes->path(),
                              programPath(program)} +
                    arguments,
                prepare),
        notes_(std::move(notes)),
        ranks_(ranks) {}

  /// The shell exits with 0, so that mpirun kills no rank, and the test can see that the ranks end
  /// by themselves.
  static std::string scriptWith(const std::string& forRankOne) {
    return "r=$OMPI_COMM_WORLD_RANK; [ $r = 1 ] && set -- \"$@\" " + forRankOne +
           R"(; "$@" <&0 & echo $! > "$0/id$r"; wait $!; echo $? > "$0/status$r"; )"
           R"sh(until [ "$(cat "$0"/status* | wc -l)" = $OMPI_COMM_WORLD_SIZE ]; do sleep 0.02; done)sh";
  }

  int awaitNumber(const std::string& name, int rank) const {
    const Path file = *notes_ / (name + std::to_string(rank));
    for (int waited = 0; waited < 20'000; ++waited) {
      if (std::filesystem::exists(file) && slurp(file).ends_with('\n'))
        return std::stoi(slurp(file));
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    throw std::runtime_error("there is no " + file.string() + " after:\n" + output());
  }

  std::shared_ptr<Scratch> notes_;
  int ranks_;
};

}  // namespace fermata::test
