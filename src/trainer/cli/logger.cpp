#include "trainer/cli/logger.hpp"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <mutex>
#include <system_error>
#include <utility>

namespace fermata::trainer {
namespace {

/// spdlog's own sinks block in `write`, where a stop can't reach them.
class DescriptorSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  DescriptorSink(int descriptor, StopToken stop)
      : descriptor_(descriptor), stop_(std::move(stop)) {}
  ~DescriptorSink() override {
    if (descriptor_ != STDERR_FILENO) ::close(descriptor_);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    // A pipe that is writable takes PIPE_BUF bytes without blocking.
    for (std::string_view rest(line.data(), line.size());
         !rest.empty() && stop_.waitWritable(descriptor_);) {
      const ssize_t count =
          ::write(descriptor_, rest.data(), std::min<size_t>(rest.size(), PIPE_BUF));
      if (count < 0 && errno != EINTR && errno != EAGAIN) return;
      rest.remove_prefix(std::max<ssize_t>(count, 0));
    }
  }
  void flush_() override {}

  int descriptor_;
  StopToken stop_;
};

int openLogFile(const Path& file) {
  const int descriptor =
      ::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666);
  if (descriptor < 0) {
    throw InputError(fmt::format("cannot write --log '{}': {}", file.string(),
                                 std::generic_category().message(errno)));
  }
  return descriptor;
}

spdlog::level::level_enum toSpdlog(LogLevel level) {
  if (level == LogLevel::Info) return spdlog::level::info;
  return level == LogLevel::Warning ? spdlog::level::warn : spdlog::level::err;
}

/// Escapes control characters, so that a file name can't forge a line or drive the terminal.
std::string render(LogLevel level, std::string_view text) {
  std::string line = level == LogLevel::Info      ? ""
                     : level == LogLevel::Warning ? "[warn] "
                                                  : "Error: ";
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    line +=
        code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, character);
  }
  return line;
}

}  // namespace

LogSink makeLogger(const LogConfig& config, const StopToken& stop) {
  const auto console = std::make_shared<DescriptorSink>(STDERR_FILENO, stop);
  if (config.quiet) console->set_level(spdlog::level::err);
  const auto logger = std::make_shared<spdlog::logger>("fermata", console);
  if (!config.file.empty()) {
    logger->sinks().push_back(std::make_shared<DescriptorSink>(openLogFile(config.file), stop));
  }
  logger->set_pattern("[%Y-%m-%d %T] %v");
  logger->set_level(toSpdlog(config.least));
  return [logger](LogLevel level, std::string_view text) {
    logger->log(toSpdlog(level), "{}", render(level, text));
  };
}

}  // namespace fermata::trainer
