#include "trainer/formats/wrapped_zip.hpp"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

namespace fermata::trainer {
namespace {

/// The start of a file, followed by bytes in memory.
class SplicedFile final : public ReadableFile {
 public:
  SplicedFile(std::unique_ptr<ReadableFile> file, std::uint64_t kept, std::string tail)
      : file_(std::move(file)), kept_(kept), tail_(std::move(tail)) {}

  std::uint64_t size() override { return kept_ + tail_.size(); }

  std::size_t readAt(std::uint64_t offset, std::span<std::byte> buffer) override {
    const std::size_t own = offset < kept_ ? std::min(buffer.size(), kept_ - offset) : 0;
    const std::size_t count = file_->readAt(offset, buffer.first(own));
    if (count < own || own == buffer.size() || offset >= size()) return count;
    return own + tail_.copy(reinterpret_cast<char*>(&buffer[own]), buffer.size() - own,
                            offset + own - kept_);
  }

 private:
  std::unique_ptr<ReadableFile> file_;
  std::uint64_t kept_;
  std::string tail_;
};

std::string bytesAt(ReadableFile& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  file.readAt(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

template <class Number>
Number fieldAt(const std::string& bytes, std::size_t offset) {
  Number number = 0;
  std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

template <class... Numbers>
std::string littleEndian(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

}  // namespace

// The records are those of PKWARE's APPNOTE, section 4.3.
std::unique_ptr<ReadableFile> withWholeOffsets(std::unique_ptr<ReadableFile> zip,
                                               const StopToken& stop) {
  using U16 = std::uint16_t;
  using U32 = std::uint32_t;
  using U64 = std::uint64_t;
  constexpr std::size_t kLocalHeaderSize = 30;
  constexpr std::size_t kLocatorAndEndSize = 42;
  const U64 size = zip->size();
  if (size <= UINT32_MAX || bytesAt(*zip, size - kLocatorAndEndSize, 4) == "PK\6\7") return zip;

  std::string directory;
  U64 members = 0;
  U64 offset = 0;
  for (std::string header; (header = bytesAt(*zip, offset, kLocalHeaderSize)).starts_with("PK\3\4");
       ++members) {
    stop.throwIfStopped();
    const auto nameSize = fieldAt<U16>(header, 26);
    // An entry repeats most of the member's header. Its extra field has the whole offset.
    directory += "PK\1\2" + littleEndian(U16{45}) + header.substr(4, 24) +
                 littleEndian(U16{12}, U16{0}, U16{0}, U16{0}, U32{0}, U32{UINT32_MAX}) +
                 bytesAt(*zip, offset + kLocalHeaderSize, nameSize) +
                 littleEndian(U16{1}, U16{8}, offset);
    offset += kLocalHeaderSize + nameSize + fieldAt<U16>(header, 28) + fieldAt<U32>(header, 18);
  }
  if (bytesAt(*zip, offset, 4) != "PK\1\2") return zip;  // The file is damaged in some other way.

  const U64 directorySize = directory.size();
  directory += "PK\6\6" + littleEndian(U64{44}, U16{45}, U16{45}, U32{0}, U32{0}, members, members,
                                       directorySize, offset);
  directory += "PK\6\7" + littleEndian(U32{0}, U64{offset + directorySize}, U32{1});
  directory += "PK\5\6" + littleEndian(U32{0}, U32{UINT32_MAX}, U64{UINT64_MAX}, U16{0});
  return std::make_unique<SplicedFile>(std::move(zip), offset, std::move(directory));
}

}  // namespace fermata::trainer
