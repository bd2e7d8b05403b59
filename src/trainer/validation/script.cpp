#include "trainer/validation/script.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "workers/subprocess.hpp"

namespace fermata::trainer {
namespace {

/// Returns false if `number` is only the start of a date, a time or a fraction, or of "31,2" from a
/// script in another locale.
bool standsAlone(std::string_view number, std::string_view rest) {
  if (rest.size() < 2 || rest[1] < '0' || rest[1] > '9') return true;
  const bool hasPoint = number.find('.') != std::string_view::npos;
  return std::string_view(hasPoint ? "." : "-/:,").find(rest[0]) == std::string_view::npos;
}

}  // namespace

double scoreByScript(std::vector<std::string> command, bool isFile, const StopToken& stop,
                     const Reporter& reporter) {
  const std::string script = command.front();
  if (std::error_code ignored; isFile || std::filesystem::is_regular_file(script, ignored)) {
    command.front() = std::filesystem::absolute(script);
  } else {
    command.front() = "sh";  // The shell's $0.
    command.insert(command.begin(), {"/bin/sh", "-c", script + " \"$@\""});
  }

  WorkerResult result;
  try {
    result = runProgram(command, stop);
  } catch (const std::system_error& error) {
    throw Halted(fmt::format("--valid-script-path '{}': {}", script, error.what()));
  }
  if (!result.succeeded()) {
    if (!stop.sleepFor(kPreemptionLag)) throw Stopped();
    throw Halted(fmt::format("--valid-script-path '{}' {}", script,
                             result.status == 126 ? "can't be executed" : result.ending()));
  }
  char* end = nullptr;
  const double score = std::strtod(result.output.c_str(), &end);
  const std::string_view output = result.output;
  const std::size_t length = end - result.output.c_str();
  if (length > 0 && standsAlone(output.substr(0, length), output.substr(length))) return score;
  reporter.warn(fmt::format(
      "--valid-script-path '{}' must print a number first, such as 31.2, but printed '{:.80}'",
      script, result.output));
  return NAN;
}

}  // namespace fermata::trainer
