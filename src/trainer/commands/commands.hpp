// Declares the trainer's commands. Their options are in the folder options/.

#pragma once

#include "cli/command.hpp"

namespace fermata::trainer {

Command trainCommand();
Command decodeCommand();
Command scoreCommand();
Command vocabCommand();
Command exportCommand();

}  // namespace fermata::trainer
