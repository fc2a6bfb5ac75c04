#pragma once

#include "engine/plans.h"
#include "graph/network.h"
#include "lobula/model.h"

namespace lobula {

/// The plan that runs the bare network on these tensors. Throws InputError unless their names, types and shapes fit.
PlanKey plan_key_for(const Network& network, const NamedTensors& inputs);

}  // namespace lobula
