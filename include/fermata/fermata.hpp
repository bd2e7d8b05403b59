#pragma once

#include "fermata/checkpoint.hpp"
#include "fermata/checksum.hpp"
#include "fermata/errors.hpp"
#include "fermata/file_system.hpp"
#include "fermata/limits.hpp"
#include "fermata/log.hpp"
#include "fermata/prefetch.hpp"
#include "fermata/schedule.hpp"
#include "fermata/scheduler.hpp"
#include "fermata/signals.hpp"
#include "fermata/stop.hpp"
#include "fermata/workers.hpp"
