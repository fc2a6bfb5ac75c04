#include "import/onnx/reader.h"

#include <onnx.pb.h>

#include <bit>
#include <set>
#include <unordered_map>

#include "base/dispatch.h"
#include "base/files.h"
#include "base/limits.h"
#include "import/bfloat.h"
#include "import/context.h"
#include "import/instantiate.h"
#include "import/onnx/element_type.h"
#include "import/onnx/external_data.h"

namespace lobula {
namespace {

using Path = std::filesystem::path;

static_assert(std::endian::native == std::endian::little, "ONNX's raw bytes are copied as they are");

void require_elements(const Shape& shape, std::size_t units_each, std::size_t units, std::string_view unit) {
  if (const std::size_t needed = element_count(shape) * units_each; units != needed)
    fail<ModelError>("the shape {} needs {} {}, not {}; export the model again", to_string(shape), needed, unit, units);
}

template <class T, class List>
Tensor from_list(const Shape& shape, const List& list) {
  require_elements(shape, 1, list.size(), "values");
  Tensor tensor(data_type_of<T>(), shape);
  std::ranges::copy(list, tensor.values<T>().begin());
  return tensor;
}

Tensor from_lists(const onnx::TensorProto& proto, DataType type, const Shape& shape) {
  if (type == DataType::Float32) return from_list<float>(shape, proto.float_data());
  if (type == DataType::Float64) return from_list<double>(shape, proto.double_data());
  if (type == DataType::Int64) return from_list<std::int64_t>(shape, proto.int64_data());
  const Tensor words = from_list<std::int32_t>(shape, proto.int32_data());
  if (type != DataType::Float16) return words.cast(type);
  Tensor halves(type, shape);
  for (std::size_t i = 0; i < halves.size(); ++i) halves.values<Half>()[i].bits = words.values<std::int32_t>()[i];
  return halves;
}

std::map<std::string, std::string> to_map(
    const google::protobuf::RepeatedPtrField<onnx::StringStringEntryProto>& list) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : list) entries[entry.key()] = entry.value();
  return entries;
}

/// The elements as the file has them, taken to be of `type`.
Tensor read_elements(const onnx::TensorProto& proto, DataType type, const Path& model) {
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    return read_external_data(model, to_map(proto.external_data()), type, shape);
  if (proto.raw_data().empty()) return from_lists(proto, type, shape);
  require_elements(shape, size_of(type), proto.raw_data().size(), "bytes");
  Tensor tensor(type, shape);
  std::ranges::copy(std::as_bytes(std::span(proto.raw_data())), tensor.bytes().begin());
  return tensor;
}

Tensor read_tensor(const onnx::TensorProto& proto, const Path& model) {
  const DataType type = element_type(proto.data_type());
  // A file may hold any byte, which a bool may not.
  if (type == DataType::Bool) return read_elements(proto, DataType::UInt8, model).cast(type);
  if (proto.data_type() != onnx::TensorProto::BFLOAT16) return read_elements(proto, type, model);
  return widen_bfloats(read_elements(proto, DataType::Float16, model));
}

NetworkPort read_port(const onnx::ValueInfoProto& proto) {
  return in_context(fmt::format("'{}'", proto.name()), [&] {
    if (proto.has_type() && !proto.type().has_tensor_type())
      fail<ModelError>("is not a tensor, but a sequence or the like; export the model with plain tensors at both ends");
    const auto& tensor = proto.type().tensor_type();
    NetworkPort port{proto.name()};
    if (tensor.elem_type() != onnx::TensorProto::UNDEFINED) port.type = element_type(tensor.elem_type());
    for (const auto& axis : tensor.shape().dim())
      port.shape.push_back(axis.has_dim_value() && axis.dim_value() >= 0 ? axis.dim_value() : -1);
    return port;
  });
}

Attribute read_attribute(const onnx::AttributeProto& proto, const Path& model) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT: return proto.i();
    case onnx::AttributeProto::FLOAT: return proto.f();
    case onnx::AttributeProto::INTS: return std::vector<std::int64_t>(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS: return std::vector<float>(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::TENSOR: return read_tensor(proto.t(), model);
    // Other subgraphs than those of If stay as empty text, which whatever reads them then refuses.
    default: return proto.s();
  }
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

NetworkNode read_node(const onnx::NodeProto& proto, const Path& model) {
  NetworkNode node{proto.op_type(),
                   proto.name(),
                   {proto.input().begin(), proto.input().end()},
                   {proto.output().begin(), proto.output().end()}};
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
  if (!is_standard(proto.domain())) node.domain = proto.domain();
  in_context(fmt::format("node '{}' ({})", node.name, node.type), [&] {
    for (const auto& attribute : proto.attribute())
      node.attributes[attribute.name()] = read_attribute(attribute, model);
  });
  return node;
}

/// From the names that a branch and those around it define, to their names in the network.
using Scope = std::map<std::string, std::string>;

std::string name_in(const Scope& scope, const std::string& name) {
  return scope.contains(name) ? scope.at(name) : name;
}

/// An If's branches join the network's own nodes, and it gets their outputs as further inputs.
// NOLINTNEXTLINE(misc-no-recursion): protobuf limits the depth.
void read_nodes(const onnx::GraphProto& graph, const Scope& scope, bool in_branch, const Path& model,
                Network& network) {
  for (const auto& proto : graph.node()) {
    NetworkNode node = read_node(proto, model);
    for (auto* names : {&node.inputs, &node.outputs})
      for (std::string& name : *names) name = name_in(scope, name);
    if (in_branch) node.attributes[kInBranch] = 1;
    for (const std::string side : {"then_branch", "else_branch"}) {
      const auto attribute = std::ranges::find(proto.attribute(), side, &onnx::AttributeProto::name);
      if (node.type != "If" || node.outputs.empty() || attribute == proto.attribute().end()) continue;
      const onnx::GraphProto& branch = attribute->g();
      Scope inner = scope;
      const auto define = [&](const std::string& name) {
        return inner[name] = fmt::format("{}/{}/{}", node.outputs[0], side, name);
      };
      for (const auto& weight : branch.initializer())
        network.weights[define(weight.name())] = read_tensor(weight, model);
      for (const auto& other : branch.node())
        for (const std::string& output : other.output())
          if (!output.empty()) define(output);
      read_nodes(branch, inner, true, model, network);
      for (const auto& output : branch.output()) node.inputs.push_back(name_in(inner, output.name()));
      node.attributes.erase(side);
    }
    network.nodes.push_back(std::move(node));
  }
  if (std::ssize(network.nodes) > limits::kGraphNodes)
    fail<ModelError>("its nodes are over the limit of {}; simplify the model", limits::kGraphNodes);
}

/// Graph editors leave nodes in any order. Those already in a sound order keep it.
std::vector<NetworkNode> in_running_order(std::vector<NetworkNode> nodes) {
  std::unordered_map<std::string, std::size_t> producers;
  for (std::size_t i = 0; i < nodes.size(); ++i)
    for (const std::string& output : nodes[i].outputs)
      if (!output.empty() && !producers.emplace(output, i).second)
        fail<ModelError>("two nodes write '{}'; export the model again", output);

  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::vector<std::size_t> awaited(nodes.size());
  std::set<std::size_t> ready;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& input : nodes[i].inputs) {
      if (!producers.contains(input)) continue;
      readers[producers.at(input)].push_back(i);
      ++awaited[i];
    }
    if (awaited[i] == 0) ready.insert(i);
  }

  std::vector<NetworkNode> sorted;
  while (!ready.empty()) {
    const std::size_t next = ready.extract(ready.begin()).value();
    sorted.push_back(std::move(nodes[next]));
    for (const std::size_t reader : readers[next])
      if (--awaited[reader] == 0) ready.insert(reader);
  }
  for (std::size_t i = 0; i < nodes.size(); ++i)
    if (awaited[i] > 0) fail<ModelError>("node '{}' waits on a cycle of nodes; export the model again", nodes[i].name);
  return sorted;
}

onnx::ModelProto parse_model(const Path& path) {
  const std::string bytes = read_file(path, limits::kModelFileBytes);
  onnx::ModelProto model;
  if (model.ParseFromString(bytes) && model.has_graph() && model.opset_import_size() > 0) return model;
  if (!bytes.starts_with('\x08'))  // The tag of the first field, ir_version.
    fail<ModelError>("is not a model that Lobula reads; give an ONNX file, a Darknet cfg or a Caffe prototxt");
  fail<ModelError>("starts as an ONNX model, but is cut off or damaged (it has {} bytes); download or export it again",
                   bytes.size());
}

void announce_external_data(const onnx::GraphProto& graph, const NeedsFile& needs_file) {
  std::set<std::string> locations;
  const auto note = [&](const onnx::TensorProto& tensor) {
    if (tensor.data_location() == onnx::TensorProto::EXTERNAL)
      locations.insert(to_map(tensor.external_data())["location"]);
  };
  for (const auto& weight : graph.initializer()) note(weight);
  for (const auto& node : graph.node())
    for (const auto& attribute : node.attribute()) note(attribute.t());
  for (const std::string& location : locations) needs_file(location);
}

Network read_model(const Path& path, const NeedsFile& needs_file) {
  onnx::ModelProto model = parse_model(path);
  onnx::GraphProto& graph = *model.mutable_graph();
  if (graph.node_size() > limits::kGraphNodes)
    fail<ModelError>("its {} nodes are over the limit of {}; simplify the model", graph.node_size(),
                     limits::kGraphNodes);
  if (graph.sparse_initializer_size() > 0) fail<ModelError>("has sparse weights; export the model with dense ones");
  if (needs_file) announce_external_data(graph, needs_file);

  Network network{.source = path.string(), .metadata = to_map(model.metadata_props())};
  for (const auto& opset : model.opset_import())
    if (is_standard(opset.domain())) network.opset = opset.version();
  for (onnx::TensorProto& weight : *graph.mutable_initializer()) {
    network.weights[weight.name()] =
        in_context(fmt::format("weight '{}'", weight.name()), [&] { return read_tensor(weight, path); });
    onnx::TensorProto().Swap(&weight);  // So that the weights are never all held twice.
  }
  for (const auto& input : graph.input())
    if (!network.weights.contains(input.name())) network.inputs.push_back(read_port(input));
  for (const auto& output : graph.output()) network.outputs.push_back(read_port(output));
  if (network.outputs.empty()) fail<ModelError>("has no outputs; export the model again");
  read_nodes(graph, {}, false, path, network);
  network.nodes = in_running_order(std::move(network.nodes));
  return network;
}

}  // namespace

Network read_onnx(const Path& path, const NeedsFile& needs_file) {
  return in_context(path.string(), [&] { return read_model(path, needs_file); });
}

Tensor read_onnx_tensor(const Path& path) {
  return in_context(path.string(), [&] {
    onnx::TensorProto proto;
    if (!proto.ParseFromString(read_file(path, limits::kModelFileBytes))) fail<ModelError>("is not an ONNX tensor");
    return read_tensor(proto, path);
  });
}

}  // namespace lobula
