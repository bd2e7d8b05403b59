#pragma once

#include <memory>
#include <vector>

#include "kernels/links.hpp"

namespace fermata::trainer {

/// The back ends of one process.
struct Devices {
  std::vector<std::unique_ptr<kernels::Backend>> backends;
  std::unique_ptr<kernels::Links> links;  ///< If there are several.
  bool fp16 = false;                      ///< They are GPUs, and were opened for --fp16.
};

}  // namespace fermata::trainer
