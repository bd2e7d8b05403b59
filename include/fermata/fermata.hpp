// Includes all of Fermata's public API.

#pragma once

#include "fermata/checkpoint.hpp"
#include "fermata/checksum.hpp"
#include "fermata/errors.hpp"
#include "fermata/file_content.hpp"
#include "fermata/file_system.hpp"
#include "fermata/last_run.hpp"
#include "fermata/limits.hpp"
#include "fermata/log.hpp"
#include "fermata/outcome_channel.hpp"
#include "fermata/peers.hpp"
#include "fermata/prefetch.hpp"
#include "fermata/rank_group.hpp"
#include "fermata/resources.hpp"
#include "fermata/run.hpp"
#include "fermata/schedule.hpp"
#include "fermata/scheduler.hpp"
#include "fermata/signals.hpp"
#include "fermata/stop.hpp"
#include "fermata/time_limit.hpp"
#include "fermata/workers.hpp"
