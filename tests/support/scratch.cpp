#include "support/scratch.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <stdexcept>

#include "fermata/checksum.hpp"

// yaml-cpp isn't built with ThreadSanitizer, which therefore can't see the guards of its statics.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __tsan_default_suppressions() { return "called_from_lib:libyaml-cpp.so\n"; }

namespace fermata::test {

namespace fs = std::filesystem;

Scratch::Scratch() {
  std::string pattern = fs::temp_directory_path() / "fermata-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string Scratch::write(const Path& name, std::string_view content) const {
  overwrite(path_ / name, content);
  return path_ / name;
}

std::string slurp(const Path& file) { return readFile(FileSystem::posix(), file); }

void overwrite(const Path& file, std::string_view content) {
  std::ofstream out(file, std::ios::binary);
  if (!(out << content).flush()) throw std::runtime_error("cannot write " + file.string());
}

void flipBit(const Path& file, std::size_t byte) {
  std::string content = slurp(file);
  content.at(byte) ^= 1;
  overwrite(file, content);
}

std::vector<std::string> namesIn(const Path& directory) {
  std::vector<std::string> names = FileSystem::posix().list(directory);
  std::sort(names.begin(), names.end());
  return names;
}

std::map<std::string, std::string> snapshot(const Path& directory) {
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    std::string& state = files[entry.path().lexically_relative(directory)];
    if (!entry.is_regular_file()) continue;
    state = checksumOfFile(FileSystem::posix(), entry.path(), {}) + " " +
            std::to_string(entry.last_write_time().time_since_epoch().count());
  }
  return files;
}

std::map<std::string, std::string> savedState(const Path& directory) {
  std::map<std::string, std::string> files = snapshot(directory);
  std::erase_if(files, [](const auto& file) { return file.first.ends_with("last-run.yml"); });
  return files;
}

Path sourcePath(const Path& relative) { return FERMATA_SOURCE_DIR / relative; }

LogSink logInto(std::string& text) {
  return [&text](LogLevel /*level*/, std::string_view line) {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    text.append(line).push_back('\n');
  };
}

}  // namespace fermata::test
