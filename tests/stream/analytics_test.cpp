#include "stream/analytics/analytics.h"

#include <fstream>

#include "support/detectors.h"
#include "support/files.h"
#include "support/onnx_writer.h"

namespace lobula::stream {
namespace {

using test::expect_error;
using Box = std::array<float, 4>;
using Texts = std::vector<std::string>;

constexpr double kFps = 10;
constexpr int kPerson = 0;
constexpr int kCar = 1;

Description detector(Texts labels = {"person", "car", "Café Table"}) {
  const HeadInfo head{.conf = 0.5F, .classes = std::ssize(labels)};
  return {.task = "detect", .labels = std::move(labels), .head = head};
}

/// 40 wide and 80 high, with its feet at (x, y).
Detection standing(float x, float y, int class_id = kPerson, float score = 0.9F) {
  return {class_id, std::to_string(class_id), score, {x - 20, y - 80, x + 20, y}};
}

/// Passes made-up results through one source's analysis, and keeps the events.
class Camera {
 public:
  explicit Camera(const Settings& settings = {}, const SourceSettings& source = {},
                  const Description& model = detector())
      : analysis_(Analytics(settings, model).for_source(source)) {}

  Frame see(std::vector<Detection> detections) { return next(true, std::move(detections)); }
  Frame skip() { return next(false, {}); }

  Frame hold(const std::vector<Detection>& detections, int frames) {
    for (int i = 1; i < frames; ++i) see(detections);
    return see(detections);
  }

  /// At 5 pixels a frame.
  Frame walk(int from, int to, float y = 300, int class_id = kPerson) {
    for (int x = from; x != to; x += to > from ? 5 : -5) see({standing(x, y, class_id)});
    return see({standing(to, y, class_id)});
  }

  Texts kinds() const {
    Texts all;
    for (const Event& event : events) all.push_back(event.kind + ' ' + event.name);
    return all;
  }

  PictureView picture{.width = 640, .height = 480};
  std::vector<Event> events;

 private:
  Frame next(bool inferred, std::vector<Detection> detections) {
    Frame frame{.source = "door", .number = number_, .time = number_ / kFps, .picture = picture, .inferred = inferred};
    ++number_;
    frame.result.detections = std::move(detections);
    analysis_->analyse(frame);
    events.insert(events.end(), frame.events.begin(), frame.events.end());
    return frame;
  }

  std::unique_ptr<Analysis> analysis_;
  std::int64_t number_ = 0;
};

ZoneSettings square_zone() { return {"till", {{200, 200}, {400, 200}, {400, 400}, {200, 400}}}; }
LineSettings upright_line() { return {"gate", {{{300, 200}, {300, 400}}}}; }

TEST(StreamTracking, EachSourceHasItsOwnIds) {
  const Analytics analytics({}, detector());
  for (const float x : {100, 500}) {
    Frame frame{
        .picture = {.width = 640, .height = 480}, .inferred = true, .result = {.detections = {standing(x, 99)}}};
    analytics.for_source({})->analyse(frame);
    EXPECT_EQ(frame.objects.at(0).track_id, 1);
    EXPECT_EQ(frame.objects[0].detection.box, standing(x, 99).box);
  }
}

TEST(StreamTracking, ADoubtfulDetectionContinuesATrackAndStartsNone) {
  EXPECT_EQ(Analytics({}, detector()).run_options().conf, 0.1F);
  Camera camera;
  camera.hold({standing(100, 300)}, 3);
  const Frame frame = camera.hold({standing(100, 300, kPerson, 0.2F), standing(400, 300, kPerson, 0.4F)}, 3);
  ASSERT_EQ(frame.objects.size(), 1);
  EXPECT_EQ(frame.objects[0].track_id, 1);
  EXPECT_EQ(frame.objects[0].detection.score, 0.2F);
}

TEST(StreamTracking, ANewObjectIsShownBeforeItHasAnId) {
  Camera camera;
  camera.see({});
  EXPECT_FALSE(camera.see({standing(100, 300)}).objects.at(0).track_id);
  EXPECT_EQ(camera.skip().objects.size(), 1);
  EXPECT_EQ(camera.see({standing(100, 300)}).objects.at(0).track_id, 1);

  Camera strict({.tracking = {.unconfirmed = false}});
  strict.see({});
  EXPECT_TRUE(strict.see({standing(100, 300)}).objects.empty());

  Camera blurring({.tracking = {.unconfirmed = false}, .video = {.blur = true}});
  blurring.see({});
  EXPECT_EQ(blurring.see({standing(100, 300)}).objects.size(), 1);
  blurring.see({standing(100, 300)});
  EXPECT_EQ(blurring.see({}).objects.size(), 1);
}

TEST(StreamTracking, SkippedFramesMoveBoxesAndKeypointsOn) {
  Camera camera;
  for (int frame = 0; frame < 30; ++frame) {
    const float x = 100 + 5 * frame;
    Detection person = standing(x, 300);
    person.keypoints = {{x, 230}};
    const Object object = (frame % 3 == 0 ? camera.see({person}) : camera.skip()).objects.at(0);
    EXPECT_EQ(object.track_id, 1);
    if (frame < 15) continue;
    EXPECT_NEAR(object.detection.box[0], x - 20, 1) << frame;
    EXPECT_NEAR(object.detection.keypoints.at(0).x, x, 1) << frame;
  }
}

TEST(StreamTracking, APredictedBoxStaysInThePicture) {
  Camera camera;
  camera.walk(500, 620);
  EXPECT_EQ(camera.skip().objects.at(0).detection.box[2], 640);
  for (int i = 0; i < 8; ++i) camera.skip();
  EXPECT_TRUE(camera.skip().objects.empty());
}

TEST(StreamTracking, TracksAndZonesOutlastAChangeOfSize) {
  Camera camera({}, {.zones = {square_zone()}});
  camera.hold({standing(300, 300)}, 3);
  camera.picture = {.width = 320, .height = 240};
  const Box half{140, 110, 160, 150};
  EXPECT_EQ(camera.skip().objects.at(0).detection.box, half);
  const Frame frame = camera.see({{kPerson, "", 0.9F, half}});
  EXPECT_EQ(frame.objects.at(0).track_id, 1);
  EXPECT_EQ(frame.regions.at(0).points[2], (Point{200, 200}));
  EXPECT_EQ(camera.kinds(), Texts{"zone_entered till"});
}

TEST(StreamTracking, WithoutItObjectsHaveNoIds) {
  const Settings settings{.tracking = {.enabled = false}};
  EXPECT_FALSE(Analytics(settings, detector()).run_options().conf);
  Camera camera(settings, {.zones = {square_zone()}});
  const Frame frame = camera.see({standing(300, 300), standing(100, 300)});
  ASSERT_EQ(frame.objects.size(), 2);
  EXPECT_FALSE(frame.objects[0].track_id);
  EXPECT_EQ(frame.regions.at(0).count, 1);
  EXPECT_EQ(camera.skip().objects.size(), 2);
  expect_error([&] { Camera(settings, {.lines = {upright_line()}}); }, {"gate", "needs tracking"});
}

TEST(StreamFilter, KeepsClassesScoresAndSizes) {
  const auto kept = [](const FilterSettings& filter) {
    Detection small = standing(500, 300, 2);
    small.box[1] = 290;
    Texts names;
    for (const Object& object : Camera({.filter = filter})
                                    .see({standing(100, 300, kPerson, 0.6F), standing(300, 300, kCar, 0.3F), small})
                                    .objects)
      names.push_back(object.detection.name);
    return names;
  };
  EXPECT_EQ(kept({}), (Texts{"person", "Café Table"}));
  EXPECT_EQ(kept({.classes = {"café_table", "1"}}), Texts{"Café Table"});
  EXPECT_EQ(kept({.without = {"PERSON"}}), Texts{"Café Table"});
  EXPECT_EQ(kept({.class_conf = {{"car", 0.25F}, {"person", 0.7F}}}), (Texts{"car", "Café Table"}));
  EXPECT_EQ(kept({.min_size = {8, 20}}), Texts{"person"});
  EXPECT_EQ(kept({.max_size = Size{40, 20}}), Texts{"Café Table"});
  EXPECT_EQ(kept({.min_size = {8, 20}, .space = Size{1280, 2000}}), (Texts{"person", "Café Table"}));
  expect_error([&] { kept({.classes = {"persn"}}); }, {"'persn'", "nearest is 'person'"});
  expect_error([&] { kept({.classes = {"3"}}); }, {"no class 3", "from 0 to 2"});
}

TEST(StreamFilter, DropsWhatIsNotANumber) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  EXPECT_TRUE(Camera().see({standing(kNan, 300), standing(100, 300, kPerson, kNan)}).objects.empty());
}

TEST(StreamZones, AVisitIsEnteredTimedAndLeft) {
  ZoneSettings zone = square_zone();
  zone.max_dwell = 2;
  Camera camera({}, {.zones = {zone}});
  const Frame inside = camera.walk(102, 302);
  EXPECT_EQ(inside.regions.at(0).count, 1);
  EXPECT_NEAR(inside.objects.at(0).zones.at(0).dwell, 2, 0.01);
  EXPECT_EQ(camera.walk(307, 502).regions[0].count, 0);
  ASSERT_EQ(camera.kinds(), (Texts{"zone_entered till", "zone_dwell till", "zone_left till"}));
  EXPECT_NEAR(camera.events[0].time, 2, 0.01);
  EXPECT_EQ(camera.events[0].source, "door");
  EXPECT_EQ(camera.events[0].detail, "person");
  EXPECT_FALSE(camera.events[0].alert);
  EXPECT_TRUE(camera.events[1].alert);
  EXPECT_NEAR(*camera.events[2].value, 4, 0.11);  // 200 pixels at 50 a second.
}

TEST(StreamZones, ATrackThatEndsInsideLeaves) {
  Camera camera({}, {.zones = {square_zone()}});
  camera.hold({standing(300, 300)}, 11);
  camera.hold({}, 3);
  EXPECT_NEAR(camera.hold({standing(300, 300)}, 2).objects.at(0).zones.at(0).dwell, 1.5, 1e-9);
  camera.hold({}, 12);
  ASSERT_EQ(camera.kinds(), (Texts{"zone_entered till", "zone_left till"}));
  EXPECT_NEAR(*camera.events[1].value, 1.5, 1e-9);
}

TEST(StreamZones, ShapesClassesAndSpaces) {
  const auto count = [](const ZoneSettings& zone, const Detection& object, std::optional<Size> space = {}) {
    return Camera({}, {.space = space, .zones = {zone}}).see({object}).regions.at(0).count;
  };
  const ZoneSettings letter_l{"l", {{0, 0}, {200, 0}, {200, 300}, {640, 300}, {640, 480}, {0, 480}}};
  EXPECT_EQ(count(letter_l, standing(100, 200)), 1);
  EXPECT_EQ(count(letter_l, standing(300, 200)), 0);
  EXPECT_EQ(count(letter_l, standing(300, 480)), 1);  // On the picture's border.
  ZoneSettings zone = square_zone();
  EXPECT_EQ(count(zone, standing(150, 150), Size{1280, 960}), 1);
  zone.inverse = true;
  zone.classes = {"car"};
  EXPECT_EQ(count(zone, standing(100, 100, kCar)), 1);
  EXPECT_EQ(count(zone, standing(300, 300, kCar)), 0);
  EXPECT_EQ(count(zone, standing(100, 100, kPerson)), 0);
}

TEST(StreamZones, ACrowdAlertsOnceThoughSomeoneIsMissed) {
  ZoneSettings zone = square_zone();
  zone.max_objects = 1;
  zone.crowded_for = 0.5;
  Camera camera({}, {.zones = {zone}});
  const auto alerts = [&] { return std::ranges::count(camera.events, true, &Event::alert); };
  const std::vector two{standing(250, 300), standing(350, 300)};
  EXPECT_FALSE(camera.hold(two, 5).regions.at(0).alerting);
  EXPECT_TRUE(camera.see(two).regions[0].alerting);
  camera.hold({two[0]}, 2);
  camera.hold(two, 20);
  EXPECT_EQ(alerts(), 1);
  EXPECT_FALSE(camera.hold({two[0]}, 15).regions[0].alerting);
  camera.hold(two, 10);
  EXPECT_EQ(alerts(), 2);
}

TEST(StreamLines, CountByDirectionClassAndLength) {
  std::vector lines(5, upright_line());
  lines[1].direction = {1, 0};
  lines[2].direction = {-3, 1};
  lines[3].classes = {"car"};
  lines[4].endless = true;
  Camera camera({}, {.lines = lines});
  const auto counts = [](const Frame& frame) {
    std::vector<int> all;
    for (const Region& region : frame.regions) all.push_back(region.count);
    return all;
  };
  EXPECT_EQ(counts(camera.walk(200, 400)), (std::vector{1, 1, 0, 0, 1}));
  EXPECT_EQ(counts(camera.walk(400, 200)), (std::vector{2, 1, 1, 0, 2}));
  EXPECT_EQ(counts(camera.walk(250, 350, 100, kCar)), (std::vector{2, 1, 1, 0, 3}));  // Past the line's end.
  EXPECT_EQ(counts(camera.walk(350, 250, 380, kCar)), (std::vector{3, 1, 2, 1, 4}));
}

TEST(StreamLines, ABoxThatTremblesOnAnEdgeCountsOnce) {
  ZoneSettings zone = square_zone();
  zone.polygon[0][0] = zone.polygon[3][0] = 300;
  Camera camera({}, {.zones = {zone}, .lines = {upright_line()}});
  camera.walk(250, 295);
  for (int i = 0; i < 40; ++i) camera.see({standing(i % 2 == 0 ? 298 : 302, 300)});
  camera.walk(305, 350);
  EXPECT_EQ(camera.kinds(), (Texts{"zone_entered till", "line_crossed gate"}));
}

TEST(StreamLines, RefusesThoseThatCannotBeCrossed) {
  expect_error([] { Camera({}, {.lines = {{"dot"}}}); }, {"'dot'", "no length"});
  LineSettings line = upright_line();
  line.direction = {0, 1};
  expect_error([&] { Camera({}, {.lines = {line}}); }, {"'gate'", "direction"});
}

TEST(StreamVotes, SumDecideAndSaturate) {
  const VoteSettings votes{.yes = {"mask"}, .no = {"bare"}, .limit = 8, .yes_name = "mask", .no_name = "no mask"};
  Camera camera({.votes = votes}, {}, detector({"mask", "bare", "hidden"}));
  const auto after = [&](int class_id, float score, int frames) {
    return camera.hold({standing(100, 300, class_id, score)}, frames).objects.at(0);
  };
  EXPECT_EQ(after(0, 0.9F, 4).caption, "1|undecided(4)");
  EXPECT_EQ(after(2, 0.9F, 9).vote->sum, 4);
  EXPECT_EQ(after(0, 0.75F, 9).vote->sum, 4);
  EXPECT_EQ(camera.skip().objects.at(0).vote->sum, 4);
  EXPECT_EQ(after(0, 0.9F, 1).vote->state, Vote::State::Yes);
  EXPECT_EQ(camera.skip().objects.at(0).vote->sum, 6);  // With its last detection.
  EXPECT_EQ(after(0, 0.9F, 20).vote->sum, 8);
  const Object bare = after(1, 0.9F, 13);
  EXPECT_EQ(bare.caption, "1|no mask(5)");
  EXPECT_EQ(bare.colour, (Colour{255, 0, 0}));
  EXPECT_EQ(camera.kinds(), (Texts{"vote_changed mask", "vote_changed undecided", "vote_changed no mask"}));
}

TEST(StreamVotes, NeedLabelsThatTheModelHas) {
  const auto open = [](const VoteSettings& votes) { Analytics({.votes = votes}, detector()); };
  expect_error([&] { open({.yes = {"cat"}}); }, {"'cat'", "nearest is 'car'"});
  expect_error([&] { open({.yes = {"car"}, .no = {"1"}}); }, {"both yes and no"});
  expect_error([&] { open({.yes = {"mask", "masked"}, .alternatives = true}); }, {"--labels", "mask, masked"});
}

/// The second model names the colour that fills a crop.
class StreamSecondModel : public testing::Test {
 protected:
  StreamSecondModel() {
    std::ofstream(folder / "colours.onnx", std::ios::binary) << test::to_onnx(test::colour_detector());
    settings.second_models = {{.model = {(folder / "colours.onnx").string(), {.device = "cpu"}}}};
  }

  static Texts labels_of(const Frame& frame) {
    Texts names;
    for (const Object& object : frame.objects) names.push_back(object.labels.empty() ? "" : object.labels[0].name);
    return names;
  }

  test::ScratchFolder folder;
  Settings settings;
  const std::vector<Detection> three{standing(100, 300), standing(301, 301), standing(500, 300, kCar)};
};

TEST_F(StreamSecondModel, LabelsTheCropsOfItsClassesWhenTheyAreDue) {
  settings.second_models[0].classes = {"person"};
  settings.second_models[0].skip = 4;
  settings.votes = {.yes = {"red"}, .no = {"blue"}, .needed = 3};
  Picture picture(640, 480);
  test::paint(picture, 80, 220, {40, 80}, {255, 0, 0});
  test::paint(picture, 281, 221, {40, 80}, {0, 0, 255});
  test::paint(picture, 480, 220, {40, 80}, {0, 255, 0});
  Camera camera(settings);
  camera.picture = picture;
  EXPECT_EQ(labels_of(camera.see(three)), (Texts{"red", "blue", ""}));
  test::paint(picture, 80, 220, {40, 80}, {0, 255, 0});
  const Frame kept = camera.hold(three, 4);
  EXPECT_EQ(labels_of(kept), (Texts{"red", "blue", ""}));
  EXPECT_EQ(kept.objects[0].vote->state, Vote::State::Yes);
  EXPECT_EQ(kept.objects[1].vote->state, Vote::State::No);
  EXPECT_EQ(labels_of(camera.see(three)), (Texts{"green", "blue", ""}));
}

TEST_F(StreamSecondModel, CropsNv12AtAnyPlace) {
  constexpr int kPitch = 704;
  std::vector<std::uint8_t> bytes(kPitch * 480, 16);
  bytes.resize(kPitch * 720, 128);
  const std::array<std::array<std::uint8_t, 3>, 3> colours{{{81, 90, 240}, {41, 240, 110}, {145, 54, 34}}};
  for (std::size_t i = 0; i < three.size(); ++i)
    for (int y = three[i].box[1]; y < three[i].box[3]; ++y)
      for (int x = three[i].box[0]; x < three[i].box[2]; ++x) {
        bytes[y * kPitch + x] = colours[i][0];
        std::copy_n(&colours[i][1], 2, &bytes[(480 + y / 2) * kPitch + x / 2 * 2]);
      }
  Camera camera(settings);
  camera.picture = {.pixels = bytes.data(), .width = 640, .height = 480, .pitch = kPitch, .format = PixelFormat::Nv12};
  EXPECT_EQ(labels_of(camera.see(three)), (Texts{"red", "blue", "green"}));
  EXPECT_EQ(labels_of(camera.hold({{kPerson, "", 0.9F, {639.5F, 479.5F, 640, 480}}}, 3)), Texts{""});
}

}  // namespace
}  // namespace lobula::stream
