#include "support/onnx_writer.h"

#include "onnx.pb.h"

namespace lobula::test {
namespace {

int element_type(DataType type) {
  return type == DataType::Int64 ? onnx::TensorProto::INT64 : onnx::TensorProto::FLOAT;
}

void write_port(const NetworkPort& port, onnx::ValueInfoProto& proto) {
  proto.set_name(port.name);
  onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(element_type(port.type));
  for (const std::int64_t size : port.shape) type.mutable_shape()->add_dim()->set_dim_value(size);
}

void write_attribute(const std::string& name, const Attribute& value, onnx::AttributeProto& proto) {
  proto.set_name(name);
  if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&value)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*real);
  } else {
    proto.set_type(onnx::AttributeProto::INTS);
    for (const std::int64_t item : std::get<std::vector<std::int64_t>>(value)) proto.add_ints(item);
  }
}

void write_node(const NetworkNode& node, onnx::NodeProto& proto) {
  proto.set_op_type(node.type);
  proto.set_name(node.name);
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, value] : node.attributes) write_attribute(name, value, *proto.add_attribute());
}

void write_weight(const std::string& name, const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_name(name);
  proto.set_data_type(element_type(tensor.type()));
  for (const std::int64_t size : tensor.shape()) proto.add_dims(size);
  proto.set_raw_data(tensor.bytes().data(), tensor.bytes().size());
}

}  // namespace

std::string to_onnx(const Network& network) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(network.opset);
  for (const auto& [key, value] : network.metadata) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  onnx::GraphProto& graph = *model.mutable_graph();
  for (const NetworkPort& port : network.inputs) write_port(port, *graph.add_input());
  for (const NetworkPort& port : network.outputs) write_port(port, *graph.add_output());
  for (const NetworkNode& node : network.nodes) write_node(node, *graph.add_node());
  for (const auto& [name, tensor] : network.weights) write_weight(name, tensor, *graph.add_initializer());
  return model.SerializeAsString();
}

}  // namespace lobula::test
