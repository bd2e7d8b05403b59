// This file runs a program as a child process, so that a test can signal it and read its output.

#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

#include "support/toy_task.hpp"

namespace fermata::test {

/// Of a program in the build folder.
Path programPath(const Path& program);

/// The real program, with both its outputs on one pipe. A wait that takes over two minutes throws,
/// and the destructor kills what still runs.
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

  /// Reads on to the next occurrence of `text`. False if the output ends first.
  bool await(std::string_view text);
  /// Waits until the process has used this much more processor time.
  void awaitWork(double seconds) const;
  /// Waits until the program can't write to its output without blocking.
  void awaitFullOutput() const;
  void closeOutput();

  void signal(int number) const;
  /// The id of the only child that it has.
  pid_t child() const;
  bool running() const;
  /// The exit status, or minus the signal that killed it. `finish` reads the output meanwhile.
  int finish();
  int waitWithoutReading();

  const std::string& output() const { return output_; }

 private:
  bool readMore();

  pid_t pid_ = -1;
  int pipe_ = -1;
  std::string output_;
  std::size_t searched_ = 0;
};

}  // namespace fermata::test
