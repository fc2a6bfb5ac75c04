// The pipeline's JSON, each value on one line. Fields may be added, but never changed or removed.
#pragma once

#include <string>

#include "stream/controls.h"

namespace lobula::stream {

std::string to_json(const Event& event);
/// Its results have the fields of `lobula run --json`, and those of the analysis.
std::string to_json(const Frame& frame);
std::string to_json(const Status& status);

}  // namespace lobula::stream
