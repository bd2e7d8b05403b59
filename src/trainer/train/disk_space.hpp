#pragma once

#include <cstdint>

#include "cli/reporter.hpp"
#include "fermata/checkpoint.hpp"
#include "trainer/model/optimizer.hpp"

namespace fermata::trainer {

/// What the tensors of one checkpoint take.
std::uint64_t checkpointBytes(const Optimizer& optimizer);

/// Warns if the disk or the limit on a file's size will make a save fail. Quotas don't show.
void warnOfLackOfRoom(CheckpointStore& store, const Optimizer& optimizer, const Reporter& reporter);

}  // namespace fermata::trainer
