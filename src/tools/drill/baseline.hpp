// Compares the outputs of a disturbed run with those that undisturbed runs agree on.

#pragma once

#include <functional>
#include <optional>

#include "tools/drill/outputs.hpp"

namespace fermata::tools {

struct FileVerdict {
  /// A later one replaces an earlier one when rounds are summed up.
  enum class Kind { Extra, Identical, OtherStep, Differs };

  Kind kind;
  std::string text;  ///< Follows the file's name, as "is identical".
};
using Comparison = std::map<std::string, FileVerdict>;

/// What is known of the way in which a run has written its outputs.
struct RunHistory {
  std::set<std::string> checkpoints;  ///< Patterns, for `liesIn`.
  std::function<bool(const std::string& path)> wasWrittenByStop = [](const std::string&) {
    return false;
  };
};

class Baseline {
 public:
  /// `work` is how long the job trains, and `periodic` has the patterns that it saves repeatedly.
  Baseline(Outputs undisturbed, Seconds work, std::set<std::string> periodic);

  /// Leaves out whatever another undisturbed run differs in.
  void addRepeat(const Outputs& other);
  /// Says for each output why it is not compared, or not all of it.
  const std::map<std::string, std::string>& leftOut() const { return reasons_; }
  bool isLeftOut(const std::string& name) const { return unrepeatable_.contains(name); }
  /// Returns the reason if what remains can't show whether the job resumes exactly.
  std::optional<std::string> whyNotRepeatable() const;

  Comparison compare(const Outputs& found, const RunHistory& history) const;

 private:
  std::vector<std::string> differingTensors(const std::string& name, const Output& other) const;
  bool isSame(const std::string& name, const Outputs& found) const;
  bool isState(const std::string& name) const;
  bool isFollowedByWork(const Output& output) const;
  bool isFromOtherStep(const std::string& name, const Outputs& found,
                       const RunHistory& history) const;

  Outputs expected_;
  Seconds work_;
  std::set<std::string> periodic_;
  std::set<std::string> unrepeatable_;
  std::map<std::string, std::set<std::string>> unrepeatableScalars_;
  std::map<std::string, std::string> reasons_;
  std::map<std::string, std::string> suspects_;  // Results that differ, with the first such tensor.
};

bool anyDiffers(const Comparison& comparison);

}  // namespace fermata::tools
