#include "vision/description/settings.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "vision/heads/head.h"

namespace lobula {
namespace {

using Literal = PythonLiteral;
using Resize = Preprocessing::Resize;

constexpr float kLargestLevel = 1e6F;  // Of a mean or a deviation.

template <class T>
T to_number(std::string_view text, T lowest, T highest) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (const bool within = number >= lowest && number <= highest;
      error != std::errc{} || end != text.data() + text.size() || !within)
    fail<ModelError>("'{:.20}' is not a {}number from {} to {}", text, std::is_integral_v<T> ? "whole " : "", lowest,
                     highest);
  return number;
}

int to_side(std::string_view text) { return to_number<int>(text, 1, limits::kNetworkSide); }

template <class T>
T to_choice(const Literal& value, std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::string list;
  for (const auto& [name, choice] : choices) {
    if (lower_case(value.text) == name) return choice;
    list += fmt::format("{}{}", list.empty() ? "" : ", ", name);
  }
  fail<ModelError>("'{:.20}' is not one of {}", value.text, list);
}

std::array<float, 3> to_channels(const Literal& value, float lowest) {
  if (value.is_collection && value.items.size() != 3) fail<ModelError>("one number or a list of three was expected");
  std::array<float, 3> levels{};
  for (std::size_t c = 0; c < 3; ++c)
    levels.at(c) = to_number((value.is_collection ? value.items[c] : value).text, lowest, kLargestLevel);
  return levels;
}

void read_head(const Literal& value, Metadata& metadata) {
  if (find_head(lower_case(value.text)) == nullptr) {
    std::string list;
    for (const std::string& name : head_names()) list += (list.empty() ? "" : ", ") + name;
    fail<ModelError>("there is no head '{:.40}'; use one of {}, or a C++ program that calls register_head", value.text,
                     list);
  }
  metadata.head = lower_case(value.text);
}

void read_size(const Literal& value, Metadata& metadata) {
  // Conventions differ on whether a list starts with the width or the height.
  if (value.is_collection) fail<ModelError>("WIDTHxHEIGHT, such as 640x384, was expected");
  const std::string_view text = value.text;
  const std::size_t x = text.find_first_of("xX");
  metadata.size = {to_side(text.substr(0, x)), to_side(x == std::string_view::npos ? text : text.substr(x + 1))};
  metadata.size_is_chosen = true;
}

void read_anchors(const Literal& value, Metadata& metadata) {
  const auto is_pairs = [](const Literal& grid) { return !grid.items.empty() && grid.items.size() % 2 == 0; };
  if (value.items.empty() || !std::ranges::all_of(value.items, is_pairs))
    fail<ModelError>("a list for each grid, of widths and heights in turn, was expected");
  for (const Literal& grid : value.items) {
    std::vector<float>& sides = metadata.anchors.emplace_back();
    for (const Literal& side : grid.items) sides.push_back(to_number<float>(side.text, 0, limits::kNetworkSide));
  }
}

void read_resize(const Literal& value, Metadata& metadata) {
  const auto named = [](Resize resize) { return std::pair(to_string(resize), resize); };
  metadata.resize = to_choice<Resize>(
      value, {named(Resize::Letterbox), named(Resize::Stretch), named(Resize::Crop), named(Resize::Shrink)});
}

void read_padding(const Literal& value, Metadata& metadata) {
  const auto named = [](Padding padding) { return std::pair(to_string(padding), padding); };
  metadata.padding = to_choice<Padding>(value, {named(Padding::Full), named(Padding::Minimal)});
}

void read_place(const Literal& value, Metadata& metadata) {
  metadata.centred = to_choice<bool>(value, {{"centre", true}, {"center", true}, {"top-left", false}});
}

void read_color(const Literal& value, Metadata& metadata) {
  metadata.bgr = to_choice<bool>(value, {{"rgb", false}, {"bgr", true}});
}

void read_max_detections(const Literal& value, Metadata& metadata) {
  metadata.max_detections = to_number<std::int64_t>(value.text, 1, limits::kMostDetections);
}

constexpr std::array<Setting, 18> kSettings{{
    {"head", read_head},
    {"labels", read_label_list},
    {"size", read_size},
    {"stride", read_stride},
    {"keypoints", read_keypoint_shape},
    {"anchors", read_anchors},
    {"min_face", [](const Literal& value, Metadata& to) { to.min_face = to_number(value.text, 12, 256); }},
    {"resize", read_resize},
    {"pad", read_padding},
    {"place", read_place},
    {"crop_fraction", [](const Literal& value, Metadata& to) { to.crop_fraction = to_number(value.text, 0.1F, 1.0F); }},
    {"color", read_color},
    {"fill", [](const Literal& value, Metadata& to) { to.fill = to_number(value.text, 0, 255); }},
    {"mean", [](const Literal& value, Metadata& to) { to.mean = to_channels(value, -kLargestLevel); }},
    {"std", [](const Literal& value, Metadata& to) { to.deviation = to_channels(value, 1 / kLargestLevel); }},
    {"conf", [](const Literal& value, Metadata& to) { to.conf = to_number(value.text, 0.0F, 1.0F); }},
    {"iou", [](const Literal& value, Metadata& to) { to.iou = to_number(value.text, 0.0F, 1.0F); }},
    {"max_detections", read_max_detections},
}};

}  // namespace

std::span<const Setting> settings() { return kSettings; }

/// A list, or a dictionary by class number. A number that the dictionary skips is its own label.
void read_label_list(const PythonLiteral& value, Metadata& metadata) {
  if (!value.is_collection || std::ranges::any_of(value.items, &Literal::is_collection))
    fail<ModelError>("a dictionary or a list of names was expected");
  std::vector<std::string> labels;
  for (std::size_t i = 0; i < value.items.size(); ++i) {
    const auto id =
        to_number<std::size_t>(value.keys.empty() ? std::to_string(i) : value.keys[i], 0, limits::kClasses - 1);
    while (labels.size() <= id) labels.push_back(std::to_string(labels.size()));
    labels[id] = value.items[i].text;
  }
  metadata.labels = std::move(labels);
}

void read_stride(const PythonLiteral& value, Metadata& metadata) { metadata.stride = to_side(value.text); }

void read_keypoint_shape(const PythonLiteral& value, Metadata& metadata) {
  if (value.items.size() != 2) fail<ModelError>("[points, values of each], such as [17, 3], was expected");
  metadata.keypoint_values = to_number(value.items[1].text, 2, 3);
  metadata.keypoints = to_number<int>(value.items[0].text, 1, limits::kKeypoints);
}

void read_height_and_width(const PythonLiteral& value, Metadata& metadata) {
  if (!value.is_collection) {
    metadata.size = {to_side(value.text), to_side(value.text)};
    return;
  }
  if (value.items.empty() || value.items.size() > 2) fail<ModelError>("[height, width] was expected");
  metadata.size = {to_side(value.items.back().text), to_side(value.items.front().text)};
}

}  // namespace lobula
