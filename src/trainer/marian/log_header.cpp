#include "trainer/marian/log_header.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <sstream>

namespace fermata::trainer {

void logMarianHeader(const Words& arguments, const std::string& optionsYaml,
                     const Reporter& reporter) {
  // Parsers take the words after "Marian" as a version, a commit and a date. The version and the
  // date are those of the release that Fermata is tested against.
  reporter.info("[marian] Marian v1.12.42 fermata-" FERMATA_VERSION
                " 2025-05-24 (this is Fermata, standing in for that release)");
  reporter.info(fmt::format("[marian] Running as process {} with command line:", ::getpid()));
  reporter.info(fmt::format("[marian] marian {}", fmt::join(arguments, " ")));
  std::istringstream lines(optionsYaml);
  for (std::string line; std::getline(lines, line);) reporter.info("[config] " + line);
}

}  // namespace fermata::trainer
