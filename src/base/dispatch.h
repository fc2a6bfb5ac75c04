#pragma once

#include "lobula/tensor.h"

namespace lobula {

/// Calls `visit` with a zero of the C++ type that `type` stands for.
template <class Visitor>
decltype(auto) dispatch(DataType type, Visitor&& visit) {
  switch (type) {
    case DataType::Float16: return visit(Half{});
    case DataType::Float64: return visit(double{});
    case DataType::Int64: return visit(std::int64_t{});
    case DataType::Int32: return visit(std::int32_t{});
    case DataType::Int8: return visit(std::int8_t{});
    case DataType::UInt8: return visit(std::uint8_t{});
    case DataType::Bool: return visit(bool{});
    case DataType::Float32: break;
  }
  return visit(float{});
}

constexpr bool is_floating(DataType type) {
  return type == DataType::Float32 || type == DataType::Float16 || type == DataType::Float64;
}

}  // namespace lobula
