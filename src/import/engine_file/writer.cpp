#include <algorithm>
#include <deque>

#include "graph/device_cache.h"
#include "graph/layer_precisions.h"
#include "import/engine_file/container.h"
#include "import/engine_file/engine_file.h"
#include "import/engine_file/fields.h"
#include "import/engine_file/names.h"

namespace lobula {
namespace {

using namespace engine_file;

/// Structured bindings name every field of what is stored, so that a new field cannot be left out unnoticed.
class Writer {
 public:
  void add_about() {
    FieldWriter out;
    out.dictionary({{"release", LOBULA_VERSION}});
    add(kAbout, false, std::move(out));
  }

  void add_network(const Network& network) {
    const auto& [source, opset, inputs, outputs, weights, nodes, metadata, device_cache, layers] = network;
    FieldWriter out;
    out.number(opset);
    out.list(inputs, [&](const NetworkPort& port) { write_port(out, port); });
    out.list(outputs, [&](const NetworkPort& port) { write_port(out, port); });
    out.list(weights, [&](const auto& weight) {
      out.text(weight.first);
      write_value(out, weight.second);
    });
    out.list(nodes, [&](const NetworkNode& node) { write_node(out, node); });
    out.dictionary(metadata);
    add(kNetwork, true, std::move(out));
    if (device_cache) add_device_cache(*device_cache);
    if (layers && (!layers->int8.empty() || !layers->fp32.empty())) add_layers(*layers);
  }

  std::span<const Section> sections() const { return sections_; }

 private:
  void add(std::string_view kind, bool required, FieldWriter fields) {
    sections_.push_back({kind, required, contents_.emplace_back(std::move(fields.bytes))});
  }

  void add_layers(const LayerPrecisions& layers) {
    const auto& [int8, fp32, from_noise] = layers;
    FieldWriter out;
    FieldWriter floors;
    floors.count(int8.size());
    out.list(int8, [&](const auto& layer) {
      const auto& [input, residual, input_means, input_floor, residual_floor] = layer.second;
      out.text(layer.first);
      out.numbers(input);
      out.numbers(residual);
      out.numbers(input_means);
      floors.text(layer.first);
      floors.number(input_floor);
      floors.number(residual_floor);
    });
    out.texts({fp32.begin(), fp32.end()});
    out.count(from_noise ? 1 : 0);
    add(kLayers, true, std::move(out));
    if (std::ranges::any_of(int8, [](const auto& layer) { return std::isfinite(layer.second.input_floor); }))
      add(kFloors, false, std::move(floors));
  }

  void add_device_cache(const DeviceCache& cache) {
    for (const auto& [gpu, entries] : cache.tuning) {
      FieldWriter out;
      out.text(gpu);
      out.dictionary(entries);
      add(kTuning, false, std::move(out));
    }
    for (const auto& [architecture, entries] : cache.kernels) {
      FieldWriter out;
      out.number<std::int32_t>(architecture);
      out.dictionary(entries);
      out.number<std::uint16_t>(cache.multiprocessors.contains(architecture) ? cache.multiprocessors.at(architecture)
                                                                             : 0);
      add(kKernels, false, std::move(out));
    }
  }

  static void write_port(FieldWriter& out, const NetworkPort& port) {
    const auto& [name, type, shape] = port;
    out.text(name);
    out.text(to_string(type));
    out.numbers(shape);
  }

  void write_node(FieldWriter& out, const NetworkNode& node) {
    const auto& [type, name, inputs, outputs, attributes, domain] = node;
    out.text(type);
    out.text(name);
    out.texts(inputs);
    out.texts(outputs);
    out.list(attributes, [&](const auto& attribute) {
      out.text(attribute.first);
      out.text(kAttributeKinds.at(attribute.second.index()));
      std::visit([&](const auto& value) { this->write_value(out, value); }, attribute.second);
    });
    out.text(domain);
  }

  void write_value(FieldWriter& out, std::int64_t value) { out.number(value); }
  void write_value(FieldWriter& out, float value) { out.number(value); }
  void write_value(FieldWriter& out, const std::string& value) { out.text(value); }
  template <class Number>
  void write_value(FieldWriter& out, const std::vector<Number>& values) {
    out.numbers(values);
  }
  void write_value(FieldWriter& out, const Tensor& tensor) {
    out.text(to_string(tensor.type()));
    out.numbers(tensor.shape());
    out.count(sections_.size());
    sections_.push_back({kTensor, true, {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()}});
  }

  std::vector<Section> sections_;  ///< They point into the network's tensors, and into contents_.
  std::deque<std::string> contents_;
};

}  // namespace

std::uint64_t write_engine_file(const std::filesystem::path& path, const Network& network) {
  Writer writer;
  writer.add_about();
  writer.add_network(network);
  return write_sections(path, writer.sections());
}

}  // namespace lobula
