// Defines the one binary tree in which the gradients and losses of a batch's parts are added.
//
// A run of addends is cut in half, and the left half gets the odd one. So an even run has two equal
// halves, and every power of two that divides the count owns whole subtrees. Their sums are then
// added in the tree of that power of two, which is the top of the whole tree.

#pragma once

#include <utility>

namespace fermata::trainer {

inline int leftHalfOf(int count) { return (count + 1) / 2; }

/// Returns the sum of `count` addends, from number `first` on. It calls `addend(number)` for each
/// in rising order, and `add(left, right)` for each sum.
template <class Addend, class Add>
auto sumAsTree(int count, const Addend& addend, const Add& add, int first = 0)
    -> decltype(addend(0)) {
  if (count == 1) return addend(first);
  const int half = leftHalfOf(count);
  auto left = sumAsTree(half, addend, add, first);
  return add(std::move(left), sumAsTree(count - half, addend, add, first + half));
}

/// Describes the same tree for addends that come one at a time, onto a stack of partial sums.
struct TreePosition {
  int depth = 0;  ///< The partial sums below this addend. It is at most log₂ of the count.
  int sums = 0;   ///< How often the top of the stack is then added to the entry below it.

  static TreePosition of(int number, int count) {
    TreePosition position;
    while (count > 1) {
      const int half = leftHalfOf(count);
      const bool isRight = number >= half;
      position = {position.depth + (isRight ? 1 : 0), isRight ? position.sums + 1 : 0};
      number -= isRight ? half : 0;
      count = isRight ? count - half : half;
    }
    return position;
  }
};

}  // namespace fermata::trainer
