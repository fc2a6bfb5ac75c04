#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "graph/device_cache.h"
#include "graph/layer_precisions.h"
#include "import/context.h"
#include "import/engine_file/container.h"
#include "import/engine_file/engine_file.h"
#include "import/engine_file/fields.h"
#include "import/engine_file/names.h"

namespace lobula {
namespace {

using namespace engine_file;

LayerPrecisions read_layers(FieldReader& in) {
  const auto numbers = [&](float lowest) {
    std::vector<float> all = in.numbers<float>();
    if (!std::ranges::all_of(all, [&](float number) { return std::isfinite(number) && number > lowest; }))
      fail_damaged("an INT8 scale is out of range");
    return all;
  };
  LayerPrecisions layers{in.named([&] { return Int8Layer{numbers(0), numbers(0), numbers(-INFINITY)}; })};
  for (std::string& name : in.texts()) layers.fp32.insert(std::move(name));
  layers.from_noise = in.count() != 0;
  return layers;
}

void read_floors(FieldReader& in, LayerPrecisions* layers) {
  for (const auto& [name, floors] : in.named([&] { return std::pair{in.number<float>(), in.number<float>()}; })) {
    const bool sound = floors.first >= 0 && floors.second >= 0 && layers != nullptr && layers->int8.contains(name);
    if (!sound) fail_damaged("an INT8 floor is out of range, or has no layer");
    Int8Layer& layer = layers->int8.at(name);
    std::tie(layer.input_floor, layer.residual_floor) = floors;
  }
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : file_(path), tensors_read_(file_.entries().size()) {}

  Network read() && {
    std::vector<std::string> networks;
    DeviceCache cache;
    std::shared_ptr<LayerPrecisions> layers;
    for (const SectionReader::Entry& entry : file_.entries()) {
      if (entry.kind == kTensor) continue;
      std::string bytes = file_.read(entry);
      FieldReader in(bytes);
      if (entry.kind == kAbout) {
        release_ = in.dictionary()["release"];
      } else if (entry.kind == kNetwork) {
        networks.push_back(std::move(bytes));
      } else if (entry.kind == kTuning) {
        DeviceCache::Entries& entries = cache.tuning[in.text()];
        entries = in.dictionary();
      } else if (entry.kind == kKernels) {
        const auto architecture = in.number<std::int32_t>();
        cache.kernels[architecture] = in.dictionary();
        if (const int count = in.number<std::uint16_t>(); count > 0) cache.multiprocessors[architecture] = count;
      } else if (entry.kind == kLayers) {
        layers = std::make_shared<LayerPrecisions>(read_layers(in));
      } else if (entry.kind == kFloors) {
        read_floors(in, layers.get());
      } else if (entry.required) {
        fail_newer("section", entry.kind);
      }
    }
    if (networks.size() != 1) fail_damaged(fmt::format("it holds {} networks, not one", networks.size()));
    Network network = read_network(FieldReader(networks[0]));
    network.device_cache = std::make_shared<const DeviceCache>(std::move(cache));
    network.layers = layers;
    return network;
  }

 private:
  [[noreturn]] void fail_newer(std::string_view what, std::string_view name) const {
    fail<ModelError>("is an engine file from a newer release ({:.20}), with the {} '{:.20}'; update Lobula", release_,
                     what, name);
  }

  Network read_network(FieldReader in) {
    Network network{.opset = in.number<std::int64_t>(),
                    .inputs = in.list([&] { return read_port(in); }),
                    .outputs = in.list([&] { return read_port(in); }),
                    .weights = in.named([&] { return read_tensor(in); })};
    const std::uint64_t nodes = in.count();
    if (nodes > limits::kGraphNodes)
      fail<ModelError>("its {} nodes are over the limit of {}; simplify the model", nodes, limits::kGraphNodes);
    while (network.nodes.size() < nodes)
      network.nodes.push_back(
          {in.text(), in.text(), in.texts(), in.texts(), in.named([&] { return read_attribute(in); }), in.text()});
    network.metadata = in.dictionary();
    return network;
  }

  DataType read_type(FieldReader& in) const {
    const std::string name = in.text();
    for (const DataType type : kDataTypes)
      if (to_string(type) == name) return type;
    fail_newer("data type", name);
  }

  NetworkPort read_port(FieldReader& in) const { return {in.text(), read_type(in), in.numbers<std::int64_t>()}; }

  Attribute read_attribute(FieldReader& in) {
    const std::string kind = in.text();
    if (kind == "int") return in.number<std::int64_t>();
    if (kind == "float") return in.number<float>();
    if (kind == "text") return in.text();
    if (kind == "ints") return in.numbers<std::int64_t>();
    if (kind == "floats") return in.numbers<float>();
    if (kind == "tensor") return read_tensor(in);
    fail_newer("kind of attribute", kind);
  }

  /// Each section serves one tensor, so the tensors together are never larger than the file.
  Tensor read_tensor(FieldReader& in) {
    const DataType type = read_type(in);
    const Shape shape = in.numbers<std::int64_t>();
    const std::uint64_t index = in.count();
    if (index >= tensors_read_.size() || tensors_read_[index] || file_.entries()[index].kind != kTensor ||
        file_.entries()[index].size != element_count(shape) * size_of(type))
      fail_damaged("a tensor does not match its section");
    tensors_read_[index] = true;
    Tensor tensor(type, shape);
    file_.read_into(file_.entries()[index], {reinterpret_cast<char*>(tensor.bytes().data()), tensor.bytes().size()});
    if (type == DataType::Bool &&
        std::ranges::any_of(tensor.bytes(), [](std::byte byte) { return byte > std::byte{1}; }))
      fail_damaged("a Boolean is neither 0 nor 1");
    return tensor;
  }

  SectionReader file_;
  std::vector<bool> tensors_read_;
  std::string release_ = "unknown";
};

}  // namespace

bool is_engine_file(const std::filesystem::path& path) {
  if (std::error_code absent; !is_regular_file(path, absent)) return false;
  std::string head(8, '\0');
  head.resize(std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head)).gcount());
  return has_signature(head);
}

Network read_engine_file(const std::filesystem::path& path) {
  Network network = in_context(path.string(), [&] { return Reader(path).read(); });
  network.source = path.string();
  return network;
}

}  // namespace lobula
