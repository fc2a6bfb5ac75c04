// Other libraries' arrays, as views of pictures and tensors. Nothing here copies an element.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <climits>

#include "dlpack.h"
#include "lobula/lobula.h"

namespace lobula::python {

namespace py = pybind11;

/// A strided array in either memory. Python sees those on a GPU, as _core.GpuArray.
struct Array {
  std::uintptr_t data = 0;
  std::string type;  ///< As NumPy names it.
  Shape shape;
  Shape strides;  ///< In bytes.
  std::uintptr_t stream = 0;
  bool writable = true;
  py::object owner;
  Memory memory = Memory::Gpu;
};

inline Shape row_major_strides(const Shape& shape, std::int64_t element_bytes) {
  Shape strides(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; element_bytes *= shape[axis]) strides[axis] = element_bytes;
  return strides;
}

inline DataType type_named(const std::string& name, const std::string& what) {
  std::string accepted;
  for (const DataType type : {DataType::Float32, DataType::Float16, DataType::Float64, DataType::Int64, DataType::Int32,
                              DataType::Int8, DataType::UInt8, DataType::Bool}) {
    if (to_string(type) == name) return type;
    accepted.append(accepted.empty() ? "" : ", ").append(to_string(type));
  }
  throw InputError(what + " is " + name + "; a tensor is one of " + accepted);
}

/// Of a GpuArray, or of a NumPy array in the machine's byte order.
inline Array array_from(const py::handle& given) {
  if (py::isinstance<Array>(given)) return given.cast<Array>();
  const auto array = given.cast<py::array>();
  // NumPy takes microseconds to name a type.
  const bool is_bytes = array.dtype().kind() == 'u' && array.itemsize() == 1;
  return {.data = reinterpret_cast<std::uintptr_t>(array.data()),
          .type = is_bytes ? "uint8" : array.dtype().attr("name").cast<std::string>(),
          .shape = {array.shape(), array.shape() + array.ndim()},
          .strides = {array.strides(), array.strides() + array.ndim()},
          .writable = array.writeable(),
          .owner = array,
          .memory = Memory::Host};
}

inline std::string type_name(const dlpack::Tensor& tensor) {
  constexpr std::array kKinds{"int", "uint", "float", "handle", "bfloat", "complex", "bool", "minifloat"};
  std::string name = kKinds.at(std::min<std::size_t>(tensor.kind, kKinds.size() - 1));
  if (name != "bool" || tensor.bits != 8) name += std::to_string(tensor.bits);
  return tensor.lanes == 1 ? name : name + "x" + std::to_string(tensor.lanes);
}

inline bool is_on_gpu(dlpack::Device device) {
  if (device == dlpack::Cpu || device == dlpack::CudaHost) return false;
  if (device == dlpack::Cuda || device == dlpack::CudaManaged) return true;
  throw InputError("the tensor is on DLPack's device " + std::to_string(device) + "; move it to the CPU or to CUDA");
}

/// A GpuArray, or a NumPy array for a tensor in host memory. Either keeps `owner`.
inline py::object wrap(const dlpack::Tensor& tensor, bool writable, Stream stream, const py::object& owner) {
  Array array{.data = reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset,
              .type = type_name(tensor),
              .shape = {tensor.shape, tensor.shape + tensor.rank},
              .stream = reinterpret_cast<std::uintptr_t>(stream),
              .writable = writable,
              .owner = owner};
  const auto element_bytes = static_cast<std::int64_t>(size_of(type_named(array.type, "the tensor")));
  array.strides = row_major_strides(array.shape, element_bytes);
  for (int axis = 0; tensor.strides != nullptr && axis < tensor.rank; ++axis)
    array.strides[axis] = tensor.strides[axis] * element_bytes;
  if (is_on_gpu(tensor.device)) return py::cast(std::move(array));
  py::object on_host =
      py::array(py::dtype(array.type), array.shape, array.strides, reinterpret_cast<void*>(array.data), owner);
  if (!writable) on_host.attr("setflags")(false);
  return on_host;
}

inline const dlpack::Tensor& checked(const dlpack::VersionedTensor& held) {
  if (held.version.major != dlpack::kMajorVersion)
    throw InputError("the tensor is of DLPack " + std::to_string(held.version.major) + ", where 1 is read");
  return held.tensor;
}

/// Of what __dlpack__() gave for the default stream. The capsule keeps its name, and so frees the tensor itself.
inline py::object from_capsule(const py::capsule& capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0)
    return wrap(*capsule.get_pointer<dlpack::Tensor>(), true, nullptr, capsule);
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") == 0)
    throw InputError("__dlpack__() gave a capsule that holds no unused tensor");
  const auto& held = *capsule.get_pointer<dlpack::VersionedTensor>();
  return wrap(checked(held), (held.flags & dlpack::kReadOnly) == 0, nullptr, capsule);
}

/// By DLPack's table of C functions, which names the producer's stream and runs no Python. None if that cannot be read.
inline py::object from_exchange(const py::handle& tensor, const py::handle& table) {
  if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") == 0) return py::none();
  const auto* exchange = py::reinterpret_borrow<py::capsule>(table).get_pointer<const dlpack::Exchange>();
  while (exchange != nullptr && exchange->version.major != dlpack::kMajorVersion) exchange = exchange->older;
  if (exchange == nullptr) return py::none();

  dlpack::VersionedTensor* held = nullptr;
  if (exchange->export_tensor(tensor.ptr(), &held) != 0) throw py::error_already_set();
  const py::capsule owner(held, [](void* pointer) {
    if (auto* self = static_cast<dlpack::VersionedTensor*>(pointer); self->release != nullptr) self->release(self);
  });
  const dlpack::Tensor& exported = checked(*held);
  Stream stream = nullptr;
  if (exported.device == dlpack::Cuda &&
      exchange->current_stream(exported.device, exported.device_number, &stream) != 0)
    throw py::error_already_set();
  return wrap(exported, (held->flags & dlpack::kReadOnly) == 0, stream, owner);
}

inline TensorView tensor_view(const Array& array, const std::string& what) {
  const DataType type = type_named(array.type, what);
  const Shape dense = row_major_strides(array.shape, static_cast<std::int64_t>(size_of(type)));
  for (std::size_t axis = 0; axis < dense.size(); ++axis)
    if (element_count(array.shape) > 0 && array.shape[axis] > 1 && array.strides[axis] != dense[axis])
      throw InputError(what + " is not contiguous in row-major order; make it so, as with .contiguous()");
  return {reinterpret_cast<void*>(array.data), type, array.shape, array.memory, reinterpret_cast<Stream>(array.stream)};
}

/// The format of pixels that lie at these steps from column to column, and from channel to channel.
inline std::optional<PixelFormat> format_of(std::int64_t channels, std::int64_t column, std::int64_t channel,
                                            bool bgr) {
  if (channels == 1) return column == 1 ? std::optional(PixelFormat::Grey) : std::nullopt;
  if (channel == 1 && column == 3) return bgr ? PixelFormat::Bgr : PixelFormat::Rgb;
  if (channel == 1 && column == 4) return bgr ? PixelFormat::Bgra : PixelFormat::Rgba;
  return column == 1 && channel > 0 && !bgr ? std::optional(PixelFormat::PlanarRgb) : std::nullopt;
}

/// _inputs.py has checked the type and the shape. The channels of a three-axis array are on `channel_axis`.
inline PictureView picture_view(const Array& array, int channel_axis, const std::string& color) {
  const bool is_flat = array.shape.size() == 2;
  const int rows = !is_flat && channel_axis == 0 ? 1 : 0;
  const std::int64_t channels = is_flat ? 1 : array.shape.at(channel_axis);
  const std::int64_t channel = is_flat ? 1 : array.strides.at(channel_axis);
  const std::int64_t height = array.shape.at(rows);
  const std::int64_t width = array.shape.at(rows + 1);
  // The stride of an axis of one element means nothing.
  const std::int64_t column = width > 1 ? array.strides.at(rows + 1) : channels > 1 && channel == 1 ? 3 : 1;
  const std::int64_t pitch = height > 1 ? array.strides.at(rows) : width * column;
  const std::optional<PixelFormat> format = format_of(channels, column, channel, color == "bgr");
  if (!format || array.type != "uint8" || pitch < width * column)
    throw InputError(
        "a picture on a GPU has rows of packed pixels, or planes of red, green and blue; make it so, as with "
        ".contiguous() on height x width x channels");

  const auto side = [](std::int64_t size) { return static_cast<int>(std::min<std::int64_t>(size, INT_MAX)); };
  const bool is_nv12 = color.starts_with("nv12");
  return {.pixels = reinterpret_cast<const std::uint8_t*>(array.data),
          .width = side(width),
          .height = side(is_nv12 ? height / 3 * 2 : height),
          .pitch = pitch,
          .format = is_nv12 ? PixelFormat::Nv12 : *format,
          .memory = array.memory,
          .stream = reinterpret_cast<Stream>(array.stream),
          .colours = color == "nv12-bt709" ? YuvColours::Bt709 : YuvColours::Bt601,
          .plane_pitch = channel};
}

}  // namespace lobula::python
