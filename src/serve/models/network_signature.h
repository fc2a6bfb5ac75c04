// Works out, from a network itself, how clients see its tensors and whether they can be batched.
#pragma once

#include "lobula/model.h"
#include "serve/models/served_model.h"

namespace lobula::serve {

/// Throws where the configuration asks for what the network cannot do.
Signature tensor_signature(const Model& model, const Blueprint& blueprint, int usual_max_batch);

/// The inputs' shapes to compile at load, with a batch of 1 if they have that axis: those that the signature fixes,
/// those of model_warmup, and the model's usual picture size.
std::vector<NamedShapes> declared_shapes(const Signature& signature, const Description& description,
                                         const Settings& settings);

/// What Ultralytics' client reads as the parameter "metadata": a Python literal. "" for a model of another origin.
std::string ultralytics_metadata(const Description& description);

}  // namespace lobula::serve
