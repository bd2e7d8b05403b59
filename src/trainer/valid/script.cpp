#include "trainer/valid/script.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "trainer/os/child.hpp"

namespace fermata::trainer {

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
    awaitPreemption(stop);
    throw Halted(fmt::format("--valid-script-path '{}' {}", script,
                             result.status == 126 ? "can't be executed" : result.ending()));
  }
  char* end = nullptr;
  const double score = std::strtod(result.output.c_str(), &end);
  // A script in another locale prints "31,2", which must not pass for 31.
  const bool hasDecimalComma =
      end[0] == ',' && end[1] >= '0' && end[1] <= '9' &&
      result.output.find('.') > static_cast<std::size_t>(end - result.output.c_str());
  if (end != result.output.c_str() && !hasDecimalComma) return score;
  reporter.warn(fmt::format(
      "--valid-script-path '{}' must print a number first, such as 31.2, but printed '{:.80}'",
      script, result.output));
  return NAN;
}

}  // namespace fermata::trainer
