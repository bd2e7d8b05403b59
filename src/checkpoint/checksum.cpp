#include "fermata/checksum.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cinttypes>
#include <cstdio>

#include "checkpoint/copy.hpp"

namespace fermata {

struct Checksum::State {
  XXH3_state_t hash{};
};

Checksum::Checksum() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->hash); }

Checksum::~Checksum() = default;

void Checksum::append(Bytes bytes) {
  if (!bytes.empty()) XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size());
}

std::string Checksum::hex() const {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, XXH3_64bits_digest(&state_->hash));
  return digits.data();
}

std::string checksumOfFile(FileSystem& files, const Path& file, const StopToken& stop) {
  return detail::retryingIoErrors(stop, [&] {
    Checksum checksum;
    detail::copyTo(checksum, *files.open(file), stop);
    return checksum.hex();
  });
}

}  // namespace fermata
