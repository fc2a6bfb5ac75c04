#include "vision/heads/head.h"

#include <fmt/core.h>

#include <algorithm>

#include "vision/description/keys.h"
#include "vision/heads/custom.h"

namespace lobula {
namespace {

/// Such as "'logits' 1x100x92, 'boxes' 1x100x4".
std::string list_outputs(const Evidence& evidence) {
  constexpr std::size_t kShown = 6;
  std::string text;
  for (const Port& output : evidence.outputs.first(std::min(evidence.outputs.size(), kShown)))
    text += fmt::format("{}'{}' {}", text.empty() ? "" : ", ", output.name, to_string(output.value->shape));
  return evidence.outputs.size() > kShown ? text + ", ..." : text;
}

std::optional<Layout> measure(const Head& head, const Evidence& evidence) {
  const auto is_empty = [](const Port& output) { return element_count(output.value->shape) == 0; };
  if (evidence.outputs.empty() || std::ranges::any_of(evidence.outputs, is_empty)) return std::nullopt;
  return head.measure != nullptr ? head.measure(evidence) : measure_custom(head, evidence);
}

/// Whether the outputs more likely lie this way round than the other.
bool is_plausible(const Layout& layout) {
  return layout.certain || layout.typical || layout.candidates == 0 || layout.candidates > layout.classes;
}

/// The one choice that passes the test, or null.
const HeadChoice* only(const std::vector<HeadChoice>& choices, bool (*test)(const HeadChoice&)) {
  return std::ranges::count_if(choices, test) == 1 ? &*std::ranges::find_if(choices, test) : nullptr;
}

/// Those of the model's task, if it names one.
std::vector<const Head*> heads_for(const std::string& task) {
  std::vector<const Head*> heads;
  std::ranges::copy_if(all_heads(), std::back_inserter(heads),
                       [&](const Head* head) { return task.empty() || head->task == task; });
  return heads;
}

std::vector<HeadChoice> fitting_choices(const Evidence& evidence) {
  std::vector<HeadChoice> fitting;
  for (const Head* head : heads_for(evidence.metadata.task))
    if (HeadChoice choice = check_head(*head, evidence); choice.head != nullptr) fitting.push_back(std::move(choice));
  return fitting;
}

/// Three anchors with a box, objectness and some classes each.
bool may_be_yolo_grid(const Port& output) {
  const auto suits = [&](int axis) { return output.value->shape[axis] >= 18 && output.value->shape[axis] % 3 == 0; };
  return output.value->rank() == 4 && (suits(1) || suits(3));
}

bool is_likely(const Layout& layout) { return layout.typical || layout.certain || !layout.needs.empty(); }

}  // namespace

Value* Evidence::find(std::string_view ending) const {
  for (const Port& output : outputs)
    if (output.name.ends_with(ending)) return output.value;
  return nullptr;
}

bool Evidence::has_shape(const Value* value, const Shape& shape) {
  const auto fits = [](std::int64_t size, std::int64_t wanted) { return wanted == -1 || size == wanted; };
  return value != nullptr && std::ranges::equal(value->shape, shape, fits);
}

HeadChoice check_head(const Head& head, const Evidence& evidence) {
  const std::optional<Layout> layout = measure(head, evidence);
  const std::int64_t labels = std::ssize(evidence.metadata.labels);
  if (layout && !layout->needs.empty())
    return {.problem = fmt::format("the head {} cannot read {} without {}, in a YAML description", head.name,
                                   list_outputs(evidence), layout->needs)};
  if (layout && (labels > 0 && layout->classes > 0 ? layout->classes == labels : is_plausible(*layout)))
    return {&head, *layout};
  if (layout && is_plausible(*layout))
    return {.problem = fmt::format("the head {} finds {} classes in {}, but {}; give --labels with "
                                   "one line for each class{}, or another --head",
                                   head.name, layout->classes, list_outputs(evidence),
                                   count_labels(evidence.metadata.values, labels),
                                   head.first_class > 0 ? ", the background first" : "")};
  return {.problem = fmt::format("the head {} reads {}, but the model gives {}; choose another --head", head.name,
                                 head.outputs, list_outputs(evidence))};
}

std::string fitting_head_flags(const Evidence& evidence) {
  std::string flags;
  for (const HeadChoice& choice : fitting_choices(evidence))
    flags += fmt::format("{}--head {}", flags.empty() ? "" : " or ", choice.head->name);
  return flags;
}

HeadChoice recognise_head(const Evidence& evidence) {
  const std::string& task = evidence.metadata.task;
  const std::vector<const Head*> heads = heads_for(task);
  if (heads.empty()) return {.problem = fmt::format("its task is '{}', for which this release has no head", task)};

  const std::vector<HeadChoice> fitting = fitting_choices(evidence);
  if (const HeadChoice* sure = only(fitting, [](const HeadChoice& choice) { return choice.layout.certain; }))
    return *sure;
  // Only labels show that every channel is a class: without them, a pose model has a detector's shape.
  if (fitting.size() == 1 && fitting[0].layout.typical && !evidence.metadata.labels.empty()) return fitting[0];

  HeadChoice doubt;
  for (const HeadChoice& choice : fitting) doubt.fitting.emplace_back(choice.head->name);
  if (std::ranges::none_of(fitting, is_likely, &HeadChoice::layout)) {
    // What stands in the way of the likely head is more use than a list of the unlikely.
    for (const Head* head : heads) {
      if (const auto layout = measure(*head, evidence); !layout || !is_likely(*layout)) continue;
      doubt.problem = check_head(*head, evidence).problem;
      if (!fitting.empty()) doubt.problem += fmt::format(" ({})", fitting_head_flags(evidence));
      return doubt;
    }
  }
  // Where the user gave the labels for a known task, their number is the likely fault, however unusual the outputs.
  if (fitting.empty() && !task.empty() && evidence.metadata.values.contains(kLabelsFileKey))
    for (const Head* head : heads)
      if (const auto layout = measure(*head, evidence); layout && is_plausible(*layout))
        return check_head(*head, evidence);
  doubt.problem =
      fitting.empty()
          ? fmt::format("no head of this release{} reads its outputs ({})",
                        task.empty() ? "" : fmt::format(" for the task '{}'", task), list_outputs(evidence))
          : fmt::format("its metadata and outputs ({}) leave its family in doubt; give {}, as fits the model",
                        list_outputs(evidence), fitting_head_flags(evidence));
  if (std::ranges::none_of(fitting, is_likely, &HeadChoice::layout) && !evidence.outputs.empty() &&
      std::ranges::all_of(evidence.outputs, may_be_yolo_grid))
    doubt.problem += "; if these are the raw heads of a Darknet model, give its --cfg";
  if (evidence.outputs.size() >= 2 && Evidence::has_shape(evidence.find("prob1"), {evidence.batch, 2, -1, -1}))
    doubt.problem += "; if this is MTCNN's det1, put the prototxt and caffemodel of det2 and det3 beside it";
  if (evidence.outputs.size() >= 2 && Evidence::has_shape(evidence.find("prob1"), {evidence.batch, 2}))
    doubt.problem += "; if this is a later stage of MTCNN, give det1.prototxt as the model";
  return doubt;
}

}  // namespace lobula
