// Computes the checksum that checkpoints use, which is XXH3-64.

#pragma once

#include <memory>
#include <string>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata {

/// The checksum of all bytes that have been appended. One thread at a time may use it.
class Checksum final : public ByteSink {
 public:
  Checksum();
  ~Checksum() override;

  void append(Bytes bytes) override;
  /// Returns sixteen hexadecimal digits, as `xxhsum -H3` prints them.
  std::string hex() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Returns the checksum of a file. An I/O error may be temporary, so it tries three times. Any
/// thread may call it. Throws `Stopped`, or what the file system throws.
std::string checksumOfFile(FileSystem& files, const Path& file, const StopToken& stop);

}  // namespace fermata
