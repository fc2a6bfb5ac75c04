#include "lobula/tensor.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "base/convert.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "base/limits.h"

namespace lobula {

std::string_view to_string(DataType type) {
  constexpr std::array kNames{"float32", "float16", "float64", "int64", "int32", "int8", "uint8", "bool"};
  return kNames.at(static_cast<std::size_t>(type));
}

std::size_t size_of(DataType type) {
  return dispatch(type, [](auto zero) { return sizeof zero; });
}

Half::Half(float value) {
  const auto word = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = word & 0x7fffffffU;
  std::uint32_t result = 0;
  if (magnitude > 0x7f800000U) {
    result = 0x7e00;
  } else if (magnitude >= 0x47800000U) {  // 65536
    result = 0x7c00;
  } else if (magnitude < 0x38800000U) {
    // Below 2^-14, adding 0.5 leaves the rounded count of 2^-24 steps in the low bits.
    result = std::bit_cast<std::uint32_t>(std::fabs(value) + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
  } else {
    result = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
  }
  bits = static_cast<std::uint16_t>((word >> 16 & 0x8000U) | result);
}

Half::operator float() const {
  const std::uint32_t magnitude = bits & 0x7fffU;
  float value = static_cast<float>(magnitude) * 0x1p-24F;
  if (magnitude >= 0x400) value = std::bit_cast<float>((magnitude << 13) + ((magnitude >= 0x7c00 ? 224U : 112U) << 23));
  return (bits & 0x8000U) != 0 ? -value : value;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) {
    if (!text.empty()) text += 'x';
    text += size < 0 ? "?" : std::to_string(size);
  }
  return shape.empty() ? "scalar" : text;
}

std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;  // Of the non-empty axes, so that strides cannot overflow either.
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) fail<ModelError>("the shape {} has a negative size", to_string(shape));
    if (size > limits::kTensorElements / count)
      fail<ModelError>("a tensor of shape {} is over the limit of {} elements; use a smaller size or batch",
                       to_string(shape), limits::kTensorElements);
    empty |= size == 0;
    count *= std::max<std::int64_t>(size, 1);
  }
  return empty ? 0 : count;
}

Tensor::Tensor(DataType type, Shape shape) : type_(type), shape_(std::move(shape)), size_(element_count(shape_)) {
  // calloc leaves large blocks untouched until they are written.
  storage_.reset(static_cast<std::byte*>(std::calloc(std::max<std::size_t>(size_, 1), size_of(type))), std::free);
  if (!storage_) fail<Error>("out of memory for a tensor of shape {}; use a smaller size or batch", to_string(shape_));
}

Tensor Tensor::reshaped(Shape shape) const {
  require_size(element_count(shape));
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Tensor Tensor::cast(DataType type) const {
  const auto is_flag = [](std::byte byte) { return byte <= std::byte{1}; };
  if (type == type_ && (type != DataType::Bool || std::ranges::all_of(bytes(), is_flag))) return *this;
  Tensor result(type, shape_);
  if (type_ == DataType::Bool) {  // In a file or a request, any byte but 0 is true.
    dispatch(type, [&]<class To>(To /*zero*/) {
      std::ranges::transform(bytes(), result.values<To>().begin(),
                             [](std::byte flag) { return convert<To, bool>(flag != std::byte{0}); });
    });
    return result;
  }
  dispatch(type_, [&](auto from) {
    dispatch(type, [&](auto to) {
      using From = decltype(from);
      using To = decltype(to);
      const auto source = values<From>();
      std::transform(source.begin(), source.end(), result.values<To>().begin(), convert<To, From>);
    });
  });
  return result;
}

void Tensor::require_type(DataType type) const {
  if (type != type_) fail<InputError>("the tensor holds {}, not {}; cast it first", to_string(type_), to_string(type));
}

void Tensor::require_size(std::size_t count) const {
  if (count != size_) fail<InputError>("a tensor of shape {} has {} elements, not {}", to_string(shape_), size_, count);
}

}  // namespace lobula
