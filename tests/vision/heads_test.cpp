// Each family's outputs, written by hand for a 64x32 input, and the results that they must give.
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <string>
#include <vector>

#include "support/backends.h"
#include "support/detectors.h"
#include "support/files.h"

namespace lobula::test {
namespace {

using Keys = std::map<std::string, std::string>;
using Floats = std::vector<float>;
using Ints = std::vector<std::int64_t>;
using Outputs = std::vector<std::pair<std::string, Tensor>>;

constexpr float kPi = std::numbers::pi_v<float>;
constexpr std::int64_t kCells = 42;  // At strides of 8, 16 and 32.
const Keys kSelects{{"end2end", "True"}};

/// Zeros, but for some values from the start of one row. Rows run along the last axis.
Tensor table(const Shape& shape, std::int64_t row, const Floats& values) {
  Tensor tensor(DataType::Float32, shape);
  std::ranges::copy(values, tensor.values<float>().begin() + row * shape.back());
  return tensor;
}

/// 1 x values x kCells: zeros, but for the fourth column.
Tensor one_column(const Floats& values) {
  Tensor tensor(DataType::Float32, {1, std::ssize(values), kCells});
  for (std::size_t i = 0; i < values.size(); ++i) tensor.values<float>()[i * kCells + 3] = values[i];
  return tensor;
}

Tensor whole(const Shape& shape, const std::vector<std::int32_t>& values) { return Tensor::from(shape, values); }

Tensor filled(const Shape& shape, const std::function<float(int channel, int y, int x)>& value) {
  Tensor tensor(DataType::Float32, shape);
  for (int i = 0; i < std::ssize(tensor); ++i)
    tensor.values<float>()[i] = value(i / (shape[2] * shape[3]), i / shape[3] % shape[2], i % shape[3]);
  return tensor;
}

/// It gives these outputs for any picture, but by way of the picture, so that decoding runs on the device.
Network network_giving(const Outputs& outputs, Keys metadata = {}, const Shape& input = {1, 3, 32, 64}) {
  Network network{.source = "given.onnx",
                  .opset = 13,
                  .inputs = {{"images", DataType::Float32, input}},
                  .weights = {{"zero", Tensor(DataType::Float32, {})}},
                  .nodes = {{"ReduceMax", "", {"images"}, {"brightest"}, {{"keepdims", std::int64_t{0}}}},
                            {"Mul", "", {"brightest", "zero"}, {"nothing"}}},
                  .metadata = std::move(metadata)};
  for (const auto& [name, tensor] : outputs) {
    const DataType type = tensor.type();
    const std::int64_t onnx_type = type == DataType::Float32 ? 1 : type == DataType::UInt8 ? 2 : 6;
    network.outputs.push_back({name, type, tensor.shape()});
    network.weights[name + " values"] = tensor.cast(DataType::Float32);
    network.nodes.push_back({"Add", "", {name + " values", "nothing"}, {name + " sum"}});
    network.nodes.push_back({"Cast", "", {name + " sum"}, {name}, {{"to", onnx_type}}});
  }
  return network;
}

/// What EfficientNMS gives for one object. The row past the count must be ignored.
Outputs counted(const Floats& box, const Outputs& more = {}) {
  Floats boxes = box;
  boxes.insert(boxes.end(), box.size(), 5);
  Outputs outputs{{"num_dets", whole({1, 1}, {1})},
                  {"det_boxes", Tensor::from({1, 2, std::ssize(box)}, boxes)},
                  {"det_scores", Tensor::from<float>({1, 2}, {0.8F, 0.9F})},
                  {"det_classes", whole({1, 2}, {1, 0})}};
  outputs.insert(outputs.end(), more.begin(), more.end());
  return outputs;
}

struct Case {
  std::string head;
  Outputs outputs;
  Keys metadata;
  bool recognised = false;  ///< With no --head.
};

std::string head_of(const Case& one) {
  const auto head = describe_network(network_giving(one.outputs, one.metadata), {}).description.head;
  return head ? head->name : "none";
}

class Families : public OnTarget {
 protected:
  /// A batch of two, so that the head is re-batched too.
  static Result run(const Case& one, const Picture& picture = Picture(128, 64), const RunOptions& how = {}) {
    EXPECT_EQ(head_of(one), one.recognised ? one.head : "none");
    ModelOptions named = options();
    named.head = one.head;
    const auto results =
        open_engine(network_giving(one.outputs, one.metadata), named).run(std::vector(2, picture.view()), how);
    EXPECT_TRUE(results.at(0) == results.at(1));
    return results[0];
  }

  /// Every case has one object of class 1, 16x8 around (24, 12) of the input.
  static Detection the_object(const Case& one) {
    const Result result = run(one);
    expect_close(result, {128, 64, {{1, "1", 0.8F, {32, 16, 64, 32}}}}, 0.01F, 1e-4F);
    return result.detections.at(0);
  }
};
INSTANTIATE_TEST_SUITE_P(On, Families, testing::ValuesIn(all_targets()), testing::PrintToStringParamName());

TEST_P(Families, OfDetectorsAllFindTheObject) {
  const float logit = std::log(4.0F);
  const Floats corners{16, 8, 32, 16};
  const Floats unit_corners{0.25F, 0.25F, 0.5F, 0.5F};
  const Tensor unit_boxes = table({1, 9, 4}, 0, {0.375F, 0.375F, 0.25F, 0.25F});
  Tensor logits(DataType::Float32, {1, 9, 2});
  std::ranges::fill(logits.values<float>(), -9.0F);
  logits.values<float>()[1] = logit;
  // Anchor 1 of the cell (1, 0) of the stride 16.
  Tensor coarse(DataType::Float32, {1, 2, 2, 4, 7});
  std::ranges::copy(Floats{0, std::log(0.625F / 0.375F), 0, 0, 30, -9, logit}, coarse.values<float>().begin() + 9 * 7);
  const auto in_cell = [](int first_channel, const Floats& values) {
    return [=](int channel, int y, int x) {
      return channel >= first_channel && y == 0 && x == 1 ? values[channel - first_channel] : 0;
    };
  };

  for (const Case& one : std::vector<Case>{
           {"yolov7", {{"out", table({1, 126, 7}, 5, {24, 12, 16, 8, 0.8F, 0, 1})}}},
           {"yolov9", {{"aux", one_column({1, 1, 1, 1, 1, 0})}, {"out", one_column({24, 12, 16, 8, 0, 0.8F})}}},
           {"yolo26",
            {{"out", table({1, 9, 6}, 0, {16, 8, 32, 16, 0.8F, 1})}},
            {{"end2end", "True"}, {"description", "YOLO26n model trained on rtdetr/data.yaml"}},
            true},
           {"yolov5-raw",
            {{"coarse", coarse}, {"fine", Tensor(DataType::Float32, {1, 2, 4, 8, 7})}},
            {{"lobula.anchors", "[[1, 2, 3, 4], [5, 6, 16, 8]]"}}},
           {"yolox", {{"out", table({1, kCells, 7}, 33, {0.5F, 0.75F, 0, std::log(0.5F), 0.8F, 0, 1})}}},
           {"yolox-decoded", {{"out", table({1, kCells, 7}, 33, {24, 12, 16, 8, 0.8F, 0, 1})}}},
           {"ppyoloe", {{"boxes", table({1, kCells, 4}, 3, corners)}, {"scores", one_column({0, 0.8F})}}},
           {"ppyoloe",
            {{"rows", table({3, 6}, 0, {1, 0.8F, 16, 8, 32, 16, 0, 1, 1, 1, 2, 2})}, {"n", whole({1}, {1})}}},
           {"ssd", {{"scores", table({1, 9, 4}, 2, {0.9F, 0.8F})}, {"boxes", table({1, 9, 4}, 2, unit_corners)}}},
           {"boxes-scores", {{"b", table({1, 9, 1, 4}, 2, unit_corners)}, {"c", table({1, 9, 2}, 2, {0, 0.8F})}}},
           {"ssd-nms", {{"out", table({1, 1, 9, 7}, 0, {0, 1, 0.8F, 0.25F, 0.25F, 0.5F, 0.5F})}}, {}, true},
           {"yolov7-nms", {{"out", table({9, 7}, 0, {0, 16, 8, 32, 16, 1, 0.8F})}}},
           {"deepstream-yolo", {{"out", table({1, 9, 6}, 0, {16, 8, 32, 16, 0.8F, 1, 17, 8, 32, 16, 0.7F, 1})}}},
           {"deformable-detr", {{"pred_logits", logits}, {"pred_boxes", unit_boxes}}},
           {"rtdetr", {{"logits", logits}, {"pred_boxes", unit_boxes}}},
           {"rtdetr", {{"out", table({1, 9, 7}, 0, {0.375F, 0.375F, 0.25F, 0.25F, 0, 0.8F})}}},
           {"rtdetr",
            {{"labels", whole({1, 2}, {1, 0})},
             {"boxes", table({1, 2, 4}, 0, corners)},
             {"scores", table({1, 2}, 0, {0.8F})}},
            {},
            true},
           {"rtdetr-top",
            {{"out", table({1, 9, 6}, 0, {0.375F, 0.375F, 0.25F, 0.25F, 0.8F, 1})}},
            {{"end2end", "True"}, {"description", "Ultralytics RT-DETR-l model"}},
            true},
           {"tao",
            {{"BatchedNMS", whole({1}, {1})},
             {"BatchedNMS_1", table({1, 2, 4}, 0, unit_corners)},
             {"BatchedNMS_2", table({1, 2}, 0, {0.8F})},
             {"BatchedNMS_3", table({1, 2}, 0, {1, -1})}},
            {},
            true},
           {"tao-detectnet",
            {{"output_cov/Sigmoid:0", filled({1, 2, 2, 4}, in_cell(1, {0.8F}))},
             {"output_bbox/BiasAdd:0",
              filled({1, 8, 2, 4}, in_cell(4, {0.5F / 35, -7.5F / 35, 15.5F / 35, 15.5F / 35}))}},
            {},
            true},
           {"trtyolo", counted(corners), {}, true}}) {
    SCOPED_TRACE(one.head);
    the_object(one);
  }
}

TEST_P(Families, OfPoseModelsGiveKeypointsUnclipped) {
  const std::vector<Keypoint> scored{{2, 4, 0.5F}, {-6, 8, 0.25F}, {140, 12, 1}};
  const Floats values{1, 2, 0.5F, -3, 4, 0.25F, 70, 6, 1};
  const auto after = [&](Floats row) {
    row.insert(row.end(), values.begin(), values.end());
    return row;
  };
  for (const Case& one : std::vector<Case>{
           {"yolo11-pose", {{"out", one_column(after({24, 12, 16, 8, 0, 0.8F}))}}, {{"kpt_shape", "[3, 3]"}}},
           {"yolo26-pose", {{"out", table({1, 9, 15}, 4, after({16, 8, 32, 16, 0.8F, 1}))}}, kSelects, true},
           {"trtyolo-pose", counted({16, 8, 32, 16}, {{"det_kpts", table({1, 2, 3, 3}, 0, values)}}), {}, true}}) {
    SCOPED_TRACE(one.head);
    EXPECT_TRUE(the_object(one).keypoints == scored);
  }
  const Case plain{"yolov8-pose", {{"out", one_column({24, 12, 16, 8, 0, 0.8F, 1, 2})}}, {{"kpt_shape", "[1, 2]"}}};
  EXPECT_TRUE(the_object(plain).keypoints == (std::vector<Keypoint>{{2, 4}}));
}

TEST_P(Families, OfSegmentersGiveMasksWithinTheBox) {
  // By the coefficients 2 and -1, the map is above 0 where x is below 24.
  const Tensor planes = filled({1, 2, 8, 16}, [](int plane, int, int x) { return plane == 0 ? 2.75F : 1.0F * x; });
  const Tensor bytes = filled({1, 2, 32, 64}, [](int plane, int, int x) { return plane == 0 && x < 24 ? 1.0F : 0; });
  for (const Case& one : std::vector<Case>{
           {"yolov5-seg", {{"out", table({1, 126, 9}, 5, {24, 12, 16, 8, 0.8F, 0, 1, 2, -1})}, {"protos", planes}}},
           {"yolov8-seg", {{"protos", planes}, {"out", one_column({24, 12, 16, 8, 0, 0.8F, 2, -1})}}},
           {"yolo26-seg",
            {{"out", table({1, 9, 8}, 4, {16, 8, 32, 16, 0.8F, 1, 2, -1})}, {"p", planes}},
            kSelects,
            true},
           {"trtyolo-seg", counted({16, 8, 32, 16}, {{"det_masks", bytes.cast(DataType::UInt8)}}), {}, true}}) {
    SCOPED_TRACE(one.head);
    const Mask mask = the_object(one).mask.value_or(Mask{});
    EXPECT_EQ((std::array{mask.left, mask.top, mask.width, mask.height}), (std::array{32, 16, 32, 16}));
    EXPECT_EQ(mask.area(), 16 * 16);
    EXPECT_TRUE(mask.contains(32, 16) && mask.contains(47, 31));
  }
}

TEST_P(Families, KeepMasksInLineUnderUnevenPadding) {
  // 1280x722 lies in the rows from 139 to 500. The map is above 0 in the rows from 200 to 440.
  const Tensor planes = filled({1, 1, 160, 160}, [](int, int y, int) { return y >= 50 && y < 110 ? 1.0F : -1.0F; });
  const Network network = network_giving({{"out", table({1, 9, 7}, 0, {0, 0, 640, 640, 0.9F, 0, 1})}, {"p", planes}},
                                         kSelects, {1, 3, 640, 640});
  const Mask mask = run_one(open_engine(network, options()), Picture(1280, 722)).detections.at(0).mask.value_or(Mask{});
  EXPECT_EQ(mask.area(), 1280 * 480);
  EXPECT_TRUE(mask.contains(0, 2 * (200 - 139)) && mask.contains(1279, 2 * (440 - 139) - 1));
}

TEST_P(Families, GiveMasksThatOutgrowTheirPage) {
  if (options().device == "reference") GTEST_SKIP() << "plain loops take seconds for so many pixels";
  const Tensor planes = filled({1, 1, 8, 16}, [](int, int, int x) { return 7.5F - static_cast<float>(x); });
  Floats rows;
  for (int i = 0; i < 5; ++i) rows.insert(rows.end(), {0, 0, 64, 32, 0.9F, 0, i % 2 == 0 ? 1.0F : -1.0F});
  const Engine engine =
      open_engine(network_giving({{"out", table({1, 9, 7}, 0, rows)}, {"p", planes}}, kSelects), options());
  const Result result = run_one(engine, Picture(3000, 1500, PixelFormat::Grey));
  ASSERT_EQ(result.detections.size(), 5);
  for (int i = 0; i < 5; ++i) {
    Mask half{0, 0, 3000, 1500, std::vector<std::uint8_t>(3000UL * 1500)};
    for (std::size_t y = 0; y < 1500; ++y) std::memset(&half.pixels[3000 * y + i % 2 * 1500UL], 1, 1500);
    EXPECT_TRUE(result.detections[i].mask == half) << i;
  }
}

TEST_P(Families, OfOrientedDetectorsGiveOneFormOfEachBox) {
  // 40x10 at 120 degrees is 10x40 at 30, so suppression keeps one.
  Tensor twins = one_column({24, 12, 40, 10, 0, 0.8F, 2 * kPi / 3});
  const Floats second{24, 12, 10, 40, 0, 0.7F, kPi / 6};
  for (std::size_t i = 0; i < second.size(); ++i) twins.values<float>()[i * kCells] = second[i];
  for (const Case& one : std::vector<Case>{
           {"yolov8-obb", {{"out", twins}}, {{"task", "obb"}, {"names", "['0', '1']"}}, true},
           {"yolo26-obb", {{"out", table({1, 9, 7}, 4, {24, 12, 40, 10, 0.8F, 1, -kPi / 3})}}, kSelects, true},
           {"trtyolo-obb", counted({19, -8, 29, 32, kPi / 6 + 2 * kPi}), {}, true}}) {
    SCOPED_TRACE(one.head);
    const Result result = run(one);
    expect_close(result, {128, 64, {{1, "1", 0.8F, {19.34F, 0, 76.66F, 63.64F}}}}, 0.01F, 1e-4F);
    const OrientedBox box = result.detections.at(0).xywhr.value_or(OrientedBox{});
    const std::array found{box.x, box.y, box.width, box.height, box.angle};
    for (std::size_t i = 0; i < found.size(); ++i) EXPECT_NEAR(found.at(i), (Floats{48, 24, 20, 80, kPi / 6}[i]), 1e-4);
  }
}

TEST_P(Families, OfClassifiersRankTheirClasses) {
  const Tensor logits = table({1, 3}, 0, {0, std::log(6.0F), std::log(3.0F)});
  for (const Case& one :
       std::vector<Case>{{"yolov8-cls", {{"out", table({1, 3}, 0, {0.1F, 0.6F, 0.3F})}}, {{"task", "classify"}}, true},
                         {"classifier", {{"out", logits}}},
                         {"caffe-classifier", {{"out", logits.reshaped({1, 3, 1, 1})}}},
                         {"trtyolo-cls", {{"topk", table({1, 3, 2}, 0, {0.6F, 1, 0.3F, 2, 0.1F, 0})}}, {}, true}}) {
    SCOPED_TRACE(one.head);
    const std::vector<ClassScore> classes = run(one, Picture(50, 70), {.top = 2}).classes;
    ASSERT_EQ(classes.size(), 2);
    EXPECT_EQ(classes[0].name + classes[1].name, "12");
    EXPECT_NEAR(classes[0].score, 0.6, 1e-4);
    EXPECT_NEAR(classes[1].score, 0.3, 1e-4);
  }
  Network softened = network_giving({{"logits", logits}}, {{"head", "classifier"}});
  softened.nodes.push_back({"Softmax", "", {"logits"}, {"out"}});
  softened.outputs[0].name = "out";
  EXPECT_NEAR(run_one(open_engine(softened, options()), Picture(9, 9)).classes.at(0).score, 0.6, 1e-4);
}

TEST_P(Families, OfMapsCoverThePicture) {
  // The classes cross at x = 23, between two cells of the coarse map.
  const Tensor scores = filled({1, 2, 8, 16}, [](int channel, int, int x) { return channel == 0 ? 5.25F : 1.0F * x; });
  const Tensor step = filled({1, 1, 32, 64}, [](int, int, int x) { return x < 23 ? 0.0F : 1.0F; });
  for (const Tensor& output : {scores, step.reshaped({1, 32, 64}).cast(DataType::Int32)}) {
    const Result result = run({"semantic", {{"out", output}}}, Picture(128, 10));
    ASSERT_EQ(result.class_map.size(), 1280);
    EXPECT_EQ(result.class_map[9 * 128 + 45], 0);
    EXPECT_EQ(result.class_map[46], 1);
    EXPECT_TRUE(result.classes == (std::vector<ClassScore>{{1, "1", 41.0F / 64}, {0, "0", 23.0F / 64}}));
  }
  // A square picture lies in the columns from 16 to 48.
  const Keys one_class{{"task", "semantic"}, {"names", "['road']"}};
  const Case padded{"yolo26-sem", {{"out", step.reshaped({1, 32, 64}).cast(DataType::UInt8)}}, one_class, true};
  EXPECT_TRUE(run(padded, Picture(96, 96)).classes ==
              (std::vector<ClassScore>{{1, "road", 25.0F / 32}, {0, "background", 7.0F / 32}}));
  const Floats matte = run({"modnet", {{"out", step}}}, Picture(128, 10)).matte;
  ASSERT_EQ(matte.size(), 1280);
  EXPECT_EQ(Floats(matte.begin() + 44, matte.begin() + 48), (Floats{0, 0.25F, 0.75F, 1}));
}

TEST_P(Families, OfMapsGiveEachPictureOfABatchItsOwn) {
  const auto striped = [](int width, int height, int channel) {
    Picture picture(width, height);
    for (int y = 0; y < height; ++y)
      for (int x = 0; x < width * (channel + 1) / 4; ++x) picture.row(y)[x * 3 + channel] = 255;
    return picture;
  };
  const std::array pictures{striped(128, 64, 0), Picture(40, 30), striped(50, 90, 1), striped(64, 32, 2)};
  // The classes' scores are the picture's colours, and the opacity is their highest.
  const Network colours{.source = "colours.onnx",
                        .opset = 13,
                        .inputs = {{"images", DataType::Float32, {1, 3, 32, 64}}},
                        .outputs = {{"out", DataType::Float32, {1, 3, 32, 64}}},
                        .nodes = {{"Relu", "", {"images"}, {"out"}}}};
  Network brightness = colours;
  brightness.nodes = {{"Relu", "", {"images"}, {"lit"}}, {"ReduceMax", "", {"lit"}, {"out"}, {{"axes", Ints{1}}}}};
  brightness.outputs[0].shape[1] = 1;
  for (const bool is_matte : {false, true}) {
    ModelOptions named = options();
    named.head = is_matte ? "modnet" : "semantic";
    const Engine engine = open_engine(is_matte ? brightness : colours, named);
    const auto together = engine.run(std::vector<PictureView>(pictures.begin(), pictures.end()), {});
    ASSERT_EQ(together.size(), pictures.size());
    for (std::size_t i = 0; i < pictures.size(); ++i) {
      SCOPED_TRACE(named.head + " " + std::to_string(i));
      const Result& result = together[i];
      EXPECT_TRUE(result == engine.run(std::vector{pictures.at(i).view()}, {}).at(0));
      ASSERT_EQ(is_matte ? result.matte.size() : result.class_map.size(),
                pictures.at(i).width() * pictures.at(i).height());
      if (is_matte) {
        EXPECT_NEAR(result.matte[0], i == 1 ? 0 : 1, 0.001);
      } else {
        EXPECT_EQ(result.class_map[0], (std::array{0, 0, 1, 2}.at(i)));
      }
    }
  }
}

TEST(Heads, AskForWhatOnlyADescriptionCanGive) {
  const auto refuses = [](const Outputs& outputs, const char* head, std::initializer_list<std::string> words) {
    expect_error<ModelError>([&] { describe_network(network_giving(outputs), {.head = head}); }, words);
  };
  refuses({{"out", Tensor(DataType::Float32, {1, 3, 4, 8, 7})}}, "yolov5-raw", {"1x3x4x8x7", "anchors", "YAML"});
  refuses({{"out", Tensor(DataType::Float32, {1, 17, kCells})}}, "yolov8-pose", {"keypoints: [17, 3]", "YAML"});
  refuses({{"out", Tensor(DataType::Float32, {1, 126, 8})}}, "yolov8", {"1x126x8", "--head yolov5"});
}

TEST(Heads, ListAllThatFit) {
  const auto fitting = [](const Shape& shape) {
    return describe_network(network_giving({{"out", Tensor(DataType::Float32, shape)}}), {}).description.fitting_heads;
  };
  using Names = std::vector<std::string>;
  EXPECT_EQ(fitting({1, 300, 6}), (Names{"yolov5", "yolo26", "rtdetr", "rtdetr-top", "deepstream-yolo"}));
  EXPECT_EQ(fitting({1, 56, 8400}), (Names{"yolov8", "yolov8-pose", "yolov8-obb"}));
}

TEST(Heads, FeedPicturesAsEachFamilyWasTrained) {
  // The input's three channels at the top left, and its first at the bottom right.
  const auto corners = [](const std::string& head, const Outputs& outputs) {
    const Description description = describe_network(network_giving(outputs), {.head = head}).description;
    Graph graph;
    graph.add_output("pixels", graph.add_input("images", {DataType::Float32, {1, 3, 32, 64}}));
    pipeline::add_preprocessing(graph, description);
    Picture picture(32, 32);
    paint(picture, 0, 0, {32, 32}, {255, 127, 0});
    ops::Frame frame = pipeline::frame_for(picture, description);
    frame.pixels = reinterpret_cast<std::uintptr_t>(picture.row(0));
    Tensor frames(DataType::UInt8, {1, sizeof frame});
    std::ranges::copy(std::as_bytes(std::span(&frame, 1)), frames.bytes().begin());
    const Tensor input = run(*open_device({.device = "reference"}).backend, graph, {frames}, {}).at(0);
    const auto at = [&](int channel, int pixel) {
      return std::round(input.values<float>()[channel * 2048 + pixel] * 100) / 100;
    };
    return Floats{at(0, 0), at(1, 0), at(2, 0), at(0, 2047)};
  };
  const Outputs rows{{"out", Tensor(DataType::Float32, {1, kCells, 7})}};
  EXPECT_EQ(corners("yolox", rows), (Floats{0, 127, 255, 114}));
  EXPECT_EQ(corners("yolov5", rows), (Floats{0.45F, 0.45F, 0.45F, 0.45F}));
  EXPECT_EQ(corners("rtdetr", rows), (Floats{1, 0.5F, 0, 1}));
  const Outputs scores{{"out", Tensor(DataType::Float32, {1, 9})}};
  EXPECT_EQ(corners("classifier", scores), (Floats{2.25F, 0.19F, -1.8F, 2.25F}));
  EXPECT_EQ(corners("caffe-classifier", scores), (Floats{-104, 10, 132, -104}));
}

}  // namespace
}  // namespace lobula::test
