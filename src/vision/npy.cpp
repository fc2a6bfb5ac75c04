// The layout: magic, version (2 bytes), header length (2 bytes in version 1, else 4), header, elements. The header is a
// Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (1, 3), }
#include "lobula/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/strides.h"

namespace lobula {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
/// In the order of DataType.
constexpr std::array<std::string_view, 8> kTypeCodes{"f4", "f2", "f8", "i8", "i4", "i1", "u1", "b1"};

[[noreturn]] void fail_on_header() { fail<InputError>("the .npy header is cut off or damaged; save the array again"); }

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header from the value of `key` on.
std::string_view field(std::string_view header, std::string_view key) {
  const std::size_t start = header.find(key);
  const std::size_t colon = header.find(':', start);
  if (colon == std::string_view::npos) fail_on_header();
  return skip(header.substr(colon + 1), " ");
}

DataType parse_type(std::string_view description) {
  const auto* code = std::ranges::find(kTypeCodes, skip(description, "<>|="));
  if (code == kTypeCodes.end())
    fail<InputError>("the element type '{}' is not supported; convert the array with .astype('float32')",
                     description.starts_with('[') ? "record" : description.substr(0, 16));
  return static_cast<DataType>(code - kTypeCodes.begin());
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) fail_on_header();
  Shape shape;
  for (text = skip(text, "( "); !text.starts_with(')');) {
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
    if (error != std::errc{} || size < 0) fail_on_header();
    if (std::ssize(shape) == limits::kTensorAxes)
      fail<InputError>("the array is over the limit of {} axes; reshape it", limits::kTensorAxes);
    shape.push_back(size);
    text = skip(text.substr(end - text.data()), "L, ");  // Python 2 wrote 3L.
  }
  return shape;
}

Tensor decode_npy(std::string_view file) {
  if (file.starts_with("PK")) fail<InputError>("this is an .npz archive; save each array by itself with numpy.save");
  if (!file.starts_with(kMagic)) fail<InputError>("this is not a .npy file; write it with numpy.save");
  if (file.size() < 12) fail_on_header();
  const std::size_t header_start = file[6] == 1 ? 10 : 12;
  std::uint32_t header_size = 0;
  std::memcpy(&header_size, &file[8], header_start - 8);
  if (header_size > file.size() - header_start) fail_on_header();
  const std::string_view header = file.substr(header_start, header_size);
  const std::string_view elements = file.substr(header_start + header_size);

  std::string_view description = skip(field(header, "descr"), "'\"");
  description = description.substr(0, description.find_first_of("'\""));
  const DataType type = parse_type(description);
  const Shape shape = parse_shape(field(header, "shape"));
  const std::size_t element_bytes = size_of(type);
  if (const std::size_t expected = element_count(shape) * element_bytes; elements.size() != expected)
    fail<InputError>("a {} array of shape {} takes {} bytes, but the file holds {}; save the array again",
                     to_string(type), to_string(shape), expected, elements.size());

  Tensor tensor(type, shape);
  const std::span<std::byte> to = tensor.bytes();
  const auto* from = reinterpret_cast<const std::byte*>(elements.data());
  if (field(header, "fortran_order").starts_with("True") && !to.empty()) {
    Strides strides = dense_strides(Shape(shape.rbegin(), shape.rend()));
    std::ranges::reverse(strides);
    copy_strided(shape, element_bytes, from, strides, to.data(), dense_strides(shape));
  } else {
    std::copy_n(from, to.size(), to.data());
  }
  if (description.starts_with('>'))
    for (std::size_t i = 0; i < to.size(); i += element_bytes) std::ranges::reverse(to.subspan(i, element_bytes));
  if (type == DataType::Bool)  // NumPy takes any byte but zero for true; C++ allows only 1.
    for (std::byte& truth : to) truth = std::min(truth, std::byte{1});
  return tensor;
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) {
  const std::string file = read_file(path, limits::kTensorFileBytes);
  try {
    return decode_npy(file);
  } catch (const Error& error) {
    fail<InputError>("{}: {}", path.string(), error.what());
  }
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   size_of(tensor.type()) == 1 ? '|' : '<',
                                   kTypeCodes.at(static_cast<std::size_t>(tensor.type())), sizes);
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';  // Elements start at a multiple of 64 bytes.
  const std::array<char, 4> version_and_size{1, 0, static_cast<char>(header.size()),
                                             static_cast<char>(header.size() >> 8)};
  AtomicFile file(path);
  file.write(kMagic);
  file.write({version_and_size.data(), version_and_size.size()});
  file.write(header);
  file.write({reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
  file.commit();
}

}  // namespace lobula
