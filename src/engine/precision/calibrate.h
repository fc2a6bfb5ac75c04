#pragma once

#include "engine/engine.h"

namespace lobula {

/// Takes the Q/DQ pairs out of a network that is to run in INT8, and makes layers of them unless it has some already.
Network with_quantisers_taken(Network network, Precision precision);

struct Calibrated {
  std::shared_ptr<const LayerPrecisions> layers;
  PrecisionReport report;  ///< Without what report_precisions() adds.
};

/// The layers' precisions for an engine that has its description, but has compiled nothing yet.
Calibrated calibrate(const Engine& engine, const ModelOptions& options);

/// Adds what the graph shows: the layers in INT8 and in FP32.
PrecisionReport report_precisions(const Engine& engine, PrecisionReport report);

}  // namespace lobula
