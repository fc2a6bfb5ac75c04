// INT8 scales that other tools have found. They have one for each tensor of the network, not for each channel.
#pragma once

#include <filesystem>

#include "graph/layer_precisions.h"
#include "graph/network.h"

namespace lobula {

/// By a tensor's name, the magnitude that stands for 127.
using TensorRanges = std::map<std::string, float>;

/// TensorRT's text format. Throws InputError for any other.
TensorRanges read_calibration_cache(const std::filesystem::path& path);

/// Takes out each pair of QuantizeLinear and DequantizeLinear around an activation, and returns the range that it had.
TensorRanges take_quantisers(Network& network);

/// The layers that read one of those tensors.
std::map<std::string, Int8Layer> layers_reading(const TensorRanges& ranges, const Network& network);

}  // namespace lobula
