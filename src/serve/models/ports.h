// Reconciles what a configuration says of tensors with what the model has.
#pragma once

#include <filesystem>

#include "serve/models/settings.h"

namespace lobula::serve {

/// Whether the configuration's dims leave out an axis of the model's tensors. Nothing if it gives no dims.
/// Here and below, the model's ports have their whole shapes.
std::optional<bool> dims_omit_batch(const Signature& model, const Settings& settings);

/// Of the model's outputs, those that the configuration lists, or else all.
std::vector<Port> served_outputs(const Signature& model, const Settings& settings);

/// Throws where the configuration and the model disagree, showing both. Label files are read from `folder`.
Signature reconcile(const Signature& model, const Settings& settings, int max_batch,
                    const std::filesystem::path& folder);

}  // namespace lobula::serve
