// The layout: the header's length (8 bytes), a JSON header, then the tensors' bytes. All is little-endian.
#include "import/transformers/safetensors.h"

#include <array>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/limits.h"
#include "import/bfloat.h"
#include "import/context.h"

namespace lobula {
namespace {

constexpr std::int64_t kLengthBytes = 8;
/// In the order of DataType.
constexpr std::array<std::string_view, 7> kTypeNames{"F32", "F16", "F64", "I64", "I32", "I8", "U8"};

struct Entry {
  std::string name;
  DataType type = DataType::Float32;
  bool is_bfloat = false;  ///< Then `type` is Float16, which has the same size.
  Shape shape;
  std::int64_t begin = 0;  ///< In bytes from the header's end.
  std::int64_t end = 0;
};

Entry parse_entry(const std::string& name, const nlohmann::json& fields) {
  const auto type_name = fields.at("dtype").get<std::string>();
  const bool is_bfloat = type_name == "BF16";
  const auto* type = std::ranges::find(kTypeNames, is_bfloat ? "F16" : type_name);
  if (type == kTypeNames.end())
    fail<ModelError>("'{}' has the unsupported type {}; save the weights as F32, F16 or BF16", name, type_name);
  const nlohmann::json& offsets = fields.at("data_offsets");
  Entry entry{name,
              static_cast<DataType>(type - kTypeNames.begin()),
              is_bfloat,
              fields.at("shape").get<Shape>(),
              offsets.at(0).get<std::int64_t>(),
              offsets.at(1).get<std::int64_t>()};
  const std::int64_t bytes = element_count(entry.shape) * static_cast<std::int64_t>(size_of(entry.type));
  if (entry.begin < 0 || entry.end < entry.begin || entry.end - entry.begin != bytes)
    fail<ModelError>("'{}' of shape {} takes {} bytes, but lies from {} to {}; save the model again", name,
                     to_string(entry.shape), bytes, entry.begin, entry.end);
  return entry;
}

/// In the file's order. Tensors must fill the data exactly, which also keeps memory within the file's size.
std::vector<Entry> parse_header(const std::string& text, std::int64_t data_bytes) {
  std::vector<Entry> entries;
  try {
    const auto header = nlohmann::json::parse(text);
    for (const auto& [name, fields] : header.get_ref<const nlohmann::json::object_t&>())
      if (name != "__metadata__") entries.push_back(parse_entry(name, fields));
  } catch (const nlohmann::json::exception& error) {
    fail<ModelError>("the header is damaged ({:.200}); download or save the file again", error.what());
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  std::int64_t position = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != position)
      fail<ModelError>("'{}' overlaps another tensor or follows a gap; save the model again", entry.name);
    position = entry.end;
  }
  if (position != data_bytes)
    fail<ModelError>("the tensors take {} bytes, but the file holds {}: it is cut off or damaged; download it again",
                     position, data_bytes);
  return entries;
}

std::map<std::string, Tensor> read_tensors(std::istream& file, std::int64_t file_bytes) {
  std::int64_t header_bytes = 0;
  file.read(reinterpret_cast<char*>(&header_bytes), kLengthBytes);
  if (header_bytes <= 0 || header_bytes > std::min(file_bytes - kLengthBytes, limits::kJsonBytes))
    fail<ModelError>("this is not a safetensors file, or only its start; download it again (in Git: `git lfs pull`)");
  std::string header(header_bytes, '\0');
  file.read(header.data(), header_bytes);

  std::map<std::string, Tensor> tensors;
  for (const Entry& entry : parse_header(header, file_bytes - kLengthBytes - header_bytes)) {
    Tensor tensor(entry.type, entry.shape);
    if (!file.read(reinterpret_cast<char*>(tensor.bytes().data()), entry.end - entry.begin))
      fail<ModelError>("reading failed at '{}'; check the disk", entry.name);
    tensors[entry.name] = entry.is_bfloat ? widen_bfloats(tensor) : tensor;
  }
  return tensors;
}

}  // namespace

std::map<std::string, Tensor> read_safetensors(const std::filesystem::path& path) {
  std::error_code error;
  const auto size = static_cast<std::int64_t>(std::filesystem::file_size(path, error));
  if (error) fail<FileError>("{}: {}; save the model with save_pretrained()", path.string(), error.message());
  if (size > limits::kWeightFileBytes)
    fail<FileError>("{}: its {} bytes are over the limit of {}", path.string(), size, limits::kWeightFileBytes);
  std::ifstream file(path, std::ios::binary);
  if (!file) fail<FileError>("{}: cannot be read: {}", path.string(), std::generic_category().message(errno));
  return in_context(path.string(), [&] { return read_tensors(file, size); });
}

}  // namespace lobula
