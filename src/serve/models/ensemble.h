#pragma once

#include "serve/models/served_model.h"

namespace lobula::serve {

/// The loaded model that a step names now. Throws if there is none.
using FindStep = std::function<std::shared_ptr<ServedModel>(const Step&)>;

/// Runs its steps one after another, each in its own model's queue. Throws unless their tensors fit together.
std::unique_ptr<ServedModel> load_ensemble(Blueprint blueprint, Resources& resources, FindStep find);

}  // namespace lobula::serve
