// The list of families. Each is defined in a file of its own in this folder.
#include <algorithm>

#include "vision/heads/head.h"

namespace lobula {

std::span<const Head> yolo_heads();
std::span<const Head> detr_heads();

std::span<const Head* const> all_heads() {
  static const std::vector<const Head*> kHeads = [] {
    std::vector<const Head*> heads;
    for (const auto family : {
             yolo_heads,
             detr_heads,
         })
      for (const Head& head : family()) heads.push_back(&head);
    return heads;
  }();
  return kHeads;
}

std::vector<std::string> head_names() {
  std::vector<std::string> names;
  for (const Head* head : all_heads()) names.emplace_back(head->name);
  return names;
}

const Head* find_head(std::string_view name) {
  const auto found = std::ranges::find(all_heads(), name, &Head::name);
  return found != all_heads().end() ? *found : nullptr;
}

}  // namespace lobula
