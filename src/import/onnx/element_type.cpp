#include "import/onnx/element_type.h"

#include <array>
#include <optional>

#include "base/fail.h"

namespace lobula {

DataType element_type(std::int64_t onnx_number) {
  using enum DataType;
  struct Entry {
    std::string_view name;
    std::optional<DataType> type;
  };
  static constexpr auto kTypes = std::to_array<Entry>({{"undefined"},
                                                       {"float32", Float32},
                                                       {"uint8", UInt8},
                                                       {"int8", Int8},
                                                       {"uint16"},
                                                       {"int16"},
                                                       {"int32", Int32},
                                                       {"int64", Int64},
                                                       {"string"},
                                                       {"bool", Bool},
                                                       {"float16", Float16},
                                                       {"float64", Float64},
                                                       {"uint32"},
                                                       {"uint64"},
                                                       {"complex64"},
                                                       {"complex128"},
                                                       {"bfloat16", Float32},
                                                       {"float8"},
                                                       {"float8"},
                                                       {"float8"},
                                                       {"float8"},
                                                       {"uint4"},
                                                       {"int4"},
                                                       {"float4"},
                                                       {"float8"},
                                                       {"uint2"},
                                                       {"int2"}});
  const Entry entry = onnx_number >= 0 && onnx_number < std::ssize(kTypes) ? kTypes.at(onnx_number) : Entry{"unknown"};
  if (!entry.type)
    fail<ModelError>("the element type {} (ONNX's type {}) is not supported; export the model with float32 or float16",
                     entry.name, onnx_number);
  return *entry.type;
}

}  // namespace lobula
