#pragma once

#include "stream/pipeline.h"

namespace lobula::stream {

/// Serves status, metrics, MJPEG and the list of sources on the settings' HTTP port, until the result is destroyed.
[[nodiscard]] std::shared_ptr<void> serve_web(const Settings& settings, Pipeline& pipeline);

}  // namespace lobula::stream
