// Lets all ranks do a piece of work and then vote, so that none is left waiting after a failure.

#pragma once

#include <cstdint>
#include <functional>

#include "fermata/peers.hpp"

namespace fermata::detail {

/// The marks from this one on are the caller's.
inline constexpr std::size_t kFirstOwnMark = 2;

/// Runs `work`, which may fill in this rank's ballot, and returns the merged ballots. If any rank
/// has thrown, all throw: their own exception, or else `PeerFailed` or `Stopped`.
Ballot together(const Ranks& ranks, const std::function<void(Ballot&)>& work);

/// These put a number below 2⁶² into the last two marks, on one rank, and get it out again.
inline void putNumber(Ballot& ballot, std::uint64_t number) {
  ballot.marks[6] = static_cast<std::int32_t>(number >> 31);
  ballot.marks[7] = static_cast<std::int32_t>(number & INT32_MAX);
}
inline std::uint64_t numberIn(const Ballot& ballot) {
  return static_cast<std::uint64_t>(ballot.marks[6]) << 31 | ballot.marks[7];
}

}  // namespace fermata::detail
