#pragma once

#include "lobula/tensor.h"

namespace lobula {

/// The type that holds elements of one of ONNX's numbered types. Throws ModelError if none does.
DataType element_type(std::int64_t onnx_number);

}  // namespace lobula
