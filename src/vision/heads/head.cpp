#include "vision/heads/head.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace lobula {
namespace {

constexpr std::array kHeads{&kYolov5Head, &kYolov8Head, &kDetrHead};

/// Such as "'logits' 1x100x92, 'boxes' 1x100x4".
std::string list_outputs(const Evidence& evidence) {
  constexpr std::size_t kShown = 6;
  std::string text;
  for (const Port& output : evidence.outputs.first(std::min(evidence.outputs.size(), kShown)))
    text += fmt::format("{}'{}' {}", text.empty() ? "" : ", ", output.name, to_string(output.value->shape));
  return evidence.outputs.size() > kShown ? text + ", ..." : text;
}

std::optional<Layout> measure(const Head& head, const Evidence& evidence) {
  const auto is_real_batch = [&](const Port& output) {
    const Value& value = *output.value;
    return value.type == DataType::Float32 && value.rank() > 0 && value.shape[0] == evidence.batch;
  };
  if (evidence.outputs.empty() || !std::ranges::all_of(evidence.outputs, is_real_batch)) return std::nullopt;
  const std::optional<Layout> layout = head.measure(evidence);
  return layout && layout->candidates > 0 && layout->classes > 0 ? layout : std::nullopt;
}

/// Whether the outputs more likely lie this way round than the other.
bool is_plausible(const Layout& layout) { return layout.typical || layout.candidates > layout.classes; }

/// What the metadata says that rules out every head, or "".
std::string unsupported(const Metadata& metadata) {
  const auto does_task = [&](const Head* head) { return head->task == metadata.task; };
  if (!metadata.task.empty() && std::ranges::none_of(kHeads, does_task))
    return fmt::format("its task is '{}', for which this release has no head", metadata.task);
  if (metadata.selects_boxes)
    return "it picks its own boxes, and this release has no head for that; export it with nms=False and end2end=False";
  return "";
}

}  // namespace

std::vector<std::string> head_names() {
  std::vector<std::string> names;
  names.reserve(kHeads.size());
  for (const Head* head : kHeads) names.emplace_back(head->name);
  return names;
}

const Head* find_head(std::string_view name) {
  const auto* const found = std::ranges::find(kHeads, name, &Head::name);
  return found != kHeads.end() ? *found : nullptr;
}

HeadChoice check_head(const Head& head, const Evidence& evidence) {
  if (std::string problem = unsupported(evidence.metadata); !problem.empty()) return {.problem = problem};
  const std::optional<Layout> layout = measure(head, evidence);
  const std::int64_t labels = std::ssize(evidence.metadata.labels);
  if (layout && (labels > 0 ? layout->classes == labels : is_plausible(*layout))) return {&head, *layout};
  if (layout && is_plausible(*layout))
    return {.problem = fmt::format("the head {} finds {} classes in {}, but there are {} labels; give --labels with "
                                   "one line for each class, or another --head",
                                   head.name, layout->classes, list_outputs(evidence), labels)};
  return {.problem = fmt::format("the head {} reads {}, but the model gives {}; choose another --head", head.name,
                                 head.outputs, list_outputs(evidence))};
}

HeadChoice recognise_head(const Evidence& evidence) {
  if (std::string problem = unsupported(evidence.metadata); !problem.empty()) return {.problem = problem};
  std::vector<HeadChoice> fitting;
  std::string advice;
  for (const Head* head : kHeads) {
    if (const HeadChoice choice = check_head(*head, evidence); choice.head != nullptr) {
      fitting.push_back(choice);
      advice += fmt::format("{}--head {}", advice.empty() ? "" : " or ", head->name);
    }
  }
  // Only labels show that every channel is a class: without them, a pose model has a detector's shape.
  if (fitting.size() == 1 && fitting[0].layout.typical && !evidence.metadata.labels.empty()) return fitting[0];
  if (!fitting.empty())
    return {.problem =
                fmt::format("its metadata and outputs ({}) leave its family in doubt; give {}, as fits the model",
                            list_outputs(evidence), advice)};
  for (const Head* head : kHeads)
    if (const auto layout = measure(*head, evidence); layout && layout->typical) return check_head(*head, evidence);
  return {.problem = fmt::format("no head of this release reads its outputs ({})", list_outputs(evidence))};
}

}  // namespace lobula
