#include "tools/drill/content/zip_archive.hpp"

#include <zip.h>

#include "tools/drill/content/output_content.hpp"

namespace fermata::tools {

ZipArchive::ZipArchive(const Path& file, StopToken stop)
    : zip_(::zip_open(file.c_str(), ZIP_RDONLY, nullptr), ::zip_discard), stop_(std::move(stop)) {
  if (!zip_ || ::zip_get_num_entries(zip_.get(), 0) <= 0) throw NotThatFormat();
}

std::vector<std::string> ZipArchive::members() const {
  std::vector<std::string> names;
  for (zip_int64_t index = 0; index < ::zip_get_num_entries(zip_.get(), 0); ++index) {
    const char* name = ::zip_get_name(zip_.get(), index, 0);
    if (name == nullptr) throw NotThatFormat();
    names.emplace_back(name);
  }
  return names;
}

void ZipArchive::read(const std::string& member,
                      const std::function<void(std::string_view)>& visit) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      ::zip_fopen(zip_.get(), member.c_str(), 0), ::zip_fclose);
  if (!file) throw NotThatFormat();
  std::string buffer(1 << 18, '\0');
  while (const zip_int64_t count = ::zip_fread(file.get(), buffer.data(), buffer.size())) {
    if (count < 0) throw NotThatFormat();
    stop_.throwIfStopped();
    visit(std::string_view(buffer).substr(0, count));
  }
}

std::string ZipArchive::readAll(const std::string& member, std::uint64_t most) {
  std::string bytes;
  read(member, [&](std::string_view piece) {
    if (bytes.append(piece).size() > most) throw NotThatFormat();
  });
  return bytes;
}

}  // namespace fermata::tools
