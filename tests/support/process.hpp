// This file runs a program as a child process, so that a test can signal it and read its output.

#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

#include "support/toy_task.hpp"

namespace fermata::test {

/// Returns the full path of a program in the build folder.
Path programPath(const Path& program);

/// Runs the real program, with both its outputs on one pipe. A wait that takes over two minutes
/// throws, and the destructor kills the program if it still runs.
class Process {
 public:
  /// The child starts with default signal dispositions, and runs `prepare` just before `exec`.
  explicit Process(const Arguments& arguments, const std::function<void()>& prepare = {})
      : Process("fermata", arguments, prepare) {}
  /// `program` is in the build folder, unless its path is absolute.
  Process(const Path& program, const Arguments& arguments,
          const std::function<void()>& prepare = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Reads up to the next occurrence of `text`. Returns false if the output ends first.
  bool await(std::string_view text);
  /// Waits until the process has used this much more processor time.
  void awaitWork(double seconds) const;
  /// Waits until the program can't write to its output without blocking.
  void awaitFullOutput() const;
  void closeOutput();

  void signal(int number) const;
  /// Returns the id of the program's only child process.
  pid_t child() const;
  bool running() const;
  /// These wait for the end, and return the exit status, or minus the signal that killed the
  /// program. `finish` reads the output while it waits.
  int finish();
  int waitWithoutReading();
  /// Finishes, expects this exit status, and returns all of the output.
  std::string outputAtExit(int status);

  const std::string& output() const { return output_; }

 private:
  bool readMore();

  pid_t pid_ = -1;
  int pipe_ = -1;
  std::string output_;
  std::size_t searched_ = 0;
};

}  // namespace fermata::test
