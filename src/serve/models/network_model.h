#pragma once

#include "serve/models/served_model.h"

namespace lobula::serve {

/// Opens a model on each of its devices, and compiles it for its batch sizes and declared shapes.
std::unique_ptr<ServedModel> load_network_model(Blueprint blueprint, Resources& resources);

}  // namespace lobula::serve
