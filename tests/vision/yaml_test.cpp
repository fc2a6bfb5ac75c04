// YAML descriptions.
#include "base/files.h"
#include "support/detectors.h"
#include "support/files.h"
#include "support/onnx_writer.h"

namespace lobula::test {
namespace {

/// A folder with a model that has no metadata.
class Yaml : public testing::Test {
 protected:
  void SetUp() override {
    Network network = colour_detector();
    network.metadata.clear();
    write_file(at("models/colours.onnx"), to_onnx(network));
  }

  std::string at(const std::string& name) const { return folder_ / name; }

  std::string saved(const std::string& text, const std::string& name = "model.yaml") const {
    write_file(at(name), text);
    return at(name);
  }

 private:
  ScratchFolder folder_;
};

TEST_F(Yaml, DescribesAModelHoweverItWasSaved) {
  saved("r\nit's: g\nb\n", "names.txt");
  const Result expected{128, 64, {{1, "it's: g", 1, {44, 12, 68, 36}}}};
  for (const auto& [name, text] :
       {std::pair{"a.yaml", "model: models/colours.onnx\nhead: yolov8\nlabels: [r, \"it's: g\", b]\n"},
        {"b.YML",
         "\xef\xbb\xbf# Mine\r\n\r\nModel: models/colours.onnx \r\nHEAD: yolo11\r\nlabels: names.txt\r\nconf:"},
        {"models/c.txt", "head: yolov8\nmodel: colours.onnx\nlabels:\n  0: r\n  2: b\n  1: \"it's: g\"\ncolor: RGB"}})
    expect_close(Model(saved(text, name), {.device = "cpu"}).run(one_object(3, 1)), expected, 0.01F, 0.001F);
}

TEST_F(Yaml, SettingsReachThePictureAndOptionsComeFirst) {
  const std::string path = saved(
      "model: models/colours.onnx\nhead: yolov8\nlabels: [a, b, c]\nresize: stretch\ncolor: bgr\n"
      "mean: [0, 0, 51]\nstd: 255\nconf: 0.5\nmax-detections: 1\n");
  Picture picture(64, 64);
  paint(picture, 8, 16, {8, 16}, {255, 0, 0});
  expect_close(Model(path, {.device = "cpu"}).run(picture), {64, 64, {{2, "c", 0.6F, {6, 12, 18, 36}}}}, 0.01F, 0.001F);
  EXPECT_EQ(describe(path, {.labels = saved("x\ny\nz", "names.txt")}).labels.at(2), "z");
}

TEST_F(Yaml, ThatInspectPrintsGivesTheSameModel) {
  std::string start = to_yaml(describe(at("models/colours.onnx")));
  EXPECT_FALSE(describe(saved(start)).head);
  start.replace(start.find("# head: yolov8 "), 2, "");
  const Description chosen =
      describe(saved(start + "labels: ['no', '#1', 'a, b']\nmean: [1, 2.5, 3]\nplace: top-left\n"));
  const std::string whole = to_yaml(chosen);
  const Description again = describe(saved(whole, "elsewhere/again.yaml"));
  EXPECT_EQ(to_yaml(again), whole);
  EXPECT_EQ(again.labels, (std::vector<std::string>{"no", "#1", "a, b"}));
  EXPECT_EQ(again.head.value_or(HeadInfo{}).preprocessing.mean[1], 2.5F);
}

TEST_F(Yaml, MistakesAreNamedWithTheirLine) {
  const auto refuses = [&](const std::string& text, std::initializer_list<std::string> words) {
    expect_error([&] { describe(saved("model: models/colours.onnx\n" + text)); }, words);
  };
  refuses("\ncolour: rgb", {"model.yaml, line 3", "'colour'", "color"});
  refuses("resize: squash", {"line 2", "'squash'", "letterbox, stretch"});
  refuses("head: yolov99", {"line 2", "yolov99", "yolov8"});
  refuses("size: [64, 32]", {"line 2", "WIDTHxHEIGHT"});
  refuses("head: YOLOv8\nmean: [0.485, 0.456, 0.406]\nstd: 0.225", {"model.yaml", "multiply both by 255"});
  refuses("std: 0", {"line 2", "'std'"});
  refuses("conf: 0.1\nCONF: 0.2", {"line 3", "twice"});
  refuses("labels: [a, b", {"not YAML"});
  refuses("labels: absent.txt", {"line 2", "absent.txt"});
  refuses("labels: &all [*all]", {"line 2", "limit"});
  refuses("head: yolov8\nlabels: [a]", {"model.yaml", "3 classes", "there is 1 label;"});
  expect_error([&] { describe(saved("")); }, {"model: "});
  expect_error([&] { describe(saved("model: model.yaml")); }, {"a description too"});
  expect_error([&] { describe(saved("model: absent.onnx")); }, {"absent.onnx"});
}

}  // namespace
}  // namespace lobula::test
