// The part of DLPack 1.x that a consumer reads, in its binary layout.
#pragma once

#include <cstdint>

namespace lobula::python::dlpack {

constexpr std::uint32_t kMajorVersion = 1;
constexpr std::uint64_t kReadOnly = 1;  ///< A flag.

enum Device : std::int32_t { Cpu = 1, Cuda = 2, CudaHost = 3, CudaManaged = 13 };

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

/// A capsule named "dltensor" starts with one.
struct Tensor {
  void* data;
  Device device;
  std::int32_t device_number;
  std::int32_t rank;
  std::uint8_t kind;  ///< 0 for int, 1 for uint, 2 for float, 4 for bfloat, 5 for complex and 6 for bool.
  std::uint8_t bits;
  std::uint16_t lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;  ///< In elements. Null for row-major.
  std::uint64_t byte_offset;
};

/// What a capsule named "dltensor_versioned" holds.
struct VersionedTensor {
  Version version;
  void* context;
  void (*release)(VersionedTensor* self);
  std::uint64_t flags;
  Tensor tensor;
};

/// What a type's __dlpack_c_exchange_api__ holds. A function returns 0, or sets a Python exception.
struct Exchange {
  Version version;
  const Exchange* older;
  void* allocate;
  int (*export_tensor)(void* object, VersionedTensor** exported);
  void* import_tensor;
  void* view_tensor;
  int (*current_stream)(Device device, std::int32_t device_number, void** stream);
};

}  // namespace lobula::python::dlpack
