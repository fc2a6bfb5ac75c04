// The words that an engine file is written in. They never change; new ones may be added.
#pragma once

#include <array>
#include <string_view>
#include <variant>

#include "graph/network.h"

namespace lobula::engine_file {

constexpr std::string_view kAbout = "about";
constexpr std::string_view kNetwork = "network";
constexpr std::string_view kTensor = "tensor";
constexpr std::string_view kTuning = "tuning";
constexpr std::string_view kKernels = "kernels";
constexpr std::string_view kLayers = "layers";
constexpr std::string_view kFloors = "floors";

/// In the order of Attribute's alternatives.
constexpr std::array<std::string_view, 6> kAttributeKinds{"int", "float", "text", "ints", "floats", "tensor"};
static_assert(kAttributeKinds.size() == std::variant_size_v<Attribute>, "Engine files must store every attribute.");

/// Each is stored as its to_string().
inline constexpr std::array kDataTypes{DataType::Float32, DataType::Float16, DataType::Float64, DataType::Int64,
                                       DataType::Int32,   DataType::Int8,    DataType::UInt8,   DataType::Bool};

}  // namespace lobula::engine_file
