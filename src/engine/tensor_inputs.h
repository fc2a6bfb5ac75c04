#pragma once

#include "engine/plans.h"
#include "graph/network.h"
#include "lobula/model.h"

namespace lobula {

/// The plan that runs the bare network on these tensors. Throws InputError unless their names, types and shapes fit.
PlanKey plan_key_for(const Network& network, const NamedTensors& inputs);

/// Sets the inputs of that plan.
void set_inputs(Execution& execution, const Network& network, const NamedTensors& inputs);

/// Seeded inputs for a plan of the bare network.
NamedTensors random_inputs(const Network& network, const PlanKey& key);

}  // namespace lobula
