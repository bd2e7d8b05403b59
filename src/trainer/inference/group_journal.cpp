#include "trainer/inference/group_journal.hpp"

#include <fmt/format.h>

#include <sstream>

#include "base/digest.hpp"
#include "trainer/formats/yaml_text.hpp"

namespace fermata::trainer {

// An entry is one line: a checksum, the group's number, and each result in base64 after a "+".
std::string GroupJournal::entryOf(std::size_t group, const Results& results) const {
  std::string text = std::to_string(group);
  for (const std::string& result : results) text += " +" + toBase64(result);
  return fmt::format("{} {}\n", digestOf(key_ + text), text);
}

std::map<std::size_t, GroupJournal::Results> GroupJournal::open(std::string key) {
  FileSystem& files = FileSystem::posix();
  key_ = std::move(key);
  std::map<std::size_t, Results> groups;
  std::string sound;
  // Only a process's first window can have been begun before.
  std::istringstream lines(!file_ && files.exists(path_) ? readFile(files, path_) : "");
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string word;
    std::size_t group = 0;
    Results results;
    for (words >> word >> group; words >> word;) results.push_back(fromBase64(word.substr(1)));
    if (entryOf(group, results) != line + "\n") break;
    sound += line + "\n";
    groups[group] = std::move(results);
  }

  const Path temporary = path_.string() + kTemporaryEnding;
  files.remove(temporary);
  file_ = files.create(temporary);
  file_->append(bytesOf(sound));
  files.rename(temporary, path_);
  return groups;
}

void GroupJournal::add(std::size_t group, const Results& results) {
  file_->append(bytesOf(entryOf(group, results)));
}

void GroupJournal::sync() {
  if (file_) file_->sync();
}

}  // namespace fermata::trainer
