#pragma once

#include "engine/engine.h"
#include "lobula/verify.h"

namespace lobula {

/// The engines' networks have the same nodes and shapes.
Verification verify(const Engine& device, const Engine& reference, const VerifyOptions& options);

}  // namespace lobula
