// Matrix products.
#include "base/limits.h"
#include "base/strides.h"
#include "graph/ops/matmul.h"
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

using ops::Function;

Value* multiply(Graph& graph, Value* a, Value* b) {
  const int rank = std::max(a->rank(), b->rank());
  const auto raised = [&](Value* x) {
    return reshape(graph, x, with_axes(x->shape, 0, 0, Shape(rank - x->rank(), 1)));
  };
  return graph.add(ops::MatMul{}, {raised(a), raised(b)});
}

/// NumPy's rule, where a vector is a matrix of one row on the left, and of one column on the right.
Value* multiply_any(Graph& graph, Value* a, Value* b) {
  Value* product = multiply(graph, a, b->rank() == 1 ? reshape(graph, b, {b->shape[0], 1}) : b);
  Shape shape = product->shape;
  if (a->rank() == 1) shape.erase(shape.end() - 2);
  if (b->rank() == 1) shape.pop_back();
  return reshape(graph, product, shape);
}

Values matmul(const Call& call) {
  return {multiply_any(call.graph, call.input_of_rank(0, 1), call.input_of_rank(1, 1))};
}

Values gemm(const Call& call) {
  call.ignore({"broadcast"});
  const auto turned = [&](Value* x, const std::string& flag) {
    return call.flag(flag) && x->rank() > 1 ? swap_last_axes(call.graph, x) : x;
  };
  const auto scaled = [&](Value* x, float factor) {
    return factor == 1 ? x : call.apply_number(Function::Mul, x, factor);
  };
  Value* a = turned(call.input_of_rank(0, 1), "transA");
  Value* b = turned(call.input_of_rank(1, 2, 2), "transB");
  Value* product = scaled(multiply_any(call.graph, a, b), call.real("alpha", 1));
  const float beta = call.real("beta", 1);
  if (!call.has_input(2) || beta == 0) return {product};
  return {call.apply(Function::Add, {product, scaled(call.input(2), beta)})};
}

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

std::string labels_where(std::string labels, std::string_view others, bool shared) {
  std::erase_if(labels, [&](char label) { return has(others, label) != shared; });
  return labels;
}

/// An operand of Einsum, with a label for each axis.
struct Labelled {
  int axis(char label) const { return static_cast<int>(labels.find(label)); }

  Shape sizes(std::string_view some) const {
    Shape shape;
    for (const char label : some) shape.push_back(value->shape[axis(label)]);
    return shape;
  }

  Value* arranged(Graph& graph, std::string_view order) const {
    std::vector<int> axes;
    for (const char label : order) axes.push_back(axis(label));
    return transpose(graph, value, axes);
  }

  Value* value;
  std::string labels;
};

/// The axes under an ellipsis are labelled with the bytes `count` down to 1, so that they line up from the right.
std::string spell_out(std::string labels, std::int64_t count) {
  const std::size_t at = labels.find("...");
  if (at == std::string::npos) return labels;
  labels.erase(at, 3);
  for (std::int64_t label = 1; label <= std::min(count, limits::kTensorAxes); ++label)
    labels.insert(at, 1, static_cast<char>(label));
  return labels;
}

bool is_under_ellipsis(char label) { return label > 0 && label <= limits::kTensorAxes; }

/// Takes the diagonal wherever a label comes twice.
Labelled without_repeats(Graph& graph, Labelled x) {
  for (int second = x.value->rank() - 1; second > 0; --second) {
    const int first = x.axis(x.labels[second]);
    if (first == second) continue;
    const std::int64_t size = x.value->shape[first];
    std::vector<int> order;
    for (int axis = 0; axis < x.value->rank(); ++axis) {
      if (axis != second) order.push_back(axis);
      if (axis == first) order.push_back(second);
    }
    Value* squares = transpose(graph, x.value, order);
    Value* flat = reshape(graph, squares, with_axes(squares->shape, first, first + 2, {size * size}));
    x.value = slice(graph, flat, first, 0, size, size + 1);
    x.labels.erase(second, 1);
  }
  return x;
}

Labelled summed_but_for(Graph& graph, const Labelled& x, std::string_view needed) {
  std::vector<int> axes;
  for (const char label : labels_where(x.labels, needed, false)) axes.push_back(x.axis(label));
  const std::string kept = labels_where(x.labels, needed, true);
  return {reshape(graph, reduce(graph, x.value, ops::Reduce::Kind::Sum, axes), x.sizes(kept)), kept};
}

/// One product of stacked matrices.
Labelled contract(Graph& graph, Labelled a, Labelled b, const std::string& needed) {
  a = summed_but_for(graph, a, needed + b.labels);
  b = summed_but_for(graph, b, needed + a.labels);
  const std::string shared = labels_where(a.labels, b.labels, true);
  const std::string stack = labels_where(shared, needed, true);
  const std::string depth = labels_where(shared, needed, false);
  const std::string rows = labels_where(a.labels, shared, false);
  const std::string columns = labels_where(b.labels, shared, false);
  const Shape sizes = broadcast(a.sizes(shared), b.sizes(shared));
  const auto matrices = [&](Labelled& x, const std::string& down, const std::string& across) {
    Shape shape = x.value->shape;
    for (std::size_t i = 0; i < shared.size(); ++i) shape[x.axis(shared[i])] = sizes[i];
    x.value = expand(graph, x.value, shape);
    return reshape(graph, x.arranged(graph, stack + down + across),
                   {element_count(x.sizes(stack)), element_count(x.sizes(down)), element_count(x.sizes(across))});
  };
  Value* product = multiply(graph, matrices(a, rows, depth), matrices(b, depth, columns));
  return {reshape(graph, product, with_axes(b.sizes(columns), 0, 0, a.sizes(stack + rows))), stack + rows + columns};
}

/// Without an arrow, the result has the axes under the ellipsis, then the labels that come once, in order.
std::string implicit_result(const std::string& all) {
  std::string result = "...";
  for (char label = 'A'; label <= 'z'; ++label)
    if (std::ranges::count(all, label) == 1) result += label;
  return result;
}

Values einsum(const Call& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  const auto require = [&](bool sound) {
    if (!sound) fail<ModelError>("the equation '{}' does not fit the inputs; export the model again", equation);
  };
  const std::size_t arrow = equation.find("->");
  std::string terms = equation.substr(0, arrow) + ',';
  std::vector<Labelled> operands;
  std::string all;
  for (Value* input : call.inputs()) {
    const std::string term = terms.substr(0, terms.find(','));
    require(!terms.empty());
    terms.erase(0, term.size() + 1);
    const std::string labels = spell_out(term, input->rank() + 3 - std::ssize(term));
    require(std::ssize(labels) == input->rank());
    all += labels;
    operands.push_back(without_repeats(call.graph, {input, labels}));
  }
  std::int64_t ellipsis = 0;
  for (const char label : all)
    if (is_under_ellipsis(label)) ellipsis = std::max<std::int64_t>(ellipsis, static_cast<unsigned char>(label));
  const std::string result =
      spell_out(arrow == std::string::npos ? implicit_result(all) : equation.substr(arrow + 2), ellipsis);
  require(terms.empty() && labels_where(result, all, false).empty());

  Labelled product = operands[0];
  for (std::size_t i = 1; i < operands.size(); ++i) {
    std::string needed = result;
    for (const Labelled& later : std::span(operands).subspan(i + 1)) needed += later.labels;
    product = contract(call.graph, product, operands[i], needed);
  }
  return {summed_but_for(call.graph, product, result).arranged(call.graph, result)};
}

}  // namespace

Table matrix_operators() { return {{"Einsum", einsum}, {"Gemm", gemm}, {"MatMul", matmul}}; }

}  // namespace lobula::operators
