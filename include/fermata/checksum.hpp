#pragma once

#include <memory>
#include <string>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata {

/// The checksum that checkpoints use, XXH3-64, over all that is appended. For one thread at a time.
class Checksum final : public ByteSink {
 public:
  Checksum();
  ~Checksum() override;

  void append(Bytes bytes) override;
  /// Sixteen hexadecimal digits, as `xxhsum -H3` prints them.
  std::string hex() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Any thread may call it. An I/O error may pass, so it tries three times. Throws `Stopped`, or
/// what the file system throws.
std::string checksumOfFile(FileSystem& files, const Path& file, const StopToken& stop);

}  // namespace fermata
