#include "cli/logger.hpp"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <optional>
#include <system_error>
#include <utility>

#include "base/descriptor.hpp"
#include "cli/progress_line.hpp"

namespace fermata {
namespace {

/// spdlog's own sinks block in `write`, where a stop can't interrupt them.
class DescriptorSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  DescriptorSink(int descriptor, std::string name, StopToken stop, int error = 0)
      : descriptor_(descriptor),
        file_(descriptor > STDERR_FILENO ? descriptor : -1),
        name_(std::move(name)),
        stop_(std::move(stop)),
        error_(error) {}

  /// Returns a message about the first write that has failed. It does so only once.
  std::optional<std::string> takeFailure() {
    const std::lock_guard lock(mutex_);
    if (error_ == 0 || std::exchange(reported_, true)) return std::nullopt;
    return fmt::format("cannot write {}: {}. Lines are missing there", name_,
                       std::generic_category().message(error_));
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (descriptor_ < 0) return;
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    const int error = writeUnlessStopped(descriptor_, {line.data(), line.size()}, stop_);
    if (error_ == 0 && error != ECANCELED) error_ = error;
  }
  void flush_() override {}

  int descriptor_;
  Descriptor file_;  // Owns `descriptor_`, unless that is standard error.
  std::string name_;
  StopToken stop_;
  int error_;
  bool reported_ = false;
};

/// With `mayFail`, a file that can't be opened results in a sink that has already failed.
std::shared_ptr<DescriptorSink> openLogFile(const Path& file, const char* option, bool mayFail,
                                            const StopToken& stop) {
  const std::string name = fmt::format("{} '{}'", option, file.string());
  const int descriptor =
      ::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666);
  const int error = descriptor < 0 ? errno : 0;
  if (error != 0 && !mayFail)
    throw InputError(
        fmt::format("cannot write {}: {}", name, std::generic_category().message(error)));
  return std::make_shared<DescriptorSink>(descriptor, name, stop, error);
}

spdlog::level::level_enum toSpdlog(LogLevel level) {
  if (level == LogLevel::Info) return spdlog::level::info;
  return level == LogLevel::Warning ? spdlog::level::warn : spdlog::level::err;
}

std::string render(LogLevel level, std::string_view text) {
  return (level == LogLevel::Info      ? ""
          : level == LogLevel::Warning ? "[warn] "
                                       : "Error: ") +
         printable(text);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string line;
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    line +=
        code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, character);
  }
  return line;
}

Reporter makeReporter(const LogConfig& config, const StopToken& stop) {
  std::vector sinks{std::make_shared<DescriptorSink>(STDERR_FILENO, "standard error", stop)};
  const auto general = std::make_shared<spdlog::logger>("general", sinks.front());
  const auto scores = std::make_shared<spdlog::logger>("scores");
  if (config.quiet) general->sinks().front()->set_level(spdlog::level::err);
  const auto addFile = [&](spdlog::logger& logger, const Path& file, const char* option) {
    if (!file.empty())
      logger.sinks().push_back(sinks.emplace_back(openLogFile(file, option, config.mayFail, stop)));
    logger.set_pattern("[%Y-%m-%d %T] %v");
  };
  addFile(*general, config.file, "--log");
  addFile(*scores, config.validationFile == config.file ? Path() : config.validationFile,
          "--valid-log");
  general->set_level(toSpdlog(config.least));

  const auto line = std::make_shared<ProgressLine>(stop);
  Reporter reporter{[=](LogLevel level, std::string_view text) {
    line->hideDuring([&] { general->log(toSpdlog(level), "{}", render(level, text)); });
    if (text.starts_with(kScorePrefix)) scores->info("{}", render(level, text));
    for (const auto& sink : sinks) {
      // The warning is logged at the level of an error, so that --quiet doesn't hide it.
      if (const std::optional<std::string> failure = sink->takeFailure())
        line->hideDuring([&] { general->error("{}", render(LogLevel::Warning, *failure)); });
    }
  }};
  if (!config.quiet && ::isatty(STDERR_FILENO) != 0) {
    reporter.progress = [line](std::string_view task, double share) { line->show(task, share); };
  }
  return reporter;
}

Reporter makeFollowerReporter(int rank, const StopToken& stop) {
  return {[rank, log = makeReporter({.least = LogLevel::Warning}, stop).log](
              LogLevel level, std::string_view text) {
    log(level, fmt::format("rank {}: {}", rank, text));
  }};
}

}  // namespace fermata
