#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace lobula {

enum class DataType : std::uint8_t { Float32, Float16, Float64, Int64, Int32, Int8, UInt8, Bool };

/// NumPy's name for the type, such as "float32".
std::string_view to_string(DataType type);
std::size_t size_of(DataType type);

/// An IEEE 754 half-precision number. Conversion rounds to nearest, ties to even.
struct Half {
  Half() = default;
  explicit Half(float value);
  explicit operator float() const;

  std::uint16_t bits = 0;
};

template <class T>
constexpr DataType data_type_of() {
  if constexpr (std::is_same_v<T, float>) return DataType::Float32;
  if constexpr (std::is_same_v<T, Half>) return DataType::Float16;
  if constexpr (std::is_same_v<T, double>) return DataType::Float64;
  if constexpr (std::is_same_v<T, std::int64_t>) return DataType::Int64;
  if constexpr (std::is_same_v<T, std::int32_t>) return DataType::Int32;
  if constexpr (std::is_same_v<T, std::int8_t>) return DataType::Int8;
  if constexpr (std::is_same_v<T, std::uint8_t>) return DataType::UInt8;
  if constexpr (std::is_same_v<T, bool>) return DataType::Bool;
}

using Shape = std::vector<std::int64_t>;

/// Such as "1x3x640x640", with "?" for a negative size and "scalar" for no axes.
std::string to_string(const Shape& shape);
/// Throws ModelError for a negative size, and past the limit on one tensor's elements.
std::int64_t element_count(const Shape& shape);

/// A dense, row-major array in host memory. Copies share their elements.
class Tensor {
 public:
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DataType type, Shape shape);

  template <class T>
  static Tensor from(Shape shape, const std::vector<T>& values) {
    Tensor tensor(data_type_of<T>(), std::move(shape));
    tensor.require_size(values.size());
    std::copy(values.begin(), values.end(), tensor.values<T>().begin());
    return tensor;
  }

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::size_t size() const { return size_; }

  std::span<std::byte> bytes() { return {storage_.get(), size_ * size_of(type_)}; }
  std::span<const std::byte> bytes() const { return {storage_.get(), size_ * size_of(type_)}; }

  /// Throws InputError unless T is the tensor's type.
  template <class T>
  std::span<T> values() {
    require_type(data_type_of<T>());
    return {reinterpret_cast<T*>(storage_.get()), size_};
  }
  template <class T>
  std::span<const T> values() const {
    require_type(data_type_of<T>());
    return {reinterpret_cast<const T*>(storage_.get()), size_};
  }

  /// The same elements, shared, under another shape.
  Tensor reshaped(Shape shape) const;
  /// Shares the elements if the type is already right. Floats truncate to integers, saturating. A Boolean
  /// byte other than 0 becomes 1.
  Tensor cast(DataType type) const;

 private:
  void require_type(DataType type) const;
  void require_size(std::size_t count) const;

  DataType type_ = DataType::Float32;
  Shape shape_{0};
  std::size_t size_ = 0;
  std::shared_ptr<std::byte> storage_;
};

}  // namespace lobula
