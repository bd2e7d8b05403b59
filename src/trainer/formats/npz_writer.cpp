// This file writes the few zip records of an npz file itself, because no zip library fits. They
// either seek back to patch a header, which is impossible when a checksum is computed during the
// write, or they put a descriptor after the data, at which Marian's reader stops.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <libdeflate.h>

#include <algorithm>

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

void NpzWriter::emit(Bytes bytes) {
  sink_.append(bytes);
  offset_ += bytes.size();
}

void NpzWriter::add(const std::string& name, const ArraySpec& form,
                    const std::function<void(const ByteVisitor&)>& content) {
  const std::string header = npyHeader(form);
  std::uint32_t crc = 0;
  std::uint64_t size = 0;
  const ByteVisitor measure = [&](Bytes bytes) {
    if (!bytes.empty()) crc = ::libdeflate_crc32(crc, bytes.data(), bytes.size());
    size += bytes.size();
  };
  measure(bytesOf(header));
  content(measure);

  // A member's local and central records share these fields: the version needed, no flags, no
  // compression, a date at the start of 1980, the CRC, the size twice, and the name's length.
  const std::string file = name + ".npy";
  const std::string localExtra = zip64Field({size, size});
  const std::string centralExtra = zip64Field({size, size, offset_});
  const std::uint64_t version = centralExtra.empty() ? kPlainVersion : kZip64Version;
  Record common;
  common.u16(version).u16(0).u16(0).u16(0).u16(0x21).u32(crc).u32(size).u32(size).u16(file.size());

  Record central;
  central.text("PK\1\2").u16(version).text(common.str()).u16(centralExtra.size());
  central.u16(0).u16(0).u16(0).u32(0);  // No comment, disk number or attributes.
  directory_ += central.u32(offset_).text(file).text(centralExtra).str();
  ++members_;

  Record local;
  local.text("PK\3\4").text(common.str()).u16(localExtra.size()).text(file).text(localExtra);
  emit(bytesOf(local.text(header).str()));
  content([this](Bytes bytes) { emit(bytes); });
}

void NpzWriter::add(const std::string& name, const ArraySpec& form, Bytes content) {
  add(name, form, [&](const ByteVisitor& visit) { visit(content); });
}

void NpzWriter::finish() {
  const std::uint64_t start = offset_;
  const std::uint64_t size = directory_.size();
  Record end;
  if (start >= kMax32 || members_ >= kMax16) {
    constexpr std::uint64_t kRestOfRecord = 44;
    end.text("PK\6\6").u64(kRestOfRecord).u16(kZip64Version).u16(kZip64Version).u32(0).u32(0);
    end.u64(members_).u64(members_).u64(size).u64(start);
    end.text("PK\6\7").u32(0).u64(start + size).u32(1);
  }
  end.text("PK\5\6").u16(0).u16(0).u16(members_).u16(members_).u32(size).u32(start).u16(0);
  emit(bytesOf(directory_ + end.str()));
}

}  // namespace fermata::trainer
