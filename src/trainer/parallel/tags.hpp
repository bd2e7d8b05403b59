// Lists the kinds of message that the trainer's ranks send, in the order in which a run uses them.

#pragma once

#include "fermata/communicator.hpp"

namespace fermata::trainer {

inline constexpr Tag kHandshakeTag = hostTag(0);
inline constexpr Tag kReadyTag = hostTag(1);
inline constexpr Tag kSplitTag = hostTag(2);
inline constexpr Tag kCorrectionsTag = hostTag(3);
inline constexpr Tag kBroadcastTag = hostTag(4);
inline constexpr Tag kLinkOfferTag = hostTag(5);
inline constexpr Tag kLinkIdTag = hostTag(6);
inline constexpr Tag kAssignmentTag = hostTag(7);
inline constexpr Tag kAddendTag = hostTag(8);
inline constexpr Tag kSumTag = hostTag(9);
inline constexpr Tag kNumbersTag = hostTag(10);

}  // namespace fermata::trainer
