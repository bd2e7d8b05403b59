// Parses a Python pickle of protocol 2 to 5 into plain data. A call is only written down, so
// nothing in the pickle is ever imported or run.

#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fermata/stop.hpp"

namespace fermata::tools {

/// Values refer to each other by their place in `Pickle::values`. They may form cycles.
struct PickleValue {
  enum class Kind { Constant, Integer, Float, Text, Bytes, Global, Sequence, Set, Call, Reference };

  Kind kind;
  /// An integer is in decimal, and a global is "module.name". A float has its eight bytes.
  std::string text;
  /// The elements. A call has its function, its arguments, and then any state and elements that it
  /// was given. A reference to something outside the pickle has its id.
  std::vector<std::size_t> items;
  /// The keys and values of a dictionary, which is a `Sequence` or a `Call`.
  std::vector<std::pair<std::size_t, std::size_t>> entries;
};

struct Pickle {
  std::vector<PickleValue> values;
  std::size_t root = 0;
};

/// Throws `Stopped`, or `NotThatFormat` unless `bytes` is exactly one pickle.
Pickle parsePickle(std::string_view bytes, const StopToken& stop);

}  // namespace fermata::tools
