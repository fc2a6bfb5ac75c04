#pragma once

#include <string>

#include "graph/network.h"
#include "lobula/options.h"

namespace lobula {

/// Reads a model from a file, recognised by its content, from a folder saved by transformers, or from
/// "hf:OWNER/REPO[/FILE]". Of the options, it takes weights, cfg, outputs, size and progress.
Network import_network(const std::string& source, const ModelOptions& options = {});

}  // namespace lobula
