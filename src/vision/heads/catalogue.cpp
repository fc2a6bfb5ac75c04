// The list of families. Each is defined in a file of its own in this folder.
#include <algorithm>

#include "vision/heads/custom.h"
#include "vision/heads/head.h"

namespace lobula {

std::span<const Head> yolo_heads();
std::span<const Head> grid_heads();
std::span<const Head> detr_heads();
std::span<const Head> box_heads();
std::span<const Head> whole_picture_heads();
std::span<const Head> darknet_and_caffe_heads();
std::span<const Head> openpose_heads();
std::span<const Head> mtcnn_heads();

std::span<const Head* const> all_heads() {
  static const std::vector<const Head*> kHeads = [] {
    std::vector<const Head*> heads;
    for (const auto family : {
             yolo_heads,
             grid_heads,
             detr_heads,
             box_heads,
             whole_picture_heads,
             darknet_and_caffe_heads,
             openpose_heads,
             mtcnn_heads,
         })
      for (const Head& head : family()) heads.push_back(&head);
    return heads;
  }();
  return kHeads;
}

std::vector<std::string> head_names() {
  std::vector<std::string> names;
  for (const Head* head : all_heads()) names.emplace_back(head->name);
  std::ranges::move(custom_head_names(), std::back_inserter(names));
  return names;
}

const Head* find_head(std::string_view name) {
  using Kin = std::pair<std::string_view, std::string_view>;
  constexpr std::array kKin{Kin{"yolov6", "yolov5"},  Kin{"yolov7", "yolov5"}, Kin{"yolov9", "yolov8"},
                            Kin{"yolov10", "yolo26"}, Kin{"yolo11", "yolov8"}, Kin{"yolo12", "yolov8"}};
  const std::string_view family = name.substr(0, name.find('-'));
  auto found = std::ranges::find(all_heads(), name, &Head::name);
  if (const auto* kin = std::ranges::find(kKin, family, &Kin::first); found == all_heads().end() && kin != kKin.end())
    found = std::ranges::find(all_heads(), std::string(kin->second).append(name.substr(family.size())), &Head::name);
  return found != all_heads().end() ? *found : find_custom_head(name);
}

}  // namespace lobula
