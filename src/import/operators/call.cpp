#include "import/operators/call.h"

#include "base/dispatch.h"
#include "base/limits.h"

namespace lobula::operators {

DataType graph_type(DataType type) { return is_floating(type) ? DataType::Float32 : type; }

void require_rank(std::int64_t rank) {
  if (rank > limits::kTensorAxes)
    fail<ModelError>("a tensor of {} axes is over the limit of {}", rank, limits::kTensorAxes);
}

int checked_axis(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank)
    fail<ModelError>("there is no axis {} among {}; export the model again", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> checked_axes(const Integers& axes, std::int64_t rank) {
  require_rank(rank);
  std::vector<int> result;
  std::set<int> seen;
  for (const std::int64_t axis : axes) {
    result.push_back(checked_axis(axis, rank));
    if (!seen.insert(result.back()).second) fail<ModelError>("axis {} is named twice; export the model again", axis);
  }
  return result;
}

Call Call::with_inputs(Values inputs) const {
  Call other = *this;
  other.inputs_ = std::move(inputs);
  return other;
}

Value* Call::input(std::size_t index) const {
  if (!has_input(index)) fail<ModelError>("input {} is missing; export the model again", index + 1);
  return inputs_[index];
}

Value* Call::input_of_rank(std::size_t index, int least, int most) const {
  Value* value = input(index);
  if (value->rank() < least || value->rank() > most)
    fail<ModelError>("'{}' has the shape {}, but needs at {} {} axes", node_.inputs[index], to_string(value->shape),
                     value->rank() < least ? "least" : "most", value->rank() < least ? least : most);
  return value;
}

Values Call::inputs() const {
  Values all{input(0)};
  for (std::size_t i = 1; i < inputs_.size(); ++i) all.push_back(input(i));
  return all;
}

const Tensor& Call::constant_input(std::size_t index) const {
  const std::optional<Tensor>& constant = input(index)->constant;
  if (!constant)
    fail<ModelError>("'{}' depends on the data, but must be known at loading; export the model with it as a constant",
                     node_.inputs[index]);
  return *constant;
}

Integers Call::integers_input(std::size_t index) const {
  const Tensor tensor = constant_input(index).cast(DataType::Int64);
  const auto values = tensor.values<std::int64_t>();
  return {values.begin(), values.end()};
}

std::vector<float> Call::reals_input(std::size_t index) const {
  const Tensor tensor = constant_input(index).cast(DataType::Float32);
  const auto values = tensor.values<float>();
  return {values.begin(), values.end()};
}

std::int64_t Call::integer_input(std::size_t index) const {
  const Integers values = integers_input(index);
  if (values.size() != 1) fail<ModelError>("'{}' must be one number, not {}", node_.inputs[index], values.size());
  return values[0];
}

template <class T>
T Call::get(const std::string& attribute, std::optional<T> otherwise) const {
  read_->insert(attribute);
  if (!has(attribute) && otherwise) return *std::move(otherwise);
  const T* value = has(attribute) ? std::get_if<T>(&node_.attributes.at(attribute)) : nullptr;
  if (value == nullptr)
    fail<ModelError>("the attribute '{}' is {}; export the model again", attribute,
                     has(attribute) ? "of the wrong type" : "missing");
  return *value;
}

std::int64_t Call::integer(const std::string& attribute, std::optional<std::int64_t> otherwise) const {
  return get(attribute, otherwise);
}

bool Call::flag(const std::string& attribute, bool otherwise) const {
  return integer(attribute, otherwise ? 1 : 0) != 0;
}
float Call::real(const std::string& attribute, std::optional<float> otherwise) const {
  return get(attribute, otherwise);
}

double Call::any_number(const std::string& attribute, std::optional<double> otherwise) const {
  ignore({attribute});
  if (!has(attribute)) return otherwise ? *otherwise : real(attribute);
  const Attribute& given = node_.attributes.at(attribute);
  if (const auto* whole = std::get_if<std::int64_t>(&given)) return static_cast<double>(*whole);
  if (const auto* list = std::get_if<Integers>(&given); list != nullptr && list->size() == 1)
    return static_cast<double>(list->front());
  if (const auto* list = std::get_if<std::vector<float>>(&given); list != nullptr && list->size() == 1)
    return list->front();
  return real(attribute);
}

std::string Call::text(const std::string& attribute) const { return get<std::string>(attribute, {}); }

std::string_view Call::choice(const std::string& attribute, std::initializer_list<std::string_view> choices) const {
  const std::string given = has(attribute) ? text(attribute) : "";
  if (given.empty()) return *choices.begin();
  std::string list;
  for (const std::string_view known : choices) {
    if (known == given) return known;
    list += fmt::format("{}'{}'", list.empty() ? "" : " or ", known);
  }
  fail<ModelError>("the {} '{}' is not supported; export the model with {}", attribute, given, list);
}

Integers Call::integers(const std::string& attribute, std::optional<Integers> otherwise) const {
  return get(attribute, std::move(otherwise));
}

std::vector<float> Call::reals(const std::string& attribute) const { return get<std::vector<float>>(attribute, {}); }

Tensor Call::tensor(const std::string& attribute) const {
  const auto stored = get<Tensor>(attribute, {});
  return stored.cast(graph_type(stored.type()));
}

Integers Call::integers_either(const std::string& attribute, std::size_t index,
                               std::optional<Integers> otherwise) const {
  return has_input(index) ? integers_input(index) : integers(attribute, std::move(otherwise));
}

int Call::axis(std::optional<std::int64_t> otherwise) const {
  return checked_axis(integer("axis", otherwise), input(0)->rank());
}

void Call::refuse_unread_attributes() const {
  for (const auto& [name, value] : node_.attributes)
    if (!read_->contains(name) && !name.starts_with('_'))  // ONNX leaves names with an underscore to tools.
      fail<ModelError>("the attribute '{}' of opset {} is not supported; export the model with opset 17", name, opset);
}

Value* Call::apply(ops::Function function, Values operands, float alpha, float beta) const {
  return lobula::apply(graph, function, std::move(operands), alpha, beta);
}

Value* Call::apply_number(ops::Function function, Value* x, double y) const {
  return apply(function, {x, number(y, x->type)});
}

Value* Call::number(double value, DataType type) const {
  return graph.add_constant(Tensor::from<double>({}, {value}).cast(type));
}

}  // namespace lobula::operators
