// What the pipeline tells the world beyond this machine, and what it is told.
#pragma once

#include <memory>

#include "stream/controls.h"
#include "stream/settings.h"

namespace lobula::stream {

/// Starts what `settings.mqtt` and `settings.maskcam` ask for, if anything: events for the broker, and MaskCam's
/// statistics, alerts, commands and file server. It runs until the result is destroyed, and never waits for the broker.
///
/// Call it before the first frame. Destroy the result after the last event and before `controls`, which may be called
/// until then. Throws Error for an outbox that cannot be used, a port that is taken, or settings that cannot work.
[[nodiscard]] std::shared_ptr<void> start_reporting(const Settings& settings, Controls& controls);

}  // namespace lobula::stream
