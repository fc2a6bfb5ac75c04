#include <cmath>

#include "base/files.h"
#include "support/detectors.h"
#include "support/files.h"
#include "vision/description/metadata.h"
#include "vision/description/python_literal.h"
#include "vision/heads/pipeline.h"

namespace lobula::test {
namespace {

using Keys = std::map<std::string, std::string>;
using Labels = std::vector<std::string>;

const std::string kThreeNames = "{0: 'a', 1: 'b', 2: 'c'}";

/// At 64x32, strides of 8, 16 and 32 have 42 cells.
Description describe_output(const Shape& shape, const Keys& metadata, const ModelOptions& options = {}) {
  const Network network = constant_network({{"output0", Tensor(DataType::Float32, shape)}}, metadata);
  return describe_network(network, options).description;
}

std::string head_of(const Description& description) { return description.head ? description.head->name : "none"; }

void expect_no_head(const Description& description, const Labels& words) {
  EXPECT_EQ(head_of(description), "none");
  for (const std::string& word : words)
    EXPECT_NE(description.why_no_head.find(word), std::string::npos) << description.why_no_head;
}

/// Three classes in YOLOv8's layout, for any batch and size.
Network any_size_network(const Keys& metadata) {
  Network network{.source = "open.onnx",
                  .opset = 13,
                  .inputs = {{"images", DataType::Float32, {-1, 3, -1, -1}}},
                  .outputs = {{"output0", DataType::Float32, {-1, 7, -1}}},
                  .weights = {{"w", Tensor(DataType::Float32, {7, 3, 1, 1})},
                              {"shape", Tensor::from<std::int64_t>({3}, {0, 7, -1})}},
                  .metadata = metadata};
  for (const std::int64_t stride : {8, 16, 32}) {
    const std::string id = std::to_string(stride);
    network.nodes.push_back({"Conv", "", {"images", "w"}, {"grid" + id}, {{"strides", std::vector{stride, stride}}}});
    network.nodes.push_back({"Reshape", "", {"grid" + id, "shape"}, {id}});
  }
  network.nodes.push_back({"Concat", "", {"8", "16", "32"}, {"output0"}, {{"axis", std::int64_t{2}}}});
  return network;
}

TEST(PythonLiteral, ReadsWhatReprWrites) {
  const PythonLiteral literal =
      parse_python_literal(R"({0: "it's", 1: 'a, b: \'c\' \\ \xe9\u4e2d\U0001f600', 'x': (None, [True, -1.5e3],), })");
  EXPECT_EQ(literal.keys, (Labels{"0", "1", "x"}));
  EXPECT_EQ(literal.items[0].text, "it's");
  EXPECT_EQ(literal.items[1].text, "a, b: 'c' \\ é中😀");
  EXPECT_EQ(literal.find("x")->items.at(1).items.at(1).text, "-1.5e3");
  EXPECT_EQ(literal.find("y"), nullptr);
}

TEST(PythonLiteral, RefusesBrokenText) {
  for (const char* text : {"", "{0: 'a'", "{0 'a'}", "'a\\", "[1 2]", "[1] 2", "'\\u12'", "[,]"})
    expect_error<ModelError>([&] { parse_python_literal(text); }, {"expected"});
  expect_error<ModelError>([] { parse_python_literal(std::string(100'000, '[')); }, {"limit"});
}

TEST(Metadata, ReadsUltralyticsKeys) {
  const Metadata metadata =
      read_metadata({{"imgsz", "[384, 640]"}, {"stride", "32"}, {"names", "{2: 'c', 0: 'a'}"}}, {});
  EXPECT_EQ(metadata.size, (Size{640, 384}));
  EXPECT_EQ(metadata.stride, 32);
  EXPECT_EQ(metadata.labels, (Labels{"a", "1", "c"}));
  EXPECT_EQ(read_metadata({{"names", "['a', 'b']"}}, {}).labels, (Labels{"a", "b"}));
  EXPECT_NE(read_metadata({{"names", "{2000000000: 'a'}"}}, {}).problem, "");
}

TEST(Labels, ReadTheSameHoweverTheFileWasSaved) {
  const ScratchFolder folder;
  for (const char* text : {"café\ntraffic light\nz\n",
                           "\xef\xbb\xbf"
                           "# Three classes\r\ncafé \r\n\r\n\ttraffic light\r\nz"}) {
    write_file(folder / "labels.txt", text);
    EXPECT_EQ(read_labels(folder / "labels.txt"), (Labels{"café", "traffic light", "z"}));
  }
  write_file(folder / "blank.txt", "\r\n");
  expect_error<InputError>([&] { read_labels(folder / "blank.txt"); }, {"blank.txt", "no labels"});
  write_file(folder / "wide.txt", std::string_view("\xff\xfez\0", 4));
  expect_error<InputError>([&] { read_labels(folder / "wide.txt"); }, {"UTF-8"});
}

TEST(Labels, MayStartWithAHashOrComeFromADatasetsYaml) {
  const ScratchFolder folder;
  write_file(folder / "signs.txt", "# \n#7\n");
  EXPECT_EQ(read_labels(folder / "signs.txt"), (Labels{"#", "#7"}));
  for (const char* text : {"path: x\r\nnames:\r\n  0: no\r\n  1: hard hat\r\n", "nc: 2\nnames: ['no', 'hard hat']"}) {
    write_file(folder / "DATA.YAML", text);
    EXPECT_EQ(read_labels(folder / "DATA.YAML"), (Labels{"no", "hard hat"}));
  }
  expect_error([&] { describe(folder / "DATA.YAML"); }, {"dataset", "--labels"});
  write_file(folder / "none.yml", "path: x");
  expect_error<InputError>([&] { read_labels(folder / "none.yml"); }, {"none.yml", "names:"});
}

TEST(Labels, ReplaceTheModelsOwnAndMustMatchItsClasses) {
  const ScratchFolder folder;
  write_file(folder / "three.txt", "x\ny\nz\n");
  write_file(folder / "two.txt", "x\ny\n");
  const Keys broken{{"names", "{0: 'a"}};
  expect_no_head(describe_output({1, 7, 42}, broken), {"'names'", "--labels"});
  const Description mended = describe_output({1, 7, 42}, broken, {.labels = folder / "three.txt"});
  EXPECT_EQ(head_of(mended), "yolov8");
  EXPECT_EQ(mended.labels, (Labels{"x", "y", "z"}));
  expect_no_head(describe_output({1, 7, 42}, {}, {.labels = folder / "two.txt"}), {"3 classes", "2 labels"});
}

TEST(Heads, AreRecognisedByLabelsAndShapesTogether) {
  const Description v8 = describe_output({1, 7, 42}, {{"names", kThreeNames}});
  EXPECT_EQ(head_of(v8), "yolov8");
  EXPECT_EQ(v8.task, "detect");
  EXPECT_EQ(head_of(describe_output({1, 126, 8}, {{"names", kThreeNames}})), "yolov5");
}

TEST(Heads, AreNeverGuessed) {
  expect_no_head(describe_output({1, 7, 8}, {{"names", kThreeNames}, {"task", "detect"}}),
                 {"1x7x8", "--head yolov5 or --head yolov8"});
  expect_no_head(describe_output({1, 7, 42}, {}), {"--head yolov8"});  // It could be a pose model.
  expect_no_head(describe_output({1, 42, 8}, {{"names", kThreeNames}}), {"--head yolov5"});  // It could be YOLOX.
  expect_no_head(describe_output({1, 1000}, {}), {"1x1000", "--head yolov8-cls or --head classifier"});
  expect_no_head(describe_output({1, 3, 5, 7}, {}), {"no head", "1x3x5x7"});
  expect_no_head(describe_output({1, 7, 42}, {{"names", kThreeNames}, {"task", "depth"}}), {"'depth'"});
  expect_no_head(describe_output({1, 126, 6}, {{"names", "['a']"}}), {"--head yolov5 or --head yolo26"});
  EXPECT_EQ(head_of(describe_output({1, 126, 6}, {{"names", "['a']"}, {"stride", "32"}})), "yolov5");
  EXPECT_EQ(head_of(describe_output({1, 126, 6}, {{"names", "['a']"}, {"args", "{'nms': True}"}})), "yolo26");
  EXPECT_EQ(head_of(describe_output({1, 7, 42}, {}, {.head = "yolov8"})), "yolov8");
}

TEST(Heads, RefuseALayoutThatDoesNotFit) {
  const auto refuses = [](const char* head, const Shape& shape, const Keys& metadata) {
    expect_error<ModelError>([&] { describe_output(shape, metadata, {.head = head}); },
                             {"constant.onnx", head, to_string(shape)});
  };
  refuses("yolov5", {1, 7, 42}, {});
  refuses("yolov8", {1, 126, 8}, {});
  refuses("yolov8", {1, 8, 42}, {{"names", kThreeNames}});
  refuses("yolov8", {1, 4, 42}, {});
  refuses("yolov8", {2, 7, 42}, {});
  refuses("detr", {1, 7, 42}, {});
}

TEST(Description, CountsCandidatesAtTheChosenSize) {
  const Network network = any_size_network({{"names", kThreeNames}, {"stride", "32"}, {"imgsz", "[480, 480]"}});
  const auto candidates = [&](std::optional<Size> size) {
    const auto head = describe_network(network, {.size = size}).description.head;
    return head ? head->candidates : 0;
  };
  EXPECT_EQ(candidates({}), 4725);
  EXPECT_EQ(candidates(Size{640, 384}), 5040);
  expect_error<InputError>([&] { candidates(Size{1920, 1080}); }, {"stride of 32", "--size 1920x1088"});
  expect_no_head(describe_network(any_size_network({}), {}).description, {"--size"});
  expect_error<InputError>([] { describe_output({1, 7, 42}, {}, {.size = Size{96, 96}}); }, {"fixed size of 64x32"});
}

TEST(Heads, PlacePicturesAsTheirTrainingDid) {
  const Network network = any_size_network({{"names", kThreeNames}, {"imgsz", "640"}});
  const Description description = describe_network(network, {}).description;
  const auto place = [&](int width, int height) {
    const ops::Frame frame = pipeline::frame_for(Picture(width, height), description);
    return std::array{frame.left, frame.top, frame.resized_width, frame.resized_height};
  };
  EXPECT_EQ(place(1920, 1080), (std::array{0, 140, 640, 360}));
  EXPECT_EQ(place(1280, 722), (std::array{0, 139, 640, 361}));
  EXPECT_EQ(place(1280, 721), (std::array{0, 140, 640, 360}));  // 360.5 rounds to even.
  EXPECT_EQ(place(81, 108), (std::array{80, 0, 480, 640}));
}

TEST(Heads, PadMinimallyWhereTheSizeIsOpen) {
  const Network network = any_size_network({{"names", kThreeNames}, {"imgsz", "640"}});
  const ModelOptions minimal{.device = "cpu", .padding = Padding::Minimal};
  const Description description = describe_network(network, minimal).description;
  EXPECT_EQ(place({0, 0, 810, 1080}, description).input, (Size{480, 640}));
  const Placement wide = place({0, 0, 1920, 1080}, description);
  EXPECT_EQ(wide.input, (Size{640, 384}));
  EXPECT_EQ(wide.down.offset, 12);
  expect_error<InputError>([&] { describe_network(colour_detector(), minimal); }, {"fixed", "--pad"});
}

/// For any size, with one candidate in each 8x8 cell. Its box is the mean of what is painted there: the centre is
/// twice (red, green) and both sides are a tenth of blue, in pixels of the input. It scores by blue.
Network painted_boxes() {
  Tensor weights(DataType::Float32, {5, 3, 1, 1});
  std::ranges::copy(std::array<float, 15>{510, 0, 0, 0, 510, 0, 0, 0, 25.5F, 0, 0, 25.5F, 0, 0, 1},
                    weights.values<float>().begin());
  const std::vector<std::int64_t> cell{8, 8};
  return {.opset = 13,
          .inputs = {{"images", DataType::Float32, {-1, 3, -1, -1}}},
          .outputs = {{"out", DataType::Float32, {-1, 5, -1}}},
          .weights = {{"w", weights}, {"shape", Tensor::from<std::int64_t>({3}, {0, 5, -1})}},
          .nodes = {{"AveragePool", "", {"images"}, {"means"}, {{"kernel_shape", cell}, {"strides", cell}}},
                    {"Conv", "", {"means", "w"}, {"grid"}},
                    {"Reshape", "", {"grid", "shape"}, {"out"}}},
          .metadata = {{"head", "yolov8"}}};
}

TEST(Heads, MapBoxesBackOnBothAxesAtAnySizeAndPadding) {
  // Every cell of either picture proposes a 20x20 box around (200, 160) of the input.
  Picture tall(810, 1080);
  Picture wide(1920, 1080);
  paint(tall, 0, 0, {810, 1080}, {100, 80, 200});
  paint(wide, 0, 0, {1920, 1080}, {100, 80, 200});
  const auto expect_boxes = [&](ModelOptions options, std::array<float, 3> of_tall, std::array<float, 3> of_wide) {
    const auto result = [](const Picture& picture, std::array<float, 3> placed) {
      const auto [left, top, ratio] = placed;
      const std::array box{(190 - left) / ratio, (150 - top) / ratio, (210 - left) / ratio, (170 - top) / ratio};
      return Result{picture.width(), picture.height(), {{0, "0", 200.0F / 255, box}}};
    };
    options.device = "cpu";
    const auto results =
        open_engine(painted_boxes(), options).run(std::array{tall.view(), wide.view()}, {.conf = 0.78F});
    expect_close(results.at(0), result(tall, of_tall), 0.01F, 1e-4F);
    expect_close(results.at(1), result(wide, of_wide), 0.01F, 1e-4F);
  };
  expect_boxes({}, {80, 0, 640.0F / 1080}, {0, 140, 1.0F / 3});
  expect_boxes({.padding = Padding::Minimal}, {0, 0, 640.0F / 1080}, {0, 12, 1.0F / 3});
  expect_boxes({.size = Size{480, 480}}, {60, 0, 480.0F / 1080}, {0, 105, 0.25F});
  expect_boxes({.size = Size{640, 384}}, {176, 0, 384.0F / 1080}, {0, 12, 1.0F / 3});
}

TEST(Heads, TakeGreyChannelsLastAndByteInputs) {
  // The network's matte is its input: its one channel, or the mean of three.
  const auto level = [](DataType type, const Shape& shape, std::int64_t channel_axis) {
    const Network network{.opset = 13,
                          .inputs = {{"x", type, shape}},
                          .outputs = {{"y", DataType::Float32, {1, 8, 16}}},
                          .weights = {{"range", Tensor::from<float>({}, {255})}},
                          .nodes = {{"Cast", "", {"x"}, {"real"}, {{"to", std::int64_t{1}}}},
                                    {"ReduceMean",
                                     "",
                                     {"real"},
                                     {"mean"},
                                     {{"axes", std::vector{channel_axis}}, {"keepdims", std::int64_t{0}}}},
                                    {"Div", "", {"mean", "range"}, {"y"}}},
                          .metadata = {{"head", "modnet"}, {"lobula.mean", "0"}, {"lobula.std", "1"}}};
    Picture picture(5, 5);
    paint(picture, 0, 0, {5, 5}, {200, 100, 0});
    return 255 * run_one(open_engine(network, {.device = "cpu"}), picture).matte.at(12);
  };
  EXPECT_NEAR(level(DataType::Float32, {1, 1, 8, 16}, 1), 118.5, 1e-3);
  EXPECT_NEAR(level(DataType::UInt8, {1, 8, 16, 3}, 3), 100, 1e-3);
}

TEST(Heads, Yolov5MultipliesByObjectness) {
  Tensor rows(DataType::Float32, {1, 126, 8});
  std::ranges::copy(std::array<float, 16>{20, 10, 8, 4, 0.5F, 0.1F, 0.2F, 0.8F, 40, 20, 8, 8, 0.2F, 0.9F, 0, 0},
                    rows.values<float>().begin());
  const Engine engine = open_engine(constant_network({{"out", rows}}), {.device = "reference", .head = "yolov5"});
  expect_close(run_one(engine, Picture(64, 32)), {64, 32, {{2, "2", 0.4F, {16, 8, 24, 12}}}}, 1e-4F, 1e-6F);
}

TEST(Heads, DetrStretchesDropsTheLastClassAndSuppressesNothing) {
  const float three = std::log(3.0F);
  const Tensor logits = Tensor::from<float>({1, 3, 3}, {0, 0, 9, 0, three, 0, 0, 2 * three, 0});
  const Tensor boxes = Tensor::from<float>({1, 3, 4}, {0, 0, 1, 1, 0.5F, 0.25F, 0.2F, 0.1F, 0.5F, 0.25F, 0.2F, 0.1F});
  const Network network = constant_network({{"logits", logits}, {"pred_boxes", boxes}},
                                           {{"head", "detr"}, {"names", "{0: 'cat', 1: 'dog'}"}});
  const Result expected{100, 200, {{1, "dog", 9.0F / 11, {40, 40, 60, 60}}, {1, "dog", 0.6F, {40, 40, 60, 60}}}};
  expect_close(run_one(open_engine(network, {.device = "reference"}), Picture(100, 200)), expected, 1e-3F, 1e-6F);
}

TEST(Heads, ReportMoreObjectsThanFitAndBoxesThatAreNotNumbers) {
  Tensor columns(DataType::Float32, {1, 5, 400});
  const auto values = columns.values<float>();
  for (int i = 0; i < 400; ++i) values[4 * 400 + i] = i < 300 ? 0.9F : 0.5F;
  const ModelOptions options{.device = "reference", .head = "yolov8"};
  const Engine engine = open_engine(constant_network({{"out", columns}}), options);
  const Picture picture(64, 32);
  EXPECT_TRUE(run_one(engine, picture).truncated);
  EXPECT_EQ(run_one(engine, picture).detections.size(), 300);
  EXPECT_FALSE(run_one(engine, picture, {.conf = 0.5F}).truncated);

  values[0] = std::nanf("");
  expect_error<ModelError>(
      [&] {
        run_one(open_engine(constant_network({{"out", columns}}), options), picture);
      },
      {"not a number"});
}

}  // namespace
}  // namespace lobula::test
