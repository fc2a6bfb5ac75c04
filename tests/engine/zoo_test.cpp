// Real detectors against the results that ONNX Runtime and OpenCV gave.
#include <fstream>
#include <nlohmann/json.hpp>

#include "backend/cuda/backend.h"
#include "import/import.h"
#include "support/detectors.h"
#include "support/files.h"

namespace lobula::test {
namespace {

constexpr float kNearThreshold = 0.03F;  // A result this close to the threshold may come or go.

struct Tolerance {
  float box = 0;
  float score = 0;
};

Tolerance tolerance_for(Precision precision) {
  return precision == Precision::Fp16 ? Tolerance{2, 0.02F} : Tolerance{1, 0.01F};
}

bool matches(const Detection& a, const Detection& b, Tolerance tolerance) {
  const auto near = [&](float x, float y) { return std::abs(x - y) <= tolerance.box; };
  return a.class_id == b.class_id && a.name == b.name && std::abs(a.score - b.score) <= tolerance.score &&
         std::ranges::equal(a.box, b.box, near);
}

std::string text_of(const Detection& detection) {
  return detection.name + " " + std::to_string(detection.score) + " " + testing::PrintToString(detection.box);
}

void expect_same_objects(std::vector<Detection> found, const std::vector<Detection>& expected, float conf,
                         Tolerance tolerance) {
  for (const Detection& wanted : expected) {
    const auto match = std::ranges::find_if(found, [&](const auto& one) { return matches(one, wanted, tolerance); });
    if (match != found.end()) {
      found.erase(match);
    } else {
      EXPECT_LE(wanted.score, conf + kNearThreshold) << "missing: " << text_of(wanted);
    }
  }
  for (const Detection& extra : found) EXPECT_LE(extra.score, conf + kNearThreshold) << "extra: " << text_of(extra);
}

std::string model_path(const std::string& name) { return zoo() / "onnx" / (name + ".onnx"); }

Picture photo(const std::string& name) { return read_picture(zoo() / "images" / name); }

void expect_zoo_results(const std::string& name, const ModelOptions& options) {
  const auto file = nlohmann::json::parse(std::ifstream(zoo() / "onnx/expected" / (name + ".json")));
  const float conf = file["thresholds"]["conf"];
  const Model model(model_path(name), options);
  ASSERT_FALSE(file["images"].empty());
  for (const auto& image : file["images"]) {
    SCOPED_TRACE(image["image"].get<std::string>());
    const Result result =
        model.run(photo(image["image"]), {.conf = conf, .iou = file["thresholds"]["iou"].get<float>()});
    EXPECT_EQ(result.width, image["width"].get<int>());
    EXPECT_EQ(result.height, image["height"].get<int>());
    std::vector<Detection> expected;
    for (const auto& one : image["results"])
      expected.push_back({one["class_id"], one["name"], one["score"], one["box"]});
    expect_same_objects(result.detections, expected, conf, tolerance_for(options.precision));
    if (options.device == "reference") break;  // Plain loops take seconds for each picture.
  }
}

class Zoo : public OnTarget {
 protected:
  void SetUp() override {
    LOBULA_NEEDS_ZOO();
    OnTarget::SetUp();
  }
};
INSTANTIATE_TEST_SUITE_P(On, Zoo, testing::ValuesIn(all_targets()), testing::PrintToStringParamName());

TEST_P(Zoo, Yolo11nFindsTheExpectedObjects) { expect_zoo_results("yolo11n", options()); }

TEST_P(Zoo, Yolov5nFindsTheExpectedObjects) { expect_zoo_results("yolov5n-fp16", options()); }

class ZooRuns : public Zoo {};
INSTANTIATE_TEST_SUITE_P(On, ZooRuns, testing::ValuesIn(fast_targets()), testing::PrintToStringParamName());

TEST_P(ZooRuns, EachPictureOfABatchEqualsItsRunAlone) {
  const std::array pictures{photo("dog.jpg"), photo("bus.jpg"), photo("zidane.jpg")};
  // Another batch may choose other kernels, which add in another order.
  const Tolerance tolerance = is_fp16() ? Tolerance{0.5F, 0.005F} : Tolerance{0.01F, 0.0001F};
  for (const char* name : {"yolo11n", "yolov5n-fp16"}) {
    SCOPED_TRACE(name);
    const Model model(model_path(name), options());
    const std::vector<Result> together = model.run(std::vector<PictureView>(pictures.begin(), pictures.end()));
    ASSERT_EQ(together.size(), pictures.size());
    for (std::size_t i = 0; i < pictures.size(); ++i) {
      const Result alone = model.run(pictures.at(i));
      EXPECT_GE(alone.detections.size(), 2);
      expect_same_objects(together[i].detections, alone.detections, 0.25F, tolerance);
    }
  }
}

TEST_P(ZooRuns, NewSizesAndThresholdsCompileNothing) {
  const Engine engine = open_engine(import_network(model_path("yolo11n")), options());
  const Picture bus = photo("bus.jpg");
  run_one(engine, bus);
  const std::size_t kernels = cuda::kernels_loaded();
  for (int i = 0; i < 50; ++i) {
    const PictureView part{bus.row(0), bus.width() - 7 * i, bus.height() - 3 * i, bus.pitch()};
    const float conf = std::array{0.1F, 0.3F, 0.6F}.at(i % 3);
    const Result result = run_one(engine, part, {.conf = conf, .iou = 1 - conf});
    ASSERT_FALSE(result.detections.empty());
    EXPECT_GT(result.detections.back().score, conf);
  }
  EXPECT_EQ(cuda::kernels_loaded(), kernels);
  EXPECT_EQ(engine.plans().compiled(), 1);
}

}  // namespace
}  // namespace lobula::test
