// Implements the one algorithm that sums gradients, across a process's devices or across ranks.

#pragma once

#include <algorithm>
#include <cstddef>

namespace fermata::trainer {

/// Sums the arrays of a group's members, into all of them. The array is cut into chunks, and each
/// chunk into one piece for each member, which owns it. The owner adds up the copies of its piece
/// with `sumAsTree`, and sends the sum to all. So the bits don't depend on how the members are
/// connected, or on how the array is cut. A derived class says how pieces are sent and added.
class OrderedAllReduce {
 public:
  virtual ~OrderedAllReduce() = default;

 protected:
  /// Pieces start at multiples of `alignment`, and have at most `pieceSize` floats.
  OrderedAllReduce(std::size_t members, std::size_t pieceSize, std::size_t alignment)
      : members_(members), chunkSize_(members * pieceSize), alignment_(alignment) {}

  void reduce(std::size_t begin, std::size_t end) {
    for (begin_ = begin; begin_ < end; begin_ += chunkSize_) {
      units_ = std::min(chunkSize_, end - begin_) / alignment_;
      scatter();
      addUp();
      gather();
    }
  }

  std::size_t members() const { return members_; }
  std::size_t chunkSize() const { return chunkSize_; }
  /// Where an owner's piece of the current chunk lies in the array. It may be empty.
  std::size_t beginOf(std::size_t owner) const {
    return begin_ + units_ * owner / members_ * alignment_;
  }
  std::size_t sizeOf(std::size_t owner) const { return beginOf(owner + 1) - beginOf(owner); }

 private:
  /// Sends each piece to its owner.
  virtual void scatter() = 0;
  /// Adds up the copies of each piece that this process owns.
  virtual void addUp() = 0;
  /// Sends each sum to all members.
  virtual void gather() = 0;

  std::size_t members_, chunkSize_, alignment_;
  std::size_t begin_ = 0, units_ = 0;  // The current chunk. Its size is in units of the alignment.
};

}  // namespace fermata::trainer
