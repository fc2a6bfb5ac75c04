#pragma once

#include <string>

#include "graph/network.h"
#include "lobula/options.h"

namespace lobula {

/// Whether a Darknet or Caffe model may come without its file of weights, to be described. They are then zero.
enum class Weights : std::uint8_t { Needed, Optional };

/// Reads a model from a file, recognised by its content, from a folder saved by transformers, or from
/// "hf:OWNER/REPO[/FILE]". Of the options, it takes weights, cfg, outputs, size and progress.
Network import_network(const std::string& source, const ModelOptions& options = {}, Weights weights = Weights::Needed);

}  // namespace lobula
