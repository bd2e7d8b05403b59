#include "trainer/formats/finite_check.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

namespace fermata::trainer {
namespace {

constexpr std::uint32_t kExponentBits = 0x7F800000;

bool isFiniteFloat(std::uint32_t bits) { return (bits & kExponentBits) != kExponentBits; }

bool areFiniteFloats(Bytes bytes) {
  // The compiler vectorises a count, but not a search.
  std::uint32_t others = 0;
  for (std::size_t i = 0; i < bytes.size() / sizeof(float); ++i) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &bytes[i * sizeof bits], sizeof bits);
    others += isFiniteFloat(bits) ? 0 : 1;
  }
  return others == 0;
}

/// Puts together the floats that lie across two pieces. An npz file doesn't align its arrays.
class SplitFloats {
 public:
  /// Returns false if the bytes complete an exponent that isn't finite.
  bool add(std::uint64_t offset, Bytes bytes) {
    if (bytes.empty()) return true;
    const std::lock_guard lock(mutex_);
    std::uint32_t& bits = floats_[offset / sizeof(float)];
    std::memcpy(reinterpret_cast<char*>(&bits) + offset % sizeof(float), bytes.data(),
                bytes.size());
    return isFiniteFloat(bits);
  }

 private:
  std::mutex mutex_;
  std::map<std::uint64_t, std::uint32_t> floats_;
};

}  // namespace

FileContent::Inspector finiteCheck(std::function<void()> ifNotFinite) {
  return [split = std::make_shared<SplitFloats>(), fail = std::move(ifNotFinite)](
             std::uint64_t offset, Bytes piece) {
    const std::size_t head = std::min(piece.size(), -offset % sizeof(float));
    const std::size_t tail = (piece.size() - head) % sizeof(float);
    if (!split->add(offset, piece.first(head)) || !areFiniteFloats(piece.subspan(head)) ||
        !split->add(offset + piece.size() - tail, piece.last(tail))) {
      fail();
    }
  };
}

}  // namespace fermata::trainer
