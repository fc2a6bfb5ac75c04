#include "import/operators/varying/expander.h"

#include "import/operators/varying/site.h"

namespace lobula::operators {
namespace {

using namespace varying;

bool counts_what_it_finds(std::string_view type) {
  return is_among(type, {"Compress", "NonMaxSuppression", "NonZero"});
}

/// The inputs whose values decide the size of the result, for operators with a rule for that.
std::vector<std::size_t> sizing_inputs(std::string_view type) {
  if (type == "ConstantOfShape") return {0};
  if (type == "Slice") return {1, 2};
  if (is_among(type, {"Expand", "Pad", "Range", "Reshape", "Tile", "TopK"})) return {1};
  return {};
}

/// The result of these is no larger than their first input, so any number may size it.
bool only_takes_a_part(std::string_view type) { return is_among(type, {"Slice", "TopK"}); }

Rule rule_for(const std::string& type) {
  for (const auto family : {selecting_rule, arranging_rule})
    if (const Rule rule = family(type)) return rule;
  Site::refuse();
}

bool needs_rule(const Site& site) {
  const std::string& type = site.call.type();
  const auto sizes_by_data = [&](std::size_t i) {
    return site.call.has_input(i) && (site.in[i].extent || (only_takes_a_part(type) && !site.is_known(i)));
  };
  return counts_what_it_finds(type) || type == "If" || std::ranges::any_of(sizing_inputs(type), sizes_by_data) ||
         std::ranges::any_of(site.in, [](const Operand& input) { return !input.counts.empty(); });
}

/// A node on counts and constants alone is computed for each trial too.
Operands with_trials(const Site& site) {
  Operands outputs = site.run({});
  const auto is_extent = [](const Operand& input) { return input.extent.has_value(); };
  const auto is_known = [&](const Operand& input) {
    return is_extent(input) || input.value == nullptr || input.value->constant;
  };
  if (std::ranges::none_of(site.in, is_extent) || !std::ranges::all_of(site.in, is_known)) return outputs;

  Extents extents(outputs.size());
  for (std::size_t form = 1; form < Extent::kForms; ++form) {
    Site trial = site;
    for (Operand& input : trial.in)
      if (input.extent) input.value = input.extent->forms.at(form);
    const Values results = trial.run();
    for (std::size_t i = 0; i < outputs.size(); ++i) extents[i].forms.at(form) = results[i];
  }
  // Three trials cannot show that the result of a comparison never changes, but they can for a part of a shape.
  const bool picks = is_among(site.call.type(), {"Gather", "Slice", "Split"});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    extents[i].forms[0] = outputs[i].value;
    if (picks && extents[i].is_fixed()) outputs[i].value = extents[i].forms[1];
    if (!outputs[i].value->constant) outputs[i].extent = extents[i];
  }
  return outputs;
}

}  // namespace

Operands Expander::expand(const Call& call, Operands inputs) {
  Site site{call, call.graph, std::move(inputs), counts_};
  if (!needs_rule(site)) return with_trials(site);
  const Value* mask = call.type() == "NonZero" && site.input(0).counts.empty() ? call.input(0) : nullptr;
  if (found_in_masks_.contains(mask)) return found_in_masks_.at(mask);
  Operands outputs = rule_for(call.type())(site);
  for (Operand& output : outputs) output = settled(call.graph, output);
  if (mask != nullptr) found_in_masks_[mask] = outputs;
  return outputs;
}

bool any_size_may_vary(const Network& network) {
  std::set<std::string_view> from_data;
  for (const NetworkPort& input : network.inputs) from_data.insert(input.name);
  for (const NetworkNode& node : network.nodes) {
    const auto is_from_data = [&](std::size_t i) {
      return i < node.inputs.size() && from_data.contains(node.inputs[i]);
    };
    if (is_among(node.type, {"Shape", "Size"}) || std::ranges::none_of(count_up(std::ssize(node.inputs)), is_from_data))
      continue;
    if (counts_what_it_finds(node.type) || (node.type == "If" && is_from_data(0)) ||
        (only_takes_a_part(node.type) && std::ranges::any_of(sizing_inputs(node.type), is_from_data)))
      return true;
    from_data.insert(node.outputs.begin(), node.outputs.end());
  }
  return false;
}

}  // namespace lobula::operators
