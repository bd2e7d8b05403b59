#include "fermata/checksum.hpp"

#include <array>
#include <bit>
#include <cinttypes>
#include <cstdio>

#include "checkpoint/chunks.hpp"
#include "checkpoint/copy.hpp"
#include "checkpoint/xxh3_pieces.hpp"

namespace fermata {
namespace {

constexpr const char* kChunksPrefix = "2M:";

std::string inHex(std::uint64_t hash) {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, hash);
  return digits.data();
}

}  // namespace

struct Checksum::State {
  XXH3_state_t hash{};
};

Checksum::Checksum() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->hash); }

Checksum::~Checksum() = default;

void Checksum::append(Bytes bytes) {
  if (!bytes.empty()) XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size());
}

std::string Checksum::hex() const { return inHex(XXH3_64bits_digest(&state_->hash)); }

std::string checksumOfFile(FileSystem& files, const Path& file, const StopToken& stop) {
  return detail::retryingIoErrors(stop, [&] {
    Checksum checksum;
    detail::copyTo(checksum, *files.open(file), stop);
    return checksum.hex();
  });
}

namespace detail {

std::uint64_t hashOfChunk(Bytes chunk, const Fill& fill) {
  const FillPiece call = [](const void* context, size_t offset, size_t size) {
    (*static_cast<const Fill*>(context))(offset, size);
  };
  auto* hash = xxh3InPieces;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) hash = xxh3InPiecesWithAvx2;
#endif
  return hash(chunk.data(), chunk.size(), fill ? call : nullptr, &fill);
}

std::string checksumOfChunks(std::span<const std::uint64_t> hashes) {
  static_assert(std::endian::native == std::endian::little);
  if (hashes.size() == 1) return inHex(hashes.front());
  return kChunksPrefix + inHex(hashOfChunk(std::as_bytes(hashes)));
}

ChecksumKind kindOf(const std::string& checksum) {
  return checksum.starts_with(kChunksPrefix) ? ChecksumKind::Chunks : ChecksumKind::Plain;
}

}  // namespace detail
}  // namespace fermata
