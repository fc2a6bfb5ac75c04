// OpenPose and MTCNN, and the zoo's trained Darknet models.
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "graph/build.h"
#include "graph/ops/crops.h"
#include "graph/ops/skeletons.h"
#include "lobula/lobula.h"
#include "support/backends.h"
#include "support/detectors.h"
#include "support/files.h"

namespace lobula::test {
namespace {

using Json = nlohmann::json;
using Point = std::array<float, 2>;
using Skeleton = std::map<int, Point>;  ///< By part.

class Sampling : public GraphTest {};
LOBULA_ON_EVERY_BACKEND(Sampling);

TEST_P(Sampling, Peaks) {
  Value* maps = input(noise({2, 5, 7, 9}));
  expect_matches_reference({graph.add(ops::Peaks{0.5F}, {slice(graph, maps, 1, 1, 3)}),
                            graph.add(ops::Peaks{0.5F}, {input(noise({1, 2, 12, 11}, 0.17F))})});
}

TEST_P(Sampling, Limbs) {
  Tensor peaks = noise({2, 3, 6, 7});
  for (std::size_t i = 0; i < peaks.size(); ++i)
    peaks.values<float>()[i] = i % 7 < 2 ? 30.123F + 17.77F * peaks.values<float>()[i] : peaks.values<float>()[i] + 1;
  Tensor fields = noise({2, 4, 7, 9}, 0.25F);
  for (float& value : fields.values<float>()) value += 0.5F;
  expect_matches_reference({graph.add(ops::Limbs{{{0, 1, 2}, {2, 0, 0}}}, {input(fields), input(peaks)})});
}

TEST_P(Sampling, Crops) {
  const Tensor boxes = Tensor::from<float>(
      {2, 3, 4}, {0, 0, 23, 17, -5, -4.5F, 9, 8, 0, 0, 0, 0, 3.25F, 2, 5, 4, 15, 9, 40, 30, 50, 50, 60, 60});
  expect_matches_reference({graph.add(ops::Crops{5, -1}, {input({2, 3, 17, 23}), input(boxes)})});
}

TEST(Crops, AverageWhatEachPixelCovers) {
  const std::vector inputs{Tensor::from<float>({1, 1, 2, 3}, {0, 2, 4, 6, 8, 10}),
                           Tensor::from<float>({1, 2, 4}, {0, 0, 3, 2, 1, 0, 5, 4})};
  const Tensor crops = Op(ops::Crops{2, -2}).evaluate(inputs)[0];
  expect_close(crops, Tensor::from<float>({2, 1, 2, 2}, {2.F / 3, 10.F / 3, 20.F / 3, 28.F / 3, 6, -2, -2, -2}), 1e-6);
}

/// A standing person whose neck is at (x, y), about 7 units tall.
Skeleton standing(float x, float y, float unit) {
  const std::vector<Point> parts{{0, -0.9F},     {0, 0},        {-0.8F, 0},   {-1.2F, 1.2F}, {-1.5F, 2.3F},
                                 {0.8F, 0},      {1.2F, 1.2F},  {1.5F, 2.3F}, {0, 2.4F},     {-0.5F, 2.4F},
                                 {-0.6F, 4},     {-0.7F, 5.4F}, {0.5F, 2.4F}, {0.6F, 4},     {0.7F, 5.4F},
                                 {-0.3F, -1.2F}, {0.3F, -1.2F}, {-0.7F, -1},  {0.7F, -1},    {1, 5.9F},
                                 {1.4F, 5.8F},   {0.4F, 5.7F},  {-1, 5.9F},   {-1.4F, 5.8F}, {-0.4F, 5.7F}};
  Skeleton skeleton;
  for (const Point& part : parts) skeleton[skeleton.size()] = {x + unit * part[0], y + unit * part[1]};
  return skeleton;
}

/// BODY_25's 78 maps for a 640x480 picture, as its training labels are drawn.
Tensor draw_maps(const std::vector<Skeleton>& people) {
  // The parts that each pair of fields joins, in the order of their channels.
  const std::vector<std::array<int, 2>> limbs{{1, 8},   {9, 10},  {10, 11}, {8, 9},   {8, 12},  {12, 13}, {13, 14},
                                              {1, 2},   {2, 3},   {3, 4},   {2, 17},  {1, 5},   {5, 6},   {6, 7},
                                              {5, 18},  {1, 0},   {0, 15},  {0, 16},  {15, 17}, {16, 18}, {14, 19},
                                              {19, 20}, {14, 21}, {11, 22}, {22, 23}, {11, 24}};
  Tensor maps(DataType::Float32, {1, 78, 60, 80});
  float* values = maps.values<float>().data();
  const auto near = [&](Point low, Point high, int channel, const auto& value) {
    for (int y = std::max<int>(low[1] / 8 - 3, 0); y < std::min<int>(high[1] / 8 + 4, 60); ++y)
      for (int x = std::max<int>(low[0] / 8 - 3, 0); x < std::min<int>(high[0] / 8 + 4, 80); ++x)
        values[(channel * 60 + y) * 80 + x] += value(8.0F * x + 4, 8.0F * y + 4);
  };
  for (const Skeleton& person : people) {
    for (const auto& [part, place] : person)
      near(place, place, part, [at = place](float x, float y) {
        return std::exp(-((x - at[0]) * (x - at[0]) + (y - at[1]) * (y - at[1])) / (2 * 7 * 7));
      });
    for (int limb = 0; limb < std::ssize(limbs); ++limb) {
      if (!person.contains(limbs[limb][0]) || !person.contains(limbs[limb][1])) continue;
      const Point a = person.at(limbs[limb][0]);
      const Point b = person.at(limbs[limb][1]);
      const float length = std::hypot(b[0] - a[0], b[1] - a[1]);
      const Point unit{(b[0] - a[0]) / length, (b[1] - a[1]) / length};
      for (int axis = 0; axis < 2; ++axis)
        near({std::min(a[0], b[0]), std::min(a[1], b[1])}, {std::max(a[0], b[0]), std::max(a[1], b[1])},
             26 + 2 * limb + axis, [&](float x, float y) {
               const float along = (x - a[0]) * unit[0] + (y - a[1]) * unit[1];
               const float aside = (x - a[0]) * unit[1] - (y - a[1]) * unit[0];
               return std::abs(aside) <= 8 && along >= -8 && along <= length + 8 ? unit[axis] : 0;
             });
    }
  }
  return maps;
}

/// Gives the maps of the first people for a blue picture, the second for a green one, and the third for a red one.
Network skeleton_network(const std::array<std::vector<Skeleton>, 3>& scenes) {
  Network network{.source = "skeletons",
                  .opset = 12,
                  .inputs = {{"image", DataType::Float32, {1, 3, 480, 640}}},
                  .outputs = {{"net_output", DataType::Float32, {1, 78, 60, 80}}},
                  .nodes = {{"GlobalAveragePool", "mean", {"image"}, {"mean"}},
                            {"Relu", "bright", {"mean"}, {"bright"}},
                            {"Sign", "on", {"bright"}, {"on"}},
                            {"Split", "split", {"on"}, {"on0", "on1", "on2"}, {{"axis", std::int64_t{1}}}}},
                  .metadata = {{"head", "openpose"}}};
  for (const std::string i : {"0", "1", "2"}) {
    network.weights["maps" + i] = draw_maps(scenes.at(std::stoi(i)));
    network.nodes.push_back({"Mul", "shown" + i, {"on" + i, "maps" + i}, {"shown" + i}});
  }
  network.nodes.push_back({"Sum", "sum", {"shown0", "shown1", "shown2"}, {"net_output"}});
  return network;
}

void expect_people(Result result, const std::vector<Skeleton>& people) {
  ASSERT_EQ(result.detections.size(), people.size());
  std::ranges::sort(result.detections, {}, [](const Detection& one) { return one.keypoints.at(1).x; });
  for (std::size_t i = 0; i < people.size(); ++i) {
    ASSERT_EQ(result.detections[i].keypoints.size(), 25);
    for (int part = 0; const Keypoint& point : result.detections[i].keypoints) {
      SCOPED_TRACE(testing::Message() << "person " << i << ", part " << part);
      if (people[i].contains(part)) {
        EXPECT_NEAR(point.x, people[i].at(part)[0], 1.5);
        EXPECT_NEAR(point.y, people[i].at(part)[1], 1.5);
        EXPECT_GT(point.score, 0.8F);
      } else {
        EXPECT_EQ(point, (Keypoint{0, 0, 0}));
      }
      ++part;
    }
  }
}

class OpenPose : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(On, OpenPose, testing::ValuesIn(fast_targets()), testing::PrintToStringParamName());

TEST_P(OpenPose, DrawnSkeletonsComeBackAsThosePeople) {
  // The second crowd's arms cross. The last person lacks legs, and has a neck that is level between four fine pixels.
  Skeleton seated = standing(324, 204, 40);
  std::erase_if(seated, [](const auto& part) { return (part.first > 8 && part.first < 15) || part.first > 18; });
  const std::array<std::vector<Skeleton>, 3> scenes{
      {{standing(110, 90, 55), standing(321.5F, 150, 35), standing(520, 121.3F, 48)},
       {standing(250, 100, 55), standing(365, 120, 52)},
       {seated}}};
  std::vector<Picture> pictures;
  for (const std::array<std::uint8_t, 3> colour :
       {std::array<std::uint8_t, 3>{0, 0, 255}, {0, 255, 0}, {0, 0, 0}, {255, 0, 0}})
    paint(pictures.emplace_back(640, 480), 0, 0, {640, 480}, colour);

  const Engine engine = open_engine(skeleton_network(scenes), options());
  const std::vector<Result> results = engine.run(std::vector<PictureView>(pictures.begin(), pictures.end()), {});
  expect_people(results.at(0), scenes[0]);
  expect_people(results.at(1), scenes[1]);
  expect_people(results.at(2), {});
  expect_people(results.at(3), scenes[2]);
  for (std::size_t i = 0; i < pictures.size(); ++i) EXPECT_EQ(run_one(engine, pictures[i]), results[i]);
  EXPECT_GT(results[0].detections.back().score, 0.8F);
  EXPECT_TRUE(run_one(engine, pictures[3], {.conf = 0.7F}).detections.empty());
}

float overlap(const std::array<float, 4>& a, const std::array<float, 4>& b) {
  const auto shared = [&](int i) { return std::max(std::min(a[i + 2], b[i + 2]) - std::max(a[i], b[i]), 0.0F); };
  const float both = shared(0) * shared(1);
  return both / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both);
}

/// The share of the expected keypoints that have their like within `reach`.
double agreement(const Detection& found, const Json& expected, double reach) {
  double all = 0;
  double near = 0;
  for (std::size_t i = 0; const Json& point : expected["keypoints"]) {
    const Keypoint& ours = found.keypoints.at(i++);
    if (point.size() > 2 && point[2] == 0) continue;
    ++all;
    near += std::hypot(ours.x - point[0].get<double>(), ours.y - point[1].get<double>()) <= reach ? 1 : 0;
  }
  return near / all;
}

class TrainedZoo : public OnTarget {
 protected:
  void SetUp() override {
    LOBULA_NEEDS_ZOO();
    OnTarget::SetUp();
  }

  static Picture photo(const std::string& name) { return read_picture(zoo() / "images" / name); }

  /// Each expected object has its like, and whatever else is found scores no more than `doubtful`.
  static void expect_results(const Model& model, const std::string& file, float doubtful,
                             const std::function<bool(const Detection&, const Json&)>& alike) {
    const Json images = Json::parse(std::ifstream(zoo() / file))["images"];
    ASSERT_FALSE(images.empty());
    for (const Json& image : images) {
      SCOPED_TRACE(image["image"].get<std::string>());
      Result result = model.run(photo(image["image"]));
      EXPECT_FALSE(result.truncated);
      for (const Json& wanted : image["results"])
        EXPECT_EQ(std::erase_if(result.detections, [&](const Detection& one) { return alike(one, wanted); }), 1)
            << wanted;
      for (const Detection& extra : result.detections)
        EXPECT_LE(extra.score, doubtful) << testing::PrintToString(extra.box);
    }
  }
};

/// Whole networks take long to compile, so older architectures are left to the tests above.
std::vector<Target> native_targets() {
  std::vector<Target> targets = fast_targets();
  std::erase_if(targets, [](const Target& target) { return target.name.starts_with("CudaSm"); });
  return targets;
}
INSTANTIATE_TEST_SUITE_P(On, TrainedZoo, testing::ValuesIn(native_targets()), testing::PrintToStringParamName());

TEST_P(TrainedZoo, DarknetModelsFindTheExpectedObjects) {
  const auto alike = [](const Detection& found, const Json& wanted) {
    const auto near = [](float a, float b) { return std::abs(a - b) <= (is_fp16() ? 2 : 1); };
    return found.class_id == wanted["class_id"] &&
           std::ranges::equal(found.box, wanted["box"].get<std::vector<float>>(), near) &&
           std::abs(found.score - wanted["score"].get<float>()) <= (is_fp16() ? 0.03 : 0.01);
  };
  for (const std::string name : {"yolo-fastest-1.1", "yoloface-500k-v2"})
    expect_results(Model(zoo() / "darknet" / (name + ".cfg"), options()), "darknet/expected/" + name + ".json",
                   is_fp16() ? 0.28F : 0, alike);
}

TEST_P(TrainedZoo, MtcnnFindsTheExpectedFaces) {
  const Model model(zoo() / "caffe", options());
  expect_results(model, "caffe/expected/mtcnn.json", 0, [](const Detection& found, const Json& wanted) {
    return overlap(found.box, wanted["box"]) > 0.7F &&
           agreement(found, wanted, 0.1 * (found.box[3] - found.box[1])) == 1;
  });

  const Picture people = photo("COCO_val2014_000000000536.jpg");
  Picture blank(400, 300);
  paint(blank, 0, 0, {400, 300}, {0, 0, 0});
  const PictureView left{people.row(0), 300, people.height(), people.pitch()};
  const std::vector<Result> together = model.run(std::vector<PictureView>{people, blank, left});
  // Another batch may round differently, and so pick another of a face's many boxes that score nearly 1.
  const Result alone = model.run(people);
  EXPECT_EQ(together.at(0).detections.size(), alone.detections.size());
  for (const Detection& face : alone.detections) {
    const auto is_it = [&](const Detection& other) { return overlap(face.box, other.box) > 0.7F; };
    EXPECT_EQ(std::ranges::count_if(together[0].detections, is_it), 1);
  }
  EXPECT_TRUE(together.at(1).detections.empty());
  EXPECT_EQ(together.at(2).detections.size(), 2);
}

TEST_P(TrainedZoo, MtcnnsFirstNetworkAlsoRunsBare) {
  const NamedTensors maps = Model(zoo() / "caffe/det1.prototxt", options())
                                .run_network({{"data", Tensor(DataType::Float32, {1, 3, 31, 40})}});
  EXPECT_EQ(maps.size(), 2);
  EXPECT_EQ(maps.at("prob1").shape(), (Shape{1, 2, 11, 15}));
  EXPECT_LT(maps.at("prob1").values<float>().back(), 0.1F);
}

TEST(Mtcnn, OneNetworkAloneSaysWhatIsMissing) {
  LOBULA_NEEDS_ZOO();
  const ScratchFolder folder;
  for (const char* name : {"det1.prototxt", "det1.caffemodel"})
    std::filesystem::copy(zoo() / "caffe" / name, folder / name);
  EXPECT_NE(describe(folder / "det1.prototxt").why_no_head.find("det2 and det3"), std::string::npos);
  EXPECT_NE(describe(zoo() / "caffe/det3.prototxt").why_no_head.find("give det1.prototxt"), std::string::npos);
}

TEST_P(TrainedZoo, OpenPoseFindsTheExpectedPeople) {
  expect_results(Model(zoo() / "onnx/openpose-mobilenetv2-small.onnx", options()),
                 "onnx/expected/openpose-mobilenetv2-small.json", 0.15F,
                 [](const Detection& found, const Json& wanted) { return agreement(found, wanted, 4) >= 0.8; });
}

}  // namespace
}  // namespace lobula::test
