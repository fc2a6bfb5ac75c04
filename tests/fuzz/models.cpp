// A model is read, described, expanded into primitives and given its head: all that comes before a back end.
#include <cstring>

#include "base/hash.h"
#include "import/import.h"
#include "targets.h"
#include "vision/description/describe.h"
#include "vision/description/yaml.h"
#include "vision/heads/pipeline.h"

namespace lobula::fuzz {
namespace {

void load(const std::string& source, const ModelOptions& options = {}) {
  const Network network = load_network(source, options, Weights::Optional);
  DescribedNetwork described = describe_network(network, options);
  if (described.description.head && described.graph)
    pipeline::add_head(*described.graph, described.description, &network);
  to_yaml(described.description, options);
}

void load_pair(std::string_view bytes) {
  const std::size_t end = bytes.find('\0');
  ModelOptions options;
  if (end != std::string_view::npos) options.weights = saved("weights", bytes.substr(end + 1));
  load(saved("layers", bytes.substr(0, end)), options);
}

/// With its size and its checksums made right, a changed engine file gets past them. Its last section takes what is
/// left. The offsets are those of docs/engine-file.md.
std::string sealed(std::string file) {
  constexpr std::size_t kHeader = 88;
  constexpr std::size_t kEntry = 64;
  if (file.size() < kHeader) return file;
  std::uint32_t count = 0;
  std::memcpy(&count, &file[12], sizeof count);
  const std::uint64_t whole = file.size();
  std::memcpy(&file[16], &whole, sizeof whole);
  const auto seal = [&](std::size_t at, std::size_t from, std::size_t size) {
    file.replace(at, 32, content_hash(std::string_view(file).substr(from, size)));
  };
  const std::size_t table_end = kHeader + count * kEntry;
  for (std::size_t entry = kHeader, offset = table_end; entry < table_end && offset <= whole; entry += kEntry) {
    std::uint64_t size = whole - offset;
    if (entry + kEntry == table_end) std::memcpy(&file[entry + 24], &size, sizeof size);
    std::memcpy(&size, &file[entry + 24], sizeof size);
    seal(entry + 32, offset, size);
    offset += std::min(size, whole);
  }
  seal(24, kHeader, count * kEntry);
  seal(56, 0, 56);
  return file;
}

}  // namespace

void onnx(std::string_view bytes) { load(saved("model", bytes)); }
void darknet(std::string_view bytes) { load_pair(bytes); }
void caffe(std::string_view bytes) { load_pair(bytes); }
void engine_file(std::string_view bytes) { load(saved("model", sealed(std::string(bytes)))); }
void description(std::string_view bytes) { load(saved("model.yaml", bytes)); }

}  // namespace lobula::fuzz
