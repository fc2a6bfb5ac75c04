#include "import/onnx/external_data.h"

#include <charconv>
#include <fstream>

#include "base/fail.h"

namespace lobula {
namespace {

namespace fs = std::filesystem;
using Entries = std::map<std::string, std::string>;

std::uint64_t number(const Entries& entries, const std::string& key, std::uint64_t otherwise) {
  if (!entries.contains(key)) return otherwise;
  const std::string& text = entries.at(key);
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size())
    fail<ModelError>("the {} of its external data, '{}', is not a count of bytes; export the model again", key, text);
  return value;
}

bool leads_out(const fs::path& relative) {
  return relative.empty() || relative.is_absolute() || *relative.lexically_normal().begin() == "..";
}

fs::path locate(const fs::path& model, const std::string& location) {
  if (!leads_out(location)) {
    const fs::path folder = fs::absolute(model).parent_path();
    std::error_code error;
    fs::path file = fs::canonical(folder / location, error);
    if (error || !is_regular_file(file))
      fail<ModelError>("its data is in '{}', which is missing; copy that file beside the model", location);
    // In a download cache, the model and its data are both links into another folder.
    for (const fs::path& allowed : {fs::canonical(folder), fs::canonical(model).parent_path()})
      if (!leads_out(file.lexically_relative(allowed))) return file;
  }
  fail<ModelError>("its data is in '{}', which is outside the model's folder; save the model with its data beside it",
                   location);
}

}  // namespace

Tensor read_external_data(const fs::path& model, const Entries& entries, DataType type, const Shape& shape) {
  const std::string location = entries.contains("location") ? entries.at("location") : "";
  const fs::path path = locate(model, location);
  const std::uint64_t needed = element_count(shape) * size_of(type);
  const std::uint64_t offset = number(entries, "offset", 0);
  if (const std::uint64_t length = number(entries, "length", needed); length != needed)
    fail<ModelError>("the shape {} needs {} bytes, not {}; export the model again", to_string(shape), needed, length);
  if (const std::uint64_t size = file_size(path); offset > size || needed > size - offset)
    fail<ModelError>("needs {} bytes from offset {} of '{}', which has only {}; download that file again", needed,
                     offset, location, size);

  Tensor tensor(type, shape);
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  if (!file.read(reinterpret_cast<char*>(tensor.bytes().data()), std::ssize(tensor.bytes())))
    fail<FileError>("{}: cannot be read; check its permissions", path.string());
  return tensor;
}

}  // namespace lobula
