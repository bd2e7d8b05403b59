// Holds the options of `fermata drill` as typed values.

#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fermata/file_system.hpp"

namespace fermata::tools {

inline constexpr std::string_view kFolderMark = "{dir}";

struct DrillConfig {
  std::vector<std::string> command;  ///< `kFolderMark` stands for its output folder.
  std::vector<Path> compare;         ///< Paths within the output folder. None means all.
  std::vector<std::string> ignore;   ///< Shell patterns for paths within the output folder.
  Path parent;                       ///< Where the drill makes a folder of its own.
  bool keep = false;
  int signals = 0;
  double killShare = 0;
  std::uint64_t seed = 0;
  std::optional<bool> wholeTree;  ///< If it is empty, the drill tries both.
  std::chrono::milliseconds grace{0};
  int stopStatus = 0;
  bool mayDieOfTerm = false;
};

}  // namespace fermata::tools
