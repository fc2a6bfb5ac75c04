#include "graph/ops/map.h"

#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"

namespace lobula::cuda {
namespace {

using ops::Function;

std::string expression(const ops::Term& term) {
  if (term.function == Function::Input) return fmt::format("in{}[i]", term.operands[0]);
  if (term.function == Function::Constant) return literal(term.alpha);
  if (term.function == Function::Cast) return fmt::format("Cast<{}>(t{})", type_name(term.type), term.operands[0]);
  std::string operands;
  for (int i = 0; i < arity(term.function); ++i)
    operands += fmt::format("{}t{}", i > 0 ? ", " : "", term.operands.at(i));
  return call(term.function, operands, term.alpha, term.beta);
}

/// Each thread's elements: `length` adjacent ones along one of the loops.
struct Run {
  std::size_t loop = 0;
  std::int64_t length = 1;
  std::size_t lanes_follow = 0;  ///< The operand along whose densest axis adjacent threads go.
};

Run choose_run(const Loops& loops, const std::vector<View>& views, const Target& target) {
  // Small jobs are over sooner if they are spread thin.
  const std::int64_t spare = element_count(loops.shape) / (std::int64_t{256} * target.multiprocessors);
  const auto longest = [&](std::size_t loop, std::size_t operand, std::int64_t bytes) {
    auto length = bytes / static_cast<std::int64_t>(size_of(views[operand].type));
    while (length > 1 && (loops.shape[loop] % length != 0 || length > std::max<std::int64_t>(spare, 4))) length /= 2;
    return length;
  };
  const std::size_t inner = loops.shape.size() - 1;
  for (std::size_t operand = 1; operand < views.size(); ++operand) {
    const Strides& strides = loops.strides[operand];
    const std::size_t densest = std::ranges::find(strides, 1) - strides.begin();
    if (densest >= inner || strides[inner] == 0) continue;
    // In a transposition one side moves as whole 32-byte sectors, and the lanes side by side make the other dense.
    if (size_of(views[operand].type) <= size_of(views[0].type) && longest(densest, operand, 32) >= 4)
      return {densest, longest(densest, operand, 32), 0};
    return {inner, longest(inner, 0, 32), operand};
  }
  return {inner, longest(inner, 0, 16), 0};
}

}  // namespace

Kernel map_kernel(const Job& job) {
  std::vector<View> views = job.step.outputs;
  views.insert(views.end(), job.step.inputs.begin(), job.step.inputs.end());
  const std::vector<Argument> arguments(views.begin(), views.end());

  Loops loops{views[0].shape};
  for (const View& view : views) loops.strides.push_back(view.strides);
  loops = simplify(loops);
  const Run run = choose_run(loops, views, job.target);
  for (std::size_t i = 0; i < views.size(); ++i) {
    View& view = views[i];
    view.shape = loops.shape;
    view.strides = loops.strides[i];
    view.shape.push_back(run.length);
    view.strides.push_back(view.strides[run.loop]);
    view.shape[run.loop] /= run.length;
    view.strides[run.loop] *= run.length;
  }
  Rows rows(views, static_cast<int>(loops.shape.size()));
  if (run.lanes_follow != 0) rows.follow(run.lanes_follow);

  const std::vector<ops::Term>& terms = job.step.op.as<ops::Map>()->terms;
  Source source;
  source.constants({{"ROWS", rows.count()}, {"LENGTH", run.length}, {"INPUTS", job.step.inputs.size()}})
      .alias("Output", rows.type(0, run.length))
      .alias("Result", type_name(terms.back().type))
      .line("INLINE void compute(void* const* inputs, u32 row, Result (&results)[LENGTH]) {");
  for (std::size_t i = 0; i < job.step.inputs.size(); ++i)
    source.line(
        fmt::format("const auto in{0} = {1}(inputs[{0}], row).load<LENGTH>();", i, rows.type(i + 1, run.length)));
  source.line("#pragma unroll\nfor (int i = 0; i < LENGTH; ++i) {");
  for (std::size_t i = 0; i < terms.size(); ++i)
    source.line(fmt::format("const {} t{} = {};", type_name(terms[i].type), i, expression(terms[i])));
  source.line(fmt::format("results[i] = t{};\n}}\n}}", terms.size() - 1));
  return source.kernel("rows/map", rows.count(), 256, arguments);
}

}  // namespace lobula::cuda
