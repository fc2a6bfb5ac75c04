#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "lobula/tensor.h"

namespace lobula {

/// What is known of a value before it is computed. Real numbers are always Float32 here: the precision that they
/// are stored in is chosen when the graph is lowered.
struct ValueType {
  DataType type = DataType::Float32;
  Shape shape;

  bool operator==(const ValueType&) const = default;
};

using Types = std::span<const ValueType>;
using Inputs = std::span<const Tensor>;
using Outputs = std::span<Tensor>;

/// An operator is a plain struct of attributes, in graph/ops, with
///   kName     its name in messages and profiles;
///   infer     its shape rule, which throws ModelError for any inputs that it cannot take;
///   evaluate  plain loops that define the right answer. The outputs arrive with their shapes, filled with zeros.
template <class T>
concept Operator = requires(const T& op, Types types, Inputs inputs, Outputs outputs) {
  std::string_view{T::kName};
  { op.infer(types) } -> std::same_as<std::vector<ValueType>>;
  op.evaluate(inputs, outputs);
};

/// Any operator. Immutable, and cheap to copy.
class Op {
 public:
  template <Operator T>
  Op(T op) : held_(std::make_shared<const Held<T>>(std::move(op))) {}

  std::string_view name() const { return held_->name(); }
  std::vector<ValueType> infer(Types inputs) const { return held_->infer(inputs); }
  /// Allocates the outputs and computes them by the operator's definition.
  std::vector<Tensor> evaluate(Inputs inputs) const;

  /// The attributes, or null if this is another operator.
  template <Operator T>
  const T* as() const {
    const auto* held = dynamic_cast<const Held<T>*>(held_.get());
    return held != nullptr ? &held->op : nullptr;
  }
  template <Operator... T>
  bool is() const {
    return ((as<T>() != nullptr) || ...);
  }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual std::string_view name() const = 0;
    virtual std::vector<ValueType> infer(Types inputs) const = 0;
    virtual void evaluate(Inputs inputs, Outputs outputs) const = 0;
  };

  template <class T>
  struct Held final : Interface {
    explicit Held(T attributes) : op(std::move(attributes)) {}
    std::string_view name() const override { return T::kName; }
    std::vector<ValueType> infer(Types inputs) const override { return op.infer(inputs); }
    void evaluate(Inputs inputs, Outputs outputs) const override { op.evaluate(inputs, outputs); }

    T op;
  };

  std::shared_ptr<const Interface> held_;
};

}  // namespace lobula
