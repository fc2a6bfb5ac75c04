#pragma once

#include "lobula/model.h"
#include "stream/settings.h"

namespace lobula::stream {

/// The model of these settings, opened with `options` in place of their own. Throws as Model's constructor does, and
/// ModelError for a model that has no head.
Model load_model(const ModelSettings& settings, const ModelOptions& options);

}  // namespace lobula::stream
