#pragma once

#include <string>

#include "graph/network.h"
#include "lobula/progress.h"

namespace lobula {

/// Reads a model from a file, recognised by its content, from a folder saved by transformers, or from
/// "hf:OWNER/REPO[/FILE]".
Network import_network(const std::string& source, const Progress& progress = {});

}  // namespace lobula
