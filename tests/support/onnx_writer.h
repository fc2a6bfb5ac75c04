#pragma once

#include <string>

#include "graph/network.h"

namespace lobula::test {

/// The bytes of an ONNX file. Tensors must be float32 or int64, and attributes an integer, a float or integers.
std::string to_onnx(const Network& network);

}  // namespace lobula::test
