// Lists the kinds of message that the trainer's ranks send, in the order in which a run uses them.

#pragma once

#include "fermata/communicator.hpp"

namespace fermata::trainer {

inline constexpr Tag kHandshakeTag = hostTag(0);
inline constexpr Tag kReadyTag = hostTag(1);
inline constexpr Tag kCorrectionsTag = hostTag(2);
inline constexpr Tag kBroadcastTag = hostTag(3);
inline constexpr Tag kAssignmentTag = hostTag(4);
inline constexpr Tag kAddendTag = hostTag(5);
inline constexpr Tag kSumTag = hostTag(6);

}  // namespace fermata::trainer
