// Detects with a head of its own, for a network like CenterNet. Its output "heat" scores each class in each cell of a
// grid, and "size" has the width and height of the object whose centre is there.
#include <lobula/lobula.h>

#include <iostream>

namespace {

std::optional<lobula::HeadFit> fit(std::span<const lobula::TensorInfo> outputs) {
  if (outputs.size() != 2 || outputs[0].name != "heat" || outputs[1].name != "size") return std::nullopt;
  const lobula::Shape& heat = outputs[0].shape;
  if (heat.size() != 4 || outputs[1].shape != lobula::Shape{1, 2, heat[2], heat[3]}) return std::nullopt;
  return lobula::HeadFit{.classes = heat[1], .candidates = lobula::element_count(heat)};
}

std::vector<lobula::Detection> decode(const lobula::NamedTensors& outputs, lobula::Size input, float conf) {
  const std::span heat = outputs.at("heat").values<float>();
  const std::span size = outputs.at("size").values<float>();
  const std::int64_t columns = outputs.at("heat").shape()[3];
  const std::int64_t cells = std::ssize(size) / 2;
  const float stride = static_cast<float>(input.width) / static_cast<float>(columns);

  std::vector<lobula::Detection> found;
  for (std::int64_t i = 0; i < std::ssize(heat); ++i) {
    if (heat[i] <= conf) continue;
    const std::int64_t cell = i % cells;
    const std::int64_t row = cell / columns;
    const float x = (static_cast<float>(cell % columns) + 0.5F) * stride;
    const float y = (static_cast<float>(row) + 0.5F) * stride;
    const float across = size[cell] / 2;
    const float down = size[cells + cell] / 2;
    found.push_back({.class_id = static_cast<int>(i / cells),
                     .score = heat[i],
                     .box = {x - across, y - down, x + across, y + down}});
  }
  return found;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: own_head MODEL PICTURE\n";
    return 2;
  }
  try {
    lobula::register_head({.name = "centres",
                           .reads = "'heat' of N x classes x H x W, and 'size' of N x 2 x H x W",
                           .preprocessing = {.scale = {1 / 255.0F, 1 / 255.0F, 1 / 255.0F}},
                           .fit = fit,
                           .decode = decode});
    const lobula::Model model(argv[1], {.head = "centres"});
    const lobula::Result result = model.run(lobula::read_picture(argv[2]));
    for (const lobula::Detection& found : result.detections) {
      std::cout << found.name;
      for (const float side : found.box) std::cout << ' ' << side;
      std::cout << '\n';
    }
  } catch (const lobula::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
