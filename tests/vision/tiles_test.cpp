#include "vision/heads/tiles.h"

#include <numbers>

#include "support/detectors.h"
#include "support/files.h"

namespace lobula::test {
namespace {

/// Finds one object at most: the box around all that is red.
Network red_finder() {
  const auto ramp = [](const Shape& shape, int first, int step) {
    Tensor tensor(DataType::Float32, shape);
    for (int i = 0; i < std::ssize(tensor); ++i) tensor.values<float>()[i] = static_cast<float>(first + i * step);
    return tensor;
  };
  const auto integers = [](const Shape& values) { return Tensor::from({std::ssize(values)}, values); };
  Network network{.source = "red.onnx",
                  .opset = 13,
                  .inputs = {{"images", DataType::Float32, {1, 3, 32, 64}}},
                  .outputs = {{"out", DataType::Float32, {1, 1, 6}}},
                  .weights = {{"0", integers({0})},
                              {"1", integers({1})},
                              {"class", Tensor(DataType::Float32, {1, 1, 1, 1})},
                              {"shape", integers({1, 1, 6})}},
                  .nodes = {{"Slice", "", {"images", "0", "1", "1"}, {"channel"}}, {"Round", "", {"channel"}, {"red"}}},
                  .metadata = {{"end2end", "True"}}};
  const Shape across{1, 64};
  const Shape down{32, 1};
  for (const auto& [side, values, is_low] : {std::tuple{"left", ramp(across, 64, -1), true},
                                             {"top", ramp(down, 32, -1), true},
                                             {"right", ramp(across, 1, 1), false},
                                             {"bottom", ramp(down, 1, 1), false}}) {
    const std::string name = side;
    network.weights[name + " ramp"] = values;
    network.weights[name + " end"] = Tensor::from<float>({}, {static_cast<float>(values.size())});
    network.nodes.push_back({"Mul", "", {"red", name + " ramp"}, {name + " places"}});
    network.nodes.push_back({"ReduceMax", "", {name + " places"}, {is_low ? name + " reach" : name}});
    if (is_low) network.nodes.push_back({"Sub", "", {name + " end", name + " reach"}, {name}});
  }
  network.nodes.push_back({"ReduceMax", "", {"red"}, {"score"}});
  network.nodes.push_back(
      {"Concat", "", {"left", "top", "right", "bottom", "score", "class"}, {"row"}, {{"axis", std::int64_t{3}}}});
  network.nodes.push_back({"Reshape", "", {"row", "shape"}, {"out"}});
  return network;
}

class Tiled : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(On, Tiled, testing::ValuesIn(all_targets()), testing::PrintToStringParamName());

TEST_P(Tiled, PicturesGiveEachObjectOnce) {
  const Engine engine = open_engine(red_finder(), options());
  const RunOptions tiled{.tile = Tiling{.overlap = 0.25F}};
  // Within one tile; whole in two; cut by the edge of one; longer than any, and too thin to show in the whole picture.
  for (const auto& [left, top, size] :
       {std::tuple{3, 2, Size{2, 2}}, {52, 10, Size{6, 4}}, {58, 27, Size{9, 7}}, {20, 3, Size{190, 2}}}) {
    SCOPED_TRACE(left);
    Picture picture(256, 128);
    paint(picture, left, top, size, {255, 0, 0});
    const std::array<float, 4> box{1.0F * left, 1.0F * top, 1.0F * (left + size.width), 1.0F * (top + size.height)};
    EXPECT_EQ(run_one(engine, picture).detections.empty(), size.height == 2);
    expect_close(run_one(engine, picture, tiled), {256, 128, {{0, "0", 1, box}}}, 0, 0);
  }
  Picture large(256, 128);
  paint(large, 20, 12, {200, 100}, {255, 0, 0});
  expect_close(run_one(engine, large, tiled), {256, 128, {{0, "0", 1, {20, 12, 220, 112}}}}, 0, 0);
  const Picture small(large, PixelFormat::Bgr);
  const PictureView corner{small.row(0), 40, 20, small.pitch(), PixelFormat::Bgr};
  EXPECT_TRUE(run_one(engine, corner, tiled) == run_one(engine, corner));
}

TEST_P(Tiled, MapsAreJoinedWithoutASeam) {
  const Network colours{.opset = 13,
                        .inputs = {{"images", DataType::Float32, {1, 3, 32, 64}}},
                        .outputs = {{"out", DataType::Float32, {1, 3, 32, 64}}},
                        .nodes = {{"Relu", "", {"images"}, {"out"}}},
                        .metadata = {{"head", "semantic"}}};
  Picture picture(150, 77);
  std::vector<std::int32_t> classes;
  for (int i = 0; i < 150 * 77; ++i) {
    classes.push_back(i * i / 7 % 3);
    picture.row(0)[3 * i + classes.back()] = 255;
  }
  EXPECT_TRUE(run_one(open_engine(colours, options()), picture, {.tile = Tiling{}}).class_map == classes);
}

/// Of a 112x32 picture: the tiles from 0 to 64 and from 48 to 112, and then the whole.
std::vector<Detection> merged(std::vector<Detection> left, std::vector<Detection> right, std::vector<Detection> all) {
  const Description description = describe_network(red_finder(), {}).description;
  std::vector<Result> results{{112, 32, std::move(left)}, {112, 32, std::move(right)}, {112, 32, std::move(all)}};
  return Tiles({112, 32}, {.overlap = 0.25F}, description).merge(results, description).detections;
}

TEST(Tiles, JoinTheMasksOfPieces) {
  const auto piece = [](int left, int right, float score) {
    const Mask mask{left, 4, right - left, 2, std::vector<std::uint8_t>(2UL * (right - left), 1)};
    return Detection{0, "", score, {1.0F * left, 4, 1.0F * right, 6}, {}, {}, mask};
  };
  EXPECT_TRUE(merged({piece(30, 64, 0.5F)}, {piece(48, 90, 0.7F)}, {}) == std::vector{piece(30, 90, 0.7F)});
}

TEST(Tiles, DropAPieceOfAnotherClassButNotAnObjectWithinAnother) {
  const Detection bus{0, "bus", 0.8F, {10, 2, 100, 30}};
  const Detection person{2, "person", 0.4F, {20, 10, 30, 20}};
  EXPECT_TRUE(merged({{1, "train", 0.5F, {10, 2, 64, 30}}, person}, {}, {bus}) == (std::vector{bus, person}));
}

TEST(Tiles, TellTurnedNeighboursApart) {
  // Their upright boxes overlap by more than a half, but they themselves do not touch.
  const auto turned = [](float x, float score) {
    return Detection{
        0, "", score, {x - 5, 11, x + 5, 21}, {}, OrientedBox{x, 16, 13, 1, std::numbers::pi_v<float> / 4}};
  };
  EXPECT_TRUE(merged({turned(55, 0.9F)}, {turned(57, 0.8F), turned(55.1F, 0.7F)}, {}) ==
              (std::vector{turned(55, 0.9F), turned(57, 0.8F)}));
}

TEST(Tiles, AreRefusedWhereTheyCannotWork) {
  const ModelOptions reference{.device = "reference"};
  const Picture picture(256, 128);
  const Engine finder = open_engine(red_finder(), reference);
  expect_error<InputError>([&] { run_one(finder, picture, {.tile = Tiling{Size{2, 2}}}); }, {"limit", "--tile-size"});
  expect_error<InputError>([&] { run_one(finder, picture, {.tile = Tiling{.overlap = 1}}); }, {"overlap"});
  const Network classifier = constant_network({{"out", Tensor(DataType::Float32, {1, 9})}}, {{"task", "classify"}});
  expect_error<InputError>([&] { run_one(open_engine(classifier, reference), picture, {.tile = Tiling{}}); },
                           {"--tile"});
}

}  // namespace
}  // namespace lobula::test
