// This file writes the few zip records of an npz file itself, because no zip library fits. They
// write from one thread, and either seek back to patch a header, after its chunk has been hashed,
// or put a descriptor after the data, at which Marian's reader stops.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "trainer/formats/npz.hpp"

namespace fermata::trainer {
namespace {

constexpr std::uint64_t kMax16 = 0xFFFF;
constexpr std::uint64_t kMax32 = 0xFFFFFFFF;
constexpr std::uint64_t kPlainVersion = 20;
constexpr std::uint64_t kZip64Version = 45;

/// Builds a record of little-endian fields. A value that is too large is written as all ones, which
/// tells a reader to look in the zip64 record.
class Record {
 public:
  Record& u16(std::uint64_t value) { return field(std::min(value, kMax16), 2); }
  Record& u32(std::uint64_t value) { return field(std::min(value, kMax32), 4); }
  Record& u64(std::uint64_t value) { return field(value, 8); }
  Record& text(std::string_view more) {
    bytes_ += more;
    return *this;
  }
  const std::string& str() const { return bytes_; }

 private:
  Record& field(std::uint64_t value, int size) {
    for (int i = 0; i < size; ++i) bytes_ += static_cast<char>(value >> (8 * i));
    return *this;
  }

  std::string bytes_;
};

std::string npyHeader(const ArraySpec& form) {
  std::string fields =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", form.type,
                  fmt::join(form.shape, ", "), form.shape.size() == 1 ? "," : "");
  constexpr std::size_t kPreamble = 10;
  constexpr std::size_t kNpyAlign = 64;
  fields.append(kNpyAlign - 1 - (kPreamble + fields.size()) % kNpyAlign, ' ').push_back('\n');
  return Record().text("\x93NUMPY").u16(1).u16(fields.size()).text(fields).str();
}

/// Returns the zip64 extra field, which holds those of `values` that don't fit in 32 bits.
std::string zip64Field(std::initializer_list<std::uint64_t> values) {
  Record large;
  for (const std::uint64_t value : values) {
    if (value >= kMax32) large.u64(value);
  }
  if (large.str().empty()) return "";
  return Record().u16(1).u16(large.str().size()).text(large.str()).str();
}

}  // namespace

std::string ArraySpec::describe() const {
  return fmt::format("{} [{}]", type == "<f4" ? "float32" : type, fmt::join(shape, ", "));
}

/// One array in the file. Its records need its CRC, which is combined from those of its pieces.
class NpzWriter::Member {
 public:
  Member(const std::string& name, const ArraySpec& form, std::uint64_t bytes, std::uint64_t offset)
      : file_(name + ".npy"),
        header_(npyHeader(form)),
        size_(header_.size() + bytes),
        offset_(offset) {}

  void note(std::uint64_t offset, Bytes piece) {
    const std::uint32_t crc = ::libdeflate_crc32(0, piece.data(), piece.size());
    const std::lock_guard lock(mutex_);
    pieces_[offset] = {crc, piece.size()};
  }

  /// Returns all that comes before the array's bytes.
  std::string localRecord() {
    const std::string extra = zip64Field({size_, size_});
    Record local;
    local.text("PK\3\4").text(commonFields()).u16(extra.size()).text(file_).text(extra);
    return local.text(header_).str();
  }

  std::string centralRecord() {
    const std::string extra = zip64Field({size_, size_, offset_});
    Record central;
    central.text("PK\1\2").u16(version()).text(commonFields()).u16(extra.size());
    central.u16(0).u16(0).u16(0).u32(0);  // No comment, disk number or attributes.
    return central.u32(offset_).text(file_).text(extra).str();
  }

 private:
  std::uint64_t version() const {
    return zip64Field({size_, offset_}).empty() ? kPlainVersion : kZip64Version;
  }

  /// Both records have these fields: the version needed, no flags, no compression, a date at the
  /// start of 1980, the CRC, the size twice, and the name's length.
  std::string commonFields() {
    uLong crc = ::libdeflate_crc32(0, header_.data(), header_.size());
    const std::lock_guard lock(mutex_);
    for (const auto& [offset, piece] : pieces_)
      crc = ::crc32_combine(crc, piece.first, static_cast<z_off_t>(piece.second));
    Record common;
    common.u16(version()).u16(0).u16(0).u16(0).u16(0x21);
    return common.u32(crc).u32(size_).u32(size_).u16(file_.size()).str();
  }

  std::string file_;
  std::string header_;
  std::uint64_t size_;
  std::uint64_t offset_;
  std::mutex mutex_;
  // Each piece's CRC and size, by its offset. A second write of the file has the same pieces.
  std::map<std::uint64_t, std::pair<std::uint32_t, std::size_t>> pieces_;
};

void NpzWriter::add(const std::string& name, const ArraySpec& form, Bytes data,
                    DeviceMemory* device, FileContent::Inspector inspect) {
  const auto member = std::make_shared<Member>(name, form, data.size(), offset_);
  members_.push_back(member);
  const std::size_t recordSize = member->localRecord().size();
  content_.appendComputed(recordSize, [member] { return member->localRecord(); });
  content_.append(data, device, [member, also = std::move(inspect)](std::uint64_t at, Bytes piece) {
    member->note(at, piece);
    if (also) also(at, piece);
  });
  offset_ += recordSize + data.size();
}

void NpzWriter::addCopy(const std::string& name, const ArraySpec& form, Bytes data) {
  const auto copy = std::make_shared<const std::vector<std::byte>>(data.begin(), data.end());
  add(name, form, *copy);
  content_.parts.back().owner = copy;
}

FileContent NpzWriter::finish() {
  const auto directory = [members = std::move(members_), start = offset_] {
    std::string records;
    for (const auto& member : members) records += member->centralRecord();
    const std::uint64_t size = records.size();
    const std::uint64_t count = members.size();
    Record end;
    if (start >= kMax32 || count >= kMax16) {
      constexpr std::uint64_t kRestOfRecord = 44;
      end.text("PK\6\6").u64(kRestOfRecord).u16(kZip64Version).u16(kZip64Version).u32(0).u32(0);
      end.u64(count).u64(count).u64(size).u64(start);
      end.text("PK\6\7").u32(0).u64(start + size).u32(1);
    }
    end.text("PK\5\6").u16(0).u16(0).u16(count).u16(count).u32(size).u32(start).u16(0);
    return records + end.str();
  };
  return std::move(content_.appendComputed(directory().size(), directory));
}

}  // namespace fermata::trainer
