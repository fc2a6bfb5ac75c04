#pragma once

#include "engine/plans.h"
#include "graph/network.h"
#include "lobula/model.h"

namespace lobula {

/// Such as "'x' (float32 1x3), 'y' (int64 ?)".
std::string list_ports(std::span<const NetworkPort> ports);
/// Whether a tensor of that type is converted to or from the other without being asked.
bool stands_for(DataType given, DataType declared);

/// The inputs' shapes. Throws InputError unless their names and types fit.
NamedShapes checked_shapes(const Network& network, const NamedViews& inputs);
/// The plan for inputs of these shapes. Throws InputError unless their names and shapes fit.
PlanKey plan_key_for(const Network& network, const NamedShapes& inputs, bool open_axis_is_batch);
/// The plan that runs the bare network on these tensors. Throws InputError unless their names, types and shapes fit.
PlanKey plan_key_for(const Network& network, const NamedTensors& inputs);

/// Sets the inputs of that plan.
void set_inputs(Execution& execution, const Network& network, const NamedTensors& inputs);

/// Seeded inputs for a plan of the bare network.
NamedTensors random_inputs(const Network& network, const PlanKey& key);

}  // namespace lobula
