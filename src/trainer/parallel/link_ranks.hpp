// Lets the ranks agree on whether their GPUs exchange gradients through NCCL, and connects them.

#pragma once

#include <memory>

#include "fermata/communicator.hpp"
#include "kernels/rank_link.hpp"
#include "trainer/parallel/batch_split.hpp"
#include "trainer/parallel/devices.hpp"

namespace fermata::trainer {

/// All ranks call this. Either each gets a connected link, or each gets null: on CPUs, for a rank
/// that is alone, or if any rank can't use NCCL. The leader logs why. It throws as the link does.
std::unique_ptr<kernels::RankLink> linkRanks(Communicator& ranks, const Devices& devices,
                                             const BatchSplit& split, const LogSink& log);

}  // namespace fermata::trainer
