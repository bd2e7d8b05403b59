// This file lists the readers of files that the fuzzer and its test give generated input to.

#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace fermata::test {

/// Describes one kind of input, and the code that reads it.
struct FuzzTarget {
  /// Returns whether the input was accepted. A refusal must be an `InputError` that names the file.
  /// Whatever this throws is a finding.
  bool (*read)(std::string_view input);
  /// Returns valid inputs, from which the fuzzer starts.
  std::vector<std::string> (*seeds)();
};

const std::map<std::string, FuzzTarget>& fuzzTargets();

}  // namespace fermata::test
