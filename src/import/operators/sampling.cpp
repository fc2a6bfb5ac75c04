// Operators that read pictures at places which the data gives.
#include "graph/ops/sampling.h"

#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

using enum ops::Function;

/// How GridSample's points, which have x and y along their last axis, relate to pixels.
class Grid {
 public:
  Grid(const Call& call, const Shape& pictures)
      : call_(call),
        aligned_(call.flag("align_corners")),
        padding_(call.choice("padding_mode", {"zeros", "border", "reflection"})),
        last_(call.apply_number(
            Sub, cast(call.graph, integer_list(call.graph, {pictures[3], pictures[2]}), DataType::Float32), 1)),
        span_(aligned_ ? last_ : call.apply_number(Add, last_, 1)) {}

  Value* to_pixels(Value* points) const {
    Value* from_edge = call_.apply(Mul, {call_.apply_number(Add, points, 1), call_.apply_number(Mul, span_, 0.5)});
    return call_.apply_number(Add, from_edge, edge());
  }

  /// Moves the places that are outside the picture to where its padding comes from.
  Value* padded(Value* places) const {
    if (padding_ == "zeros") return places;
    if (padding_ == "reflection") {
      Value* span = call_.apply_number(Max, span_, 1);
      Value* phase = call_.apply(Mod, {call_.apply_number(Sub, places, edge()), call_.apply_number(Mul, span, 2)});
      places = call_.apply(
          Sub, {call_.apply_number(Add, span, edge()), call_.apply(Abs, {call_.apply(Sub, {phase, span})})});
    }
    return call_.apply(Min, {call_.apply_number(Max, places, 0), last_});
  }

 private:
  /// Where the point -1 lies.
  double edge() const { return aligned_ ? 0 : -0.5; }

  const Call& call_;
  bool aligned_;
  std::string_view padding_;
  Value* last_;
  Value* span_;  ///< From the point -1 to the point 1.
};

/// Keys' kernel with a = -0.75, for distances up to 2.
Value* cubic_weights(const Call& call, Value* distances) {
  const auto polynomial = [&](std::initializer_list<double> coefficients) {
    Value* sum = call.number(0);
    for (const double next : coefficients) sum = call.apply_number(Add, call.apply(Mul, {sum, distances}), next);
    return sum;
  };
  return call.apply(Where, {call.apply_number(Less, distances, 1), polynomial({1.25, -2.25, 0, 1}),
                            polynomial({-0.75, 3.75, -6, 3})});
}

Value* sample_cubic(const Call& call, const Grid& grid, Value* pictures, Value* places) {
  Graph& graph = call.graph;
  std::vector<float> offsets;
  for (const float y : {-1.F, 0.F, 1.F, 2.F})
    for (const float x : {-1.F, 0.F, 1.F, 2.F}) offsets.insert(offsets.end(), {x, y});
  const Shape shape = places->shape;
  places = reshape(graph, places, {shape[0], shape[1] * shape[2], 1, 2});
  Value* taps = call.apply(Add, {call.apply(Floor, {places}), graph.add_constant(Tensor::from({16, 2}, offsets))});
  Value* weights = reduce(graph, cubic_weights(call, call.apply(Abs, {call.apply(Sub, {taps, places})})),
                          ops::Reduce::Kind::Product, {3});
  Value* terms = call.apply(
      Mul, {graph.add(ops::Sample{}, {pictures, grid.padded(taps)}), transpose(graph, weights, {0, 3, 1, 2})});
  return reshape(graph, reduce(graph, terms, ops::Reduce::Kind::Sum, {3}),
                 {shape[0], pictures->shape[1], shape[1], shape[2]});
}

Values grid_sample(const Call& call) {
  Value* pictures = call.input(0);
  if (pictures->rank() != 4)
    fail<ModelError>("sampling in {} dimensions is not supported, only in 2", std::max(pictures->rank() - 2, 0));
  const std::string_view mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const Grid grid(call, pictures->shape);
  Value* places = grid.to_pixels(call.input_of_rank(1, 4, 4));
  if (mode.ends_with("cubic")) return {sample_cubic(call, grid, pictures, places)};
  places = grid.padded(places);
  return {call.graph.add(ops::Sample{}, {pictures, mode == "nearest" ? call.apply(Round, {places}) : places})};
}

Values roi_align(const Call& call) {
  const bool centred =
      call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == "half_pixel" &&
      (call.opset >= 16 || call.has("coordinate_transformation_mode"));
  const ops::RoiAlign align{.height = call.integer("output_height", 1),
                            .width = call.integer("output_width", 1),
                            .samples = std::max<std::int64_t>(call.integer("sampling_ratio", 0), 0),
                            .maximum = call.choice("mode", {"avg", "max"}) == "max",
                            .at_least_a_pixel = !centred};
  Value* boxes = call.apply_number(Mul, call.input(1), call.real("spatial_scale", 1));
  if (centred) boxes = call.apply_number(Sub, boxes, 0.5);
  return {call.graph.add(align, {call.input(0), boxes, cast(call.graph, call.input(2), DataType::Int64)})};
}

}  // namespace

Table sampling_operators() { return {{"GridSample", grid_sample}, {"RoiAlign", roi_align}}; }

}  // namespace lobula::operators
