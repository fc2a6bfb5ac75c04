// Real models against the results that ONNX Runtime and OpenCV gave.
#include <fstream>
#include <nlohmann/json.hpp>
#include <numbers>

#include "backend/cuda/backend.h"
#include "base/files.h"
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

Tolerance tolerance_for(Precision precision, float fp16_score = 0.03F) {
  return precision == Precision::Fp16 ? Tolerance{2, fp16_score} : Tolerance{1, 0.01F};
}

/// The pixels of COCO's compressed run-length encoding.
Mask decode_rle(const nlohmann::json& rle) {
  Mask mask{0, 0, rle["size"][1], rle["size"][0]};
  mask.pixels.resize(static_cast<std::size_t>(mask.width) * mask.height);
  std::vector<std::int64_t> runs;
  std::int64_t run = 0;
  std::int64_t at = 0;
  int shift = 0;
  for (const char letter : rle["counts"].get<std::string>()) {
    const std::int64_t bits = letter - '0';
    run |= (bits & 31) << shift;
    shift += 5;
    if ((bits & 32) != 0) continue;
    if ((bits & 16) != 0) run -= std::int64_t{1} << shift;
    runs.push_back(run + (runs.size() > 2 ? runs[runs.size() - 2] : 0));
    for (std::int64_t i = at; runs.size() % 2 == 0 && i < at + runs.back(); ++i)
      mask.pixels[i % mask.height * mask.width + i / mask.height] = 1;
    at += runs.back();
    run = shift = 0;
  }
  return mask;
}

double mask_iou(const Mask& a, const Mask& b) {
  std::int64_t both = 0;
  for (int y = a.top; y < a.top + a.height; ++y)
    for (int x = a.left; x < a.left + a.width; ++x) both += a.contains(x, y) && b.contains(x, y) ? 1 : 0;
  return static_cast<double>(both) / static_cast<double>(a.area() + b.area() - both);
}

bool matches(const Detection& a, const Detection& b, Tolerance tolerance) {
  const auto near = [&](float x, float y) { return std::abs(x - y) <= tolerance.box; };
  const auto same_point = [&](const Keypoint& p, const Keypoint& q) {
    return near(p.x, q.x) && near(p.y, q.y) && std::abs(p.score.value_or(-1) - q.score.value_or(-1)) <= tolerance.score;
  };
  if (a.class_id != b.class_id || a.name != b.name || std::abs(a.score - b.score) > tolerance.score) return false;
  if (a.xywhr && b.xywhr) {
    const auto same_corner = [&](const auto& p, const auto& q) { return std::ranges::equal(p, q, near); };
    return a.xywhr->angle >= 0 && a.xywhr->angle < std::numbers::pi / 2 &&
           std::ranges::is_permutation(a.xywhr->corners(), b.xywhr->corners(), same_corner);
  }
  return std::ranges::equal(a.box, b.box, near) && std::ranges::equal(a.keypoints, b.keypoints, same_point) &&
         a.mask.has_value() == b.mask.has_value() && (!a.mask || !b.mask || mask_iou(*a.mask, *b.mask) >= 0.95);
}

Detection expected_object(const nlohmann::json& one) {
  Detection object{one["class_id"], one["name"], one["score"], one.value("box", std::array<float, 4>{})};
  for (const auto& point : one.value("keypoints", nlohmann::json::array()))
    object.keypoints.push_back(
        {point[0], point[1], point.size() > 2 ? std::optional(point[2].get<float>()) : std::nullopt});
  if (const auto box = one.find("xywhr"); box != one.end())
    object.xywhr = {box->at(0), box->at(1), box->at(2), box->at(3), box->at(4)};
  if (one.contains("mask_rle")) object.mask = decode_rle(one["mask_rle"]);
  return object;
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

void expect_zoo_results(const std::string& name, const ModelOptions& options, float fp16_score = 0.03F) {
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
    for (const auto& one : image["results"]) expected.push_back(expected_object(one));
    expect_same_objects(result.detections, expected, conf, tolerance_for(options.precision, fp16_score));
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

TEST_P(Zoo, Yolo11nFindsTheExpectedObjects) { expect_zoo_results("yolo11n", options(), 0.02F); }

TEST_P(Zoo, Yolov5nFindsTheExpectedObjects) { expect_zoo_results("yolov5n-fp16", options(), 0.02F); }

class ZooRuns : public Zoo {};
INSTANTIATE_TEST_SUITE_P(On, ZooRuns, testing::ValuesIn(fast_targets()), testing::PrintToStringParamName());

TEST_P(ZooRuns, PoseFindsTheExpectedKeypoints) { expect_zoo_results("yolov8n-pose", options()); }

TEST_P(ZooRuns, SegmentationFindsTheExpectedMasks) { expect_zoo_results("yolov8n-seg", options()); }

TEST_P(ZooRuns, ObbFindsTheExpectedVehicles) { expect_zoo_results("yolo26n-obb", options()); }

TEST_P(ZooRuns, YunetFindsTheExpectedFaces) { expect_zoo_results("yunet_s_dynamic", options()); }

TEST_P(ZooRuns, UltraFaceAsksForItsHeadThenFindsTheExpectedFaces) {
  const std::string name = "RFB-640-masked_face-v2";
  EXPECT_EQ(describe(model_path(name)).fitting_heads, (std::vector<std::string>{"ssd", "boxes-scores"}));
  const ScratchFolder folder;
  ModelOptions named = options();
  named.head = "ssd";
  write_file(named.labels = folder / "labels.txt", "background\nface\nmasked_face\n");
  expect_zoo_results(name, named);
}

TEST_P(ZooRuns, TheClassifierGivesTheExpectedScores) {
  const auto file = nlohmann::json::parse(std::ifstream(zoo() / "onnx/expected/yolo26n-cls.json"));
  const Model model(model_path("yolo26n-cls"), options());
  ASSERT_FALSE(file["images"].empty());
  for (const auto& image : file["images"]) {
    // Classes of nearly one score may change places, so the scores are compared by class and by rank.
    const std::vector<ClassScore> classes = model.run(photo(image["image"]), {.top = 1000}).classes;
    const float tolerance = tolerance_for(options().precision).score;
    for (std::size_t rank = 0; const auto& one : image["results"]) {
      const auto found = std::ranges::find(classes, one["class_id"].get<int>(), &ClassScore::class_id);
      ASSERT_NE(found, classes.end());
      EXPECT_EQ(found->name, one["name"].get<std::string>());
      EXPECT_NEAR(found->score, one["score"].get<float>(), tolerance);
      EXPECT_NEAR(classes[rank++].score, one["score"].get<float>(), tolerance);
    }
  }
}

TEST_P(ZooRuns, EachPictureOfABatchEqualsItsRunAlone) {
  const Picture aerial = photo("aerial.jpg");
  const std::array pictures{photo("bus.jpg"), Picture(640, 480), photo("zidane.jpg"),
                            Picture({aerial.row(700), 1024, 800, aerial.pitch()}, PixelFormat::Bgr)};
  const Tolerance tolerance{0.01F, 0.0001F};  // In FP32, another batch's kernels may add in another order.
  for (const char* name : {"yolo11n", "yolov8n-pose", "yolov8n-seg", "yolo26n-obb", "yolo26n-cls", "yunet_s_dynamic"}) {
    SCOPED_TRACE(name);
    const Model model(model_path(name), options());
    const std::vector<Result> together = model.run(std::vector<PictureView>(pictures.begin(), pictures.end()));
    ASSERT_EQ(together.size(), pictures.size());
    EXPECT_TRUE(together[1].detections.empty());
    std::size_t results = 0;
    for (std::size_t i = 0; i < pictures.size(); ++i) {
      const Result alone = model.run(pictures.at(i));
      results += alone.detections.size() + alone.classes.size();
      expect_same_objects(together[i].detections, alone.detections, model.description().head.value_or(HeadInfo{}).conf,
                          tolerance);
      ASSERT_EQ(together[i].classes.size(), alone.classes.size());
      for (std::size_t rank = 0; rank < alone.classes.size(); ++rank)
        EXPECT_NEAR(together[i].classes[rank].score, alone.classes[rank].score, tolerance.score);
    }
    EXPECT_GE(results, 3);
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
