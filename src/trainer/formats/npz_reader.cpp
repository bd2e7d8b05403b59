// This file reads npz files with libzip, and checks each array's header and CRC.

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>
#include <zip.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "base/number.hpp"
#include "trainer/formats/npz.hpp"
#include "trainer/formats/wrapped_zip.hpp"

namespace fermata::trainer {

/// A libzip archive that reads through our `FileSystem` interface.
class NpzReader::Archive {
 public:
  Archive(FileSystem& files, const Path& path, StopToken stop)
      : path_(path),
        stop_(std::move(stop)),
        file_(withWholeOffsets(files.open(path), stop_)),
        size_(file_->size()) {
    ::zip_error_init(&sourceError_);
    zip_source_t* source = ::zip_source_function_create(callback, this, nullptr);
    if (source == nullptr) throw std::bad_alloc();
    zip_.reset(::zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (!zip_) ::zip_source_free(source);
    if (!zip_ || ::zip_get_num_entries(get(), 0) == 0) fail("it is not a whole npz file");
  }

  zip_t* get() const { return zip_.get(); }

  /// Returns the offset at which libzip's last read ended, if `text` lies just before it. libzip
  /// has no call that tells where a member is, but it reads a stored one only as far as it is asked
  /// to.
  std::optional<std::uint64_t> offsetAfter(const std::string& text) {
    const auto end = static_cast<std::uint64_t>(offset_);
    std::string found(std::min<std::uint64_t>(text.size(), end), '\0');
    file_->readAt(end - found.size(), std::as_writable_bytes(std::span(found)));
    return found == text ? std::optional(end) : std::nullopt;
  }

  /// Rethrows the exception that made a read fail, if there was one. Otherwise reports a bad file.
  [[noreturn]] void fail(std::string_view why) {
    if (interruption_) std::rethrow_exception(std::exchange(interruption_, nullptr));
    throw InputError(fmt::format("cannot load '{}': {}", path_.string(), why));
  }

 private:
  struct Discard {
    void operator()(zip_t* zip) const { ::zip_discard(zip); }
  };

  static zip_int64_t callback(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& archive = *static_cast<Archive*>(self);
    try {
      return archive.handle(command, data, size);
    } catch (...) {  // An exception must not pass through libzip's C code.
      archive.interruption_ = std::current_exception();
      ::zip_error_set(&archive.sourceError_, ZIP_ER_CANCELLED, 0);
      return -1;
    }
  }

  zip_int64_t handle(zip_source_cmd_t command, void* data, zip_uint64_t size) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN: offset_ = 0; return 0;
      case ZIP_SOURCE_TELL: return offset_;
      case ZIP_SOURCE_ERROR: return ::zip_error_to_data(&sourceError_, data, size);
      case ZIP_SOURCE_READ: {
        stop_.throwIfStopped();
        const std::span buffer(static_cast<std::byte*>(data), size);
        const auto count = static_cast<zip_int64_t>(file_->readAt(offset_, buffer));
        offset_ += count;
        return count;
      }
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target =
            ::zip_source_seek_compute_offset(offset_, size_, data, size, &sourceError_);
        if (target < 0) return -1;
        offset_ = target;
        return 0;
      }
      case ZIP_SOURCE_STAT: {
        auto* status = static_cast<zip_stat_t*>(data);
        status->size = size_;
        status->valid |= ZIP_STAT_SIZE;
        return sizeof *status;
      }
      default: return 0;
    }
  }

  Path path_;
  StopToken stop_;
  std::unique_ptr<ReadableFile> file_;
  std::uint64_t size_;
  zip_int64_t offset_ = 0;
  zip_error_t sourceError_{};
  std::exception_ptr interruption_;
  std::unique_ptr<zip_t, Discard> zip_;
};

class NpzReader::Member {
 public:
  Member(Archive& archive, std::string name)
      : archive_(archive),
        name_(std::move(name)),
        file_(::zip_fopen(archive.get(), name_.c_str(), 0)) {
    if (!file_) fail(::zip_strerror(archive.get()));
  }

  [[noreturn]] void fail(std::string_view why) { archive_.fail(fmt::format("{}: {}", name_, why)); }

  ArraySpec readHeader() {
    const std::string preamble = readExactly(10);
    if (!preamble.starts_with("\x93NUMPY\1")) fail("not an array in NumPy's format 1");
    const auto byteAt = [&](int i) { return static_cast<unsigned char>(preamble[i]); };
    std::string fields = readExactly(byteAt(8) + 256 * byteAt(9));
    header_ = preamble + fields;
    // This Python literal becomes valid YAML once its tuple has square brackets.
    std::ranges::replace(fields, '(', '[');
    std::ranges::replace(fields, ')', ']');
    try {
      const YAML::Node header = YAML::Load(fields);
      if (header["fortran_order"].as<bool>()) fail("stored in Fortran order");
      return {header["descr"].as<std::string>(), header["shape"].as<std::vector<std::uint64_t>>()};
    } catch (const YAML::Exception&) {
      fail("its header is malformed");
    }
  }

  /// Reads the header, and returns the size of the bytes after it.
  std::uint64_t requireForm(const std::string& name, const ArraySpec& expected) {
    if (const ArraySpec form = readHeader(); form != expected) {
      archive_.fail(fmt::format("{} is {}, but the model needs {}", name, form.describe(),
                                expected.describe()));
    }
    std::uint64_t size = parseNumber<std::uint64_t>(expected.type.substr(2)).value();
    for (const std::uint64_t extent : expected.shape) size *= extent;
    return size;
  }

  /// Call it just after the header has been read.
  std::optional<std::uint64_t> offsetOfData(std::uint64_t size) {
    zip_stat_t status{};
    const bool isStored = ::zip_stat(archive_.get(), name_.c_str(), 0, &status) == 0 &&
                          status.comp_method == ZIP_CM_STORE &&
                          status.size == header_.size() + size;
    return isStored ? archive_.offsetAfter(header_) : std::nullopt;
  }

  /// Reads to the end, where libzip checks the CRC. Returns the number of bytes.
  std::uint64_t readRest(std::uint64_t most, const ByteVisitor& visit) {
    std::vector<std::byte> buffer(std::clamp<std::uint64_t>(most, 1, 1 << 20));
    std::uint64_t total = 0;
    while (const std::size_t count = readSome(buffer.data(), buffer.size())) {
      total += count;
      if (total > most) fail("longer than it should be");
      visit(Bytes(buffer).first(count));
    }
    return total;
  }

 private:
  struct Close {
    void operator()(zip_file_t* file) const { ::zip_fclose(file); }
  };

  std::size_t readSome(void* buffer, std::size_t size) {
    const zip_int64_t count = ::zip_fread(file_.get(), buffer, size);
    if (count < 0) fail(::zip_file_strerror(file_.get()));
    return count;
  }

  std::string readExactly(std::size_t size) {
    std::string text(size, '\0');
    if (readSome(text.data(), size) != size) fail("cut short");
    return text;
  }

  Archive& archive_;
  std::string name_;
  std::string header_;
  std::unique_ptr<zip_file_t, Close> file_;
};

NpzReader::NpzReader(FileSystem& files, const Path& file, const StopToken& stop)
    : archive_(std::make_unique<Archive>(files, file, stop)) {}

NpzReader::~NpzReader() = default;

bool NpzReader::has(const std::string& name) const {
  return ::zip_name_locate(archive_->get(), (name + ".npy").c_str(), 0) >= 0;
}

ArraySpec NpzReader::specOf(const std::string& name) {
  return Member(*archive_, name + ".npy").readHeader();
}

void NpzReader::read(const std::string& name, const ArraySpec& expected, const ByteVisitor& visit) {
  Member member(*archive_, name + ".npy");
  const std::uint64_t size = member.requireForm(name, expected);
  if (member.readRest(size, visit) != size) member.fail("cut short");
}

std::optional<std::uint64_t> NpzReader::locate(const std::string& name, const ArraySpec& expected) {
  Member member(*archive_, name + ".npy");
  return member.offsetOfData(member.requireForm(name, expected));
}

std::string NpzReader::readText(const std::string& name) {
  Member member(*archive_, name + ".npy");
  member.readHeader();
  std::string text;
  member.readRest(1 << 20, [&](Bytes bytes) {
    text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  });
  return text.substr(0, text.find('\0'));
}

void NpzReader::verify() {
  for (zip_int64_t i = 0; i < ::zip_get_num_entries(archive_->get(), 0); ++i) {
    const char* name = ::zip_get_name(archive_->get(), i, 0);
    if (name == nullptr) archive_->fail("a member has no name");
    Member member(*archive_, name);
    member.readHeader();
    member.readRest(UINT64_MAX, [](Bytes /*bytes*/) {});
  }
}

}  // namespace fermata::trainer
