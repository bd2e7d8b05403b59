// Reads the members of a zip file, with libzip.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

struct zip;

namespace fermata::tools {

/// Every call throws `Stopped`, or `NotThatFormat` if the archive is empty, damaged or lacks the
/// member.
class ZipArchive {
 public:
  ZipArchive(const Path& file, StopToken stop);

  std::vector<std::string> members() const;
  void read(const std::string& member, const std::function<void(std::string_view)>& visit);
  std::string readAll(const std::string& member, std::uint64_t most = UINT64_MAX);

 private:
  std::unique_ptr<zip, void (*)(zip*)> zip_;
  StopToken stop_;
};

}  // namespace fermata::tools
