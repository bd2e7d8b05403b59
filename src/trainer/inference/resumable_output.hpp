// Writes the output of `decode` or `score` so that another process can go on after a stop or a
// kill.

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/descriptor.hpp"
#include "base/flush_backoff.hpp"
#include "trainer/data/text_blocks.hpp"
#include "trainer/inference/group_journal.hpp"

namespace fermata::trainer {

/// The sums of `score --summary`.
struct CostTotals {
  double cost = 0;
  std::uint64_t labels = 0;
};

/// How far the work has come, at the end of a window.
struct OutputProgress {
  std::string subject;  ///< A checksum of the models, the vocabularies and the options.
  std::uint64_t seed = 0;
  ReadPosition input;
  std::uint64_t lines = 0;
  CostTotals totals;
  std::uint64_t bytes = 0;
  std::string outputChecksum;  ///< It is empty until the output is complete.
};

/// The output grows in a hidden folder beside its file, and replaces that file only once it is
/// whole. A record of the work stays there, so that the same command finds it finished. Its methods
/// throw `SaveError`.
class ResumableOutput {
 public:
  /// Whether the input can be read again, and the output can be replaced by a rename.
  static bool suits(const TextFiles& input, const Path& output);

  /// Takes the folder's lock. Throws `std::runtime_error` if another process has it.
  explicit ResumableOutput(const Path& output);
  ResumableOutput(const ResumableOutput&) = delete;
  ResumableOutput& operator=(const ResumableOutput&) = delete;
  /// Removes the folder if it holds no work.
  ~ResumableOutput();

  /// Returns the saved progress on `subject`, if the files still match it. Throws `Stopped`.
  std::optional<OutputProgress> find(const std::string& subject, const StopToken& stop) const;
  bool holdsUnfinishedWork() const;
  /// Goes on from `progress`, and drops any output after it. Unless `find` has given that progress,
  /// it drops the record too.
  void begin(const OutputProgress& progress, bool wasFound);

  /// Returns the finished groups of the window that ends at `end`.
  std::map<std::size_t, GroupJournal::Results> openWindow(const ReadPosition& end);
  void addGroup(std::size_t group, const GroupJournal::Results& results);
  /// Appends a window's text. It fills in the `bytes` of `progress` itself.
  void append(std::string_view text, const OutputProgress& progress);
  /// Makes all work so far durable.
  void flush();
  /// Appends `closing`, and puts the output in its place. `end` is the end of the input. It does
  /// only what an earlier process has left undone. Also throws `Stopped`.
  void finish(std::string_view closing, const ReadPosition& end, const StopToken& stop);

 private:
  std::uint64_t write(std::string_view text);
  void writeProgress();

  FileSystem& files_ = FileSystem::posix();
  Path name_;    // The output as it was given, whose ending decides the compression.
  Path output_;  // The file that the name leads to.
  Path folder_;
  std::unique_ptr<FileLock> lock_;
  Descriptor partial_;
  GroupJournal journal_;
  OutputProgress progress_;
  FlushBackoff backoff_;
};

}  // namespace fermata::trainer
