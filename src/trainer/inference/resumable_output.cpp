#include "trainer/inference/resumable_output.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/paths.hpp"
#include "base/save_error.hpp"
#include "checkpoint/open_file.hpp"
#include "checkpoint/versioned_yaml.hpp"
#include "cli/printer.hpp"
#include "fermata/checksum.hpp"
#include "trainer/data/corpus_index.hpp"

namespace fermata::trainer {
namespace {

constexpr int kOutputProgressVersion = 1;
constexpr const char* kOutputRecord = "progress.yml";
constexpr const char* kPartialOutput = "output";
constexpr const char* kJournalFile = "window";
constexpr const char* kOutputLock = "lock";

}  // namespace

bool ResumableOutput::suits(const TextFiles& input, const Path& output) {
  // Such a name stands for a descriptor, whose file a shell may have opened.
  const bool isSpecial = isStandardOutput(output) || matches("/@(dev/@(std*|fd/*)|proc/*)", output);
  std::error_code ignored;
  const bool isReplaceable =
      !std::filesystem::exists(output, ignored) ||
      (std::filesystem::is_regular_file(output, ignored) && ::access(output.c_str(), W_OK) == 0);
  return !input.isStream() && std::ranges::none_of(input.paths, isStandardInput) && !isSpecial &&
         !output.empty() && isReplaceable &&
         ::access(directoryOf(resolved(output)).c_str(), W_OK) == 0;
}

ResumableOutput::ResumableOutput(const Path& output)
    : name_(output),
      output_(resolved(output)),
      folder_(output_.parent_path() / fmt::format(".{:.240}.fermata", output_.filename().string())),
      journal_(folder_ / kJournalFile) {
  saving([&] {
    files_.makeDirectory(folder_);
    try {
      lock_ = files_.tryLock(folder_ / kOutputLock);
    } catch (const std::system_error& error) {
      if (error.code() == std::errc::no_lock_available) return;
      throw;
    }
    if (!lock_)
      throw std::runtime_error(fmt::format("another process is writing {}", inQuotes(name_)));
  });
}

ResumableOutput::~ResumableOutput() {
  std::error_code ignored;
  if (std::filesystem::exists(folder_ / kOutputRecord, ignored)) return;
  for (const char* name : {kPartialOutput, kJournalFile, kOutputLock, ""})
    std::filesystem::remove(folder_ / name, ignored);
}

bool ResumableOutput::holdsUnfinishedWork() const {
  return files_.exists(folder_ / kOutputRecord) && files_.exists(folder_ / kPartialOutput);
}

std::optional<OutputProgress> ResumableOutput::find(const std::string& subject,
                                                    const StopToken& stop) const {
  const auto root = readSealed(files_, folder_ / kOutputRecord, kOutputProgressVersion);
  if (!root || (*root)["subject"].Scalar() != subject) return std::nullopt;
  const YAML::Node& saved = *root;
  const OutputProgress progress{subject,
                                saved["seed"].as<std::uint64_t>(),
                                readPosition(saved),
                                saved["lines"].as<std::uint64_t>(),
                                {saved["cost"].as<double>(), saved["labels"].as<std::uint64_t>()},
                                saved["bytes"].as<std::uint64_t>(),
                                saved["output-xxh3"].Scalar()};
  const Path partial = folder_ / kPartialOutput;
  if (progress.outputChecksum.empty()) {
    const bool isThere = files_.exists(partial) && files_.open(partial)->size() >= progress.bytes;
    return isThere ? std::optional(progress) : std::nullopt;
  }
  // A kill may have come just before the rename.
  const Path whole = files_.exists(partial) ? partial : output_;
  const bool isSame =
      files_.exists(whole) && checksumOfFile(files_, whole, stop) == progress.outputChecksum;
  return isSame ? std::optional(progress) : std::nullopt;
}

void ResumableOutput::begin(const OutputProgress& progress, bool wasFound) {
  progress_ = progress;
  if (!progress.outputChecksum.empty()) return;
  saving([&] {
    // The record of other work must not outlive that work's output.
    if (!wasFound) files_.remove(folder_ / kOutputRecord);
    const Path partial = folder_ / kPartialOutput;
    partial_.reset(
        ::open(partial.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (partial_.get() < 0 || ::ftruncate(partial_.get(), static_cast<off_t>(progress.bytes)) != 0)
      detail::fail("write", partial);
    std::error_code absent;
    if (const auto status = std::filesystem::status(output_, absent); !absent)
      std::filesystem::permissions(partial, status.permissions(), absent);
  });
}

std::map<std::size_t, GroupJournal::Results> ResumableOutput::openWindow(const ReadPosition& end) {
  std::map<std::size_t, GroupJournal::Results> groups;
  saving([&] {
    groups =
        journal_.open(fmt::format("{} {} {}", progress_.subject, progress_.seed, end.checksum));
  });
  return groups;
}

void ResumableOutput::addGroup(std::size_t group, const GroupJournal::Results& results) {
  saving([&] { journal_.add(group, results); });
  if (backoff_.isDue()) flush();
}

/// Returns the number of bytes that the text has taken.
std::uint64_t ResumableOutput::write(std::string_view text) {
  const std::string bytes = compressedFor(name_, text);
  saving([&] {
    if (const int error = writeUnlessStopped(partial_.get(), bytes, {}); error != 0)
      detail::fail("write", name_, error);
  });
  return bytes.size();
}

void ResumableOutput::append(std::string_view text, const OutputProgress& progress) {
  const std::uint64_t size = progress_.bytes + (text.empty() ? 0 : write(text));
  progress_ = progress;
  progress_.bytes = size;
}

void ResumableOutput::flush() {
  if (partial_.get() < 0) return;
  saving([&] {
    if (::fsync(partial_.get()) != 0) detail::fail("write", name_);
    journal_.sync();
    writeProgress();
  });
  backoff_.noteFlush();
}

void ResumableOutput::writeProgress() {
  YAML::Node root;
  root["subject"] = progress_.subject;
  root["seed"] = progress_.seed;
  root["lines"] = progress_.lines;
  root["cost"] = progress_.totals.cost;
  root["labels"] = progress_.totals.labels;
  root["bytes"] = progress_.bytes;
  root["output-xxh3"] = progress_.outputChecksum;
  writePosition(root, progress_.input);
  writeSealed(files_, folder_ / kOutputRecord, kOutputProgressVersion, root);
  files_.syncDirectory(folder_);
}

void ResumableOutput::finish(std::string_view closing, const ReadPosition& end,
                             const StopToken& stop) {
  const Path partial = folder_ / kPartialOutput;
  saving([&] {
    if (progress_.outputChecksum.empty()) {
      // Even an empty text takes some bytes once it is compressed.
      if (!closing.empty() || progress_.bytes == 0) write(closing);
      progress_.outputChecksum = checksumOfFile(files_, partial, stop);
      progress_.input = end;
      flush();
    }
    if (!files_.exists(partial)) return;
    files_.rename(partial, output_);
    files_.syncDirectory(output_.parent_path());
    files_.remove(folder_ / kJournalFile);
  });
}

}  // namespace fermata::trainer
