#include "import/builder.h"

#include "base/limits.h"
#include "import/operators/table.h"

namespace lobula {

using Name = NetworkBuilder::Name;

void NetworkBuilder::input(const Name& name, const Shape& shape) {
  values_[name] = trial_.add_input(name, {DataType::Float32, shape});
  network.inputs.push_back({name, DataType::Float32, shape});
  network.inputs.back().shape.at(0) = -1;
}

Name NetworkBuilder::node(const std::string& type, std::vector<Name> inputs, Attributes attributes) {
  if (std::ssize(network.nodes) == limits::kGraphNodes)
    fail<ModelError>("the network is over the limit of {} nodes", limits::kGraphNodes);
  unpublished_ = fresh_name();
  network.nodes.push_back({type, layer_, std::move(inputs), {unpublished_}, std::move(attributes)});
  return unpublished_;
}

Name NetworkBuilder::constant(Tensor tensor) {
  Name name = fresh_name();
  network.weights[name] = std::move(tensor);
  return name;
}

Name NetworkBuilder::affine(Name x, float factor, float offset) {
  if (factor != 1) x = node("Mul", {x, scalar(factor)});
  return offset != 0 ? node("Add", {x, scalar(offset)}) : x;
}

Name NetworkBuilder::slice(const Name& x, std::int64_t axis, std::int64_t start, std::int64_t end) {
  return node("Slice", {x, integers({start}), integers({end}), integers({axis})});
}

Name NetworkBuilder::enlarge(const Name& x, std::int64_t factor) {
  const auto scale = static_cast<float>(factor);
  return node("Resize", {x, "", constant(Tensor::from<float>({4}, {1, 1, scale, scale}))},
              {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
}

Name NetworkBuilder::publish(const Name& value, const Name& name) {
  if (value != unpublished_) node("Identity", {value});
  if (values_.contains(unpublished_)) values_[name] = values_.at(unpublished_);
  network.nodes.back().outputs = {name};
  unpublished_.clear();
  return name;
}

Shape NetworkBuilder::shape_of(const Name& name) {
  for (; expanded_ < network.nodes.size(); ++expanded_) {
    const NetworkNode& next = network.nodes[expanded_];
    Values inputs;
    for (const Name& input : next.inputs) inputs.push_back(input.empty() ? nullptr : find(input));
    values_[next.outputs[0]] = operators::table().at(next.type)({trial_, next, network.opset, inputs}).at(0);
  }
  return find(name)->shape;
}

Name NetworkBuilder::fresh_name() { return fmt::format("{}#{}", layer_, names_++); }

Value* NetworkBuilder::find(const Name& name) {
  if (!values_.contains(name)) values_[name] = trial_.add_constant(network.weights.at(name));
  return values_.at(name);
}

}  // namespace lobula
