// Holds, writes and reads the messages that ranks send each other. Values are sent as they lie in
// memory, so all ranks must run the same build.

#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace fermata {

/// The bytes of a message, which copies of the buffer share. Each message owns its buffer, so a
/// rank can abandon a send at any time.
class MessageBuffer {
 public:
  MessageBuffer() = default;
  /// The bytes are uninitialised, and aligned for a `double`.
  explicit MessageBuffer(std::size_t size);

  std::span<std::byte> bytes() const { return {memory_.get(), size_}; }

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t size_ = 0;
};

template <class T>
concept PlainValue = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>;

/// Puts values and lists of values into a buffer, one after the other.
class MessageWriter {
 public:
  template <PlainValue T>
  MessageWriter& value(const T& item) {
    return append(std::as_bytes(std::span(&item, 1)));
  }
  template <class Items>
  MessageWriter& list(const Items& items) {
    return value(items.size()).append(std::as_bytes(std::span(items)));
  }

  MessageBuffer buffer() const {
    MessageBuffer made(bytes_.size());
    std::ranges::copy(std::as_bytes(std::span(bytes_)), made.bytes().begin());
    return made;
  }

 private:
  MessageWriter& append(std::span<const std::byte> more) {
    bytes_.append(reinterpret_cast<const char*>(more.data()), more.size());
    return *this;
  }

  std::string bytes_;
};

/// Reads what a `MessageWriter` wrote, in the same order. Reading past the end throws
/// `std::runtime_error`.
class MessageReader {
 public:
  explicit MessageReader(MessageBuffer buffer)
      : buffer_(std::move(buffer)), rest_(buffer_.bytes()) {}

  template <PlainValue T>
  T value() {
    T item{};
    std::ranges::copy(take(1, sizeof item), reinterpret_cast<std::byte*>(&item));
    return item;
  }
  template <class Items>
  Items list() {
    const auto size = value<std::size_t>();
    const std::span<const std::byte> bytes = take(size, sizeof(typename Items::value_type));
    Items items(size, {});
    std::ranges::copy(bytes, reinterpret_cast<std::byte*>(items.data()));
    return items;
  }
  std::string text() { return list<std::string>(); }

 private:
  std::span<const std::byte> take(std::size_t count, std::size_t each) {
    if (count > rest_.size() / each)
      throw std::runtime_error("a message is cut short; do all ranks run the same build?");
    const std::span<const std::byte> first = rest_.first(count * each);
    rest_ = rest_.subspan(first.size());
    return first;
  }

  MessageBuffer buffer_;
  std::span<const std::byte> rest_;
};

}  // namespace fermata
