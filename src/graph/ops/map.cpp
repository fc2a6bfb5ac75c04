#include "graph/ops/map.h"

#include "base/dispatch.h"
#include "base/fail.h"
#include "base/strides.h"
#include "graph/ops/integers.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

using enum Function;

bool is_among(Function function, std::initializer_list<Function> set) {
  return std::ranges::find(set, function) != set.end();
}

bool takes(Function function, DataType type) {
  if (is_among(function, {Not, And, Or, Xor})) return type == DataType::Bool;
  if (type == DataType::Float32 || is_among(function, {Cast, Equal, Less, LessOrEqual, Min, Max, Where})) return true;
  return type != DataType::Bool && is_among(function, {Neg, Abs, Sign, Relu, Add, Sub, Mul, Div, Pow, Mod, FMod});
}

DataType result_type(const Term& term, std::span<const Term> earlier, Types inputs) {
  if (term.function == Constant) return term.type;
  const std::string_view name = to_string(term.function);
  const std::int64_t choices = term.function == Input ? std::ssize(inputs) : std::ssize(earlier);
  const int count = std::max(arity(term.function), 1);
  for (int i = 0; i < count; ++i)
    if (term.operands.at(i) < 0 || term.operands.at(i) >= choices)
      fail<ModelError>("{} reads operand {} of {}", name, term.operands.at(i), choices);
  if (term.function == Input) return inputs[term.operands[0]].type;

  const auto operand = [&](int i) { return earlier[term.operands.at(i)].type; };
  const DataType type = operand(count - 1);
  if (count > 1 && operand(count - 2) != type)
    fail<ModelError>("{} needs inputs of one type, not {} and {}", name, to_string(operand(count - 2)),
                     to_string(type));
  if (term.function == Where) require_type("Where's condition", {operand(0)}, DataType::Bool);
  if (!takes(term.function, type)) fail<ModelError>("{} does not take {}", name, to_string(type));
  if (term.function == Cast) return term.type;
  return is_among(term.function, {Equal, Less, LessOrEqual}) ? DataType::Bool : type;
}

Tensor choose(const Tensor& condition, const Tensor& chosen, const Tensor& otherwise) {
  Tensor result(chosen.type(), chosen.shape());
  const std::size_t bytes = size_of(result.type());
  const auto conditions = condition.values<bool>();
  for (std::size_t i = 0; i < conditions.size(); ++i)
    std::copy_n(&(conditions[i] ? chosen : otherwise).bytes()[i * bytes], bytes, &result.bytes()[i * bytes]);
  return result;
}

template <class T, class Rule>
Tensor combine(const Tensor& x, const Tensor& y, Rule rule) {
  Tensor result(x.type(), x.shape());
  std::ranges::transform(x.values<T>(), y.values<T>(), result.values<T>().begin(),
                         [&](T a, T b) { return static_cast<T>(rule(a, b)); });
  return result;
}

/// The result is yet to be cast to the type of the term.
Tensor compute(const Term& term, std::span<const Tensor> earlier, Inputs inputs, const Shape& shape) {
  if (term.function == Input) return broadcast_to(inputs[term.operands[0]], shape);
  if (term.function == Constant) return broadcast_to(Tensor::from<float>({}, {term.alpha}), shape);
  const Tensor& x = earlier[term.operands[0]];
  const Tensor& y = arity(term.function) > 1 ? earlier[term.operands[1]] : x;
  if (term.function == Cast) return x;
  if (term.function == Where) return choose(x, y, earlier[term.operands[2]]);
  if (x.type() == DataType::Float32)
    return combine<float>(x, y, [&](float a, float b) { return apply(term.function, a, b, term.alpha, term.beta); });
  return combine<std::int64_t>(x.cast(DataType::Int64), y.cast(DataType::Int64),
                               [&](std::int64_t a, std::int64_t b) { return apply_to_integers(term.function, a, b); });
}

}  // namespace

std::vector<ValueType> Map::infer(Types inputs) const {
  if (terms.empty()) fail<ModelError>("a Map needs at least one term");
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const std::string_view name = to_string(terms[i].function);
    if (is_floating(terms[i].type)) require_type(name, {terms[i].type}, DataType::Float32);
    require_type(name, {terms[i].type}, result_type(terms[i], std::span(terms).first(i), inputs));
  }
  Shape shape;
  for (const ValueType& input : inputs) shape = broadcast(shape, input.shape);
  return {{terms.back().type, shape}};
}

void Map::evaluate(Inputs inputs, Outputs outputs) const {
  std::vector<Tensor> results;
  results.reserve(terms.size());
  for (const Term& term : terms) results.push_back(compute(term, results, inputs, outputs[0].shape()).cast(term.type));
  std::ranges::copy(results.back().bytes(), outputs[0].bytes().begin());
}

}  // namespace lobula::ops
