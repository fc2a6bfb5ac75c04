#pragma once

#include <climits>
#include <memory>
#include <optional>
#include <set>

#include "base/fail.h"
#include "graph/build.h"
#include "graph/network.h"

namespace lobula::operators {

using Integers = std::vector<std::int64_t>;

/// The type that stands for `type` in a graph, where all real numbers are Float32.
DataType graph_type(DataType type);

/// Throws ModelError past the limit on a tensor's axes.
void require_rank(std::int64_t rank);
/// An axis that may count from the end, as one from the start. Throws ModelError if it is out of range.
int checked_axis(std::int64_t axis, std::int64_t rank);
/// Also throws if one comes twice.
std::vector<int> checked_axes(const Integers& axes, std::int64_t rank);

/// One node being expanded. Whatever is missing or of the wrong kind throws ModelError.
class Call {
 public:
  /// An input that is left out is null.
  Call(Graph& graph, const NetworkNode& node, std::int64_t opset, Values inputs)
      : graph(graph), opset(opset), node_(node), inputs_(std::move(inputs)) {}

  /// The same node on other values.
  Call with_inputs(Values inputs) const;
  const std::string& type() const { return node_.type; }

  bool has_input(std::size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  Value* input(std::size_t index) const;
  Value* input_of_rank(std::size_t index, int least, int most = INT_MAX) const;
  /// At least one.
  Values inputs() const;
  const Tensor& constant_input(std::size_t index) const;
  Integers integers_input(std::size_t index) const;
  std::vector<float> reals_input(std::size_t index) const;
  /// Of an input with one element.
  std::int64_t integer_input(std::size_t index) const;
  std::size_t output_count() const { return node_.outputs.size(); }

  bool has(const std::string& attribute) const { return node_.attributes.contains(attribute); }
  std::int64_t integer(const std::string& attribute, std::optional<std::int64_t> otherwise = {}) const;
  bool flag(const std::string& attribute, bool otherwise = false) const;
  float real(const std::string& attribute, std::optional<float> otherwise = {}) const;
  /// A number of any type, or a list of one, since plugin nodes have no schema to hold their writers to.
  double any_number(const std::string& attribute, std::optional<double> otherwise = {}) const;
  std::string text(const std::string& attribute) const;
  /// One of `choices`, and the first by default.
  std::string_view choice(const std::string& attribute, std::initializer_list<std::string_view> choices) const;
  Integers integers(const std::string& attribute, std::optional<Integers> otherwise = {}) const;
  std::vector<float> reals(const std::string& attribute) const;
  Tensor tensor(const std::string& attribute) const;
  /// For a list that was an attribute in early opsets and is a constant input in later ones.
  Integers integers_either(const std::string& attribute, std::size_t index,
                           std::optional<Integers> otherwise = {}) const;
  /// The attribute "axis" of the first input.
  int axis(std::optional<std::int64_t> otherwise) const;

  /// Declares attributes that make no difference to the result.
  void ignore(std::initializer_list<std::string> attributes) const { read_->insert(attributes); }
  /// An attribute that nothing asked for may change the operator's meaning, as in an opset yet to come.
  void refuse_unread_attributes() const;

  Value* apply(ops::Function function, Values operands, float alpha = 0, float beta = 0) const;
  /// With a number of x's type as the second operand.
  Value* apply_number(ops::Function function, Value* x, double y) const;
  Value* number(double value, DataType type = DataType::Float32) const;

  Graph& graph;
  const std::int64_t opset;

 private:
  template <class T>
  T get(const std::string& attribute, std::optional<T> otherwise) const;

  const NetworkNode& node_;
  Values inputs_;
  std::shared_ptr<std::set<std::string>> read_ = std::make_shared<std::set<std::string>>();
};

}  // namespace lobula::operators
