#include "lobula/track.h"

#include <cmath>
#include <random>

#include "base/files.h"
#include "support/files.h"
#include "vision/tracking/assignment.h"

namespace lobula::test {
namespace {

using Detections = std::vector<Detection>;
using Ids = std::vector<std::int64_t>;

Detection at(double x, double y = 0, float score = 0.9F, int class_id = 0) {
  const auto left = static_cast<float>(x);
  const auto top = static_cast<float>(y);
  return {.class_id = class_id, .score = score, .box = {left, top, left + 40, top + 80}};
}

Ids ids(const std::vector<Track>& tracks) {
  Ids all;
  for (const Track& track : tracks) all.push_back(track.id);
  return all;
}

TEST(Tracker, ASteadyObjectKeepsOneIdAtAnyFrameRate) {
  for (const double step : {1 / 120.0, 1 / 30.0, 0.2, 0.3}) {
    Tracker tracker;
    std::vector<Track> tracks;
    for (int frame = 0; frame < 240; ++frame) {
      tracks = tracker.update(Detections{at(100 * frame * step)}, 1.7e9 + frame * step);
      ASSERT_EQ(ids(tracks), Ids{1}) << "frame " << frame << " at a step of " << step;
    }
    EXPECT_NEAR(tracks[0].velocity[0], 100, 1);
    EXPECT_EQ(tracks[0].first_seen, 1.7e9);
  }
}

TEST(Tracker, FramesMayComeMinutesApart) {
  Tracker tracker;
  for (int frame = 0; frame < 5; ++frame) EXPECT_EQ(ids(tracker.update(Detections{at(frame)}, frame * 600)), Ids{1});
}

TEST(Tracker, PredictsSkippedFramesWithoutChanging) {
  Tracker tracker;
  for (int frame = 0; frame <= 30; ++frame) tracker.update(Detections{at(5 * frame)}, frame / 10.0);
  const std::vector<Track> later = tracker.predict(3.4);
  ASSERT_EQ(later.size(), 1);
  EXPECT_NEAR(later[0].box[0], 170, 0.5);
  EXPECT_EQ(later[0].detection, -1);
  EXPECT_NEAR(tracker.predict(3)[0].box[0], 150, 0.5);
}

TEST(Tracker, ObjectsThatCrossKeepTheirIds) {
  Tracker tracker;
  for (int frame = 0; frame < 100; ++frame) {
    const std::vector<Track> tracks = tracker.update(Detections{at(3 * frame), at(300 - 3 * frame, 5)}, frame / 30.0);
    ASSERT_EQ(ids(tracks), (Ids{1, 2}));
    EXPECT_EQ(tracks[0].detection, 0) << frame;
  }
}

TEST(Tracker, ALowScoreContinuesATrackButStartsNone) {
  Tracker tracker;
  tracker.update(Detections{at(0)}, 0);
  for (int frame = 1; frame < 5; ++frame)
    EXPECT_EQ(ids(tracker.update(Detections{at(200, 0, 0.3F), at(frame, 0, 0.3F)}, frame / 30.0)), Ids{1});
  EXPECT_EQ(ids(tracker.update(Detections{at(5, 0, 0.05F)}, 5 / 30.0)), Ids{});
}

TEST(Tracker, ALoneDetectionTakesNoId) {
  Tracker tracker;
  tracker.update({}, 0);
  EXPECT_EQ(ids(tracker.update(Detections{at(0)}, 0.1)), Ids{});
  EXPECT_EQ(ids(tracker.update(Detections{at(500)}, 0.2)), Ids{});
  EXPECT_EQ(ids(tracker.update(Detections{at(500)}, 0.3)), Ids{1});
}

TEST(Tracker, AMissSetsANewObjectBackByOneHit) {
  Tracker tracker({.confirm_hits = 3});
  tracker.update({}, 0);
  tracker.update(Detections{at(0)}, 0.1);
  tracker.update(Detections{at(0), at(500)}, 0.2);
  EXPECT_EQ(ids(tracker.update(Detections{at(500)}, 0.3)), Ids{});
  EXPECT_EQ(ids(tracker.update(Detections{at(0), at(500)}, 0.4)), Ids{1});
  EXPECT_EQ(ids(tracker.update(Detections{at(0), at(500)}, 0.5)), (Ids{1, 2}));
}

TEST(Tracker, AHiddenObjectCoastsThenReturnsOrEnds) {
  Tracker tracker({.coast_seconds = 0.25});
  for (int frame = 0; frame <= 10; ++frame) tracker.update(Detections{at(10 * frame)}, frame / 10.0);
  EXPECT_EQ(ids(tracker.update({}, 1.2)), Ids{1});
  EXPECT_EQ(ids(tracker.update({}, 1.3)), Ids{});
  EXPECT_EQ(ids(tracker.update(Detections{at(190)}, 1.9)), Ids{1});
  tracker.update({}, 2.8);
  EXPECT_TRUE(tracker.ended().empty());
  tracker.update({}, 3);
  EXPECT_EQ(Ids(tracker.ended().begin(), tracker.ended().end()), Ids{1});
  tracker.update(Detections{at(310)}, 3.1);
  EXPECT_TRUE(tracker.ended().empty());
  EXPECT_EQ(ids(tracker.update(Detections{at(320)}, 3.2)), Ids{2});
}

TEST(Tracker, OneObjectOfTwoClassesIsOneTrackUnlessClassesAreSeparate) {
  const Detections both{at(0, 0, 0.7F, 7), at(1, 0, 0.8F, 2)};
  Tracker tracker;
  EXPECT_EQ(tracker.update(both, 0).at(0).class_id, 2);
  EXPECT_EQ(ids(tracker.update(both, 0.1)), Ids{1});
  EXPECT_EQ(tracker.update(Detections{both[0]}, 0.2).at(0).class_id, 7);

  Tracker separate({.separate_classes = true});
  EXPECT_EQ(ids(separate.update(both, 0)), (Ids{1, 2}));
  EXPECT_EQ(ids(separate.update(Detections{both[1]}, 0.1)), Ids{2});
}

TEST(Tracker, ResetMakesItAsNew) {
  Tracker tracker;
  tracker.update(Detections{at(0), at(100)}, 50);
  tracker.reset();
  EXPECT_EQ(tracker.update(Detections{at(300)}, 0), Tracker().update(Detections{at(300)}, 0));
}

TEST(Tracker, RefusesBadInputAndChangesNothing) {
  Tracker tracker;
  tracker.update(Detections{at(0)}, 5);
  expect_error<InputError>([&] { tracker.update({}, 4); }, {"before the last", "reset"});
  expect_error<InputError>([&] { tracker.update({}, NAN); }, {"time"});
  expect_error<InputError>([&] { tracker.update(Detections{at(NAN)}, 9); }, {"finite"});
  expect_error<InputError>([&] { tracker.update(Detections(100'001), 9); }, {"limit of 100000"});
  expect_error<InputError>([] { Tracker({.min_iou = 1}); }, {"min_iou"});
  EXPECT_EQ(ids(tracker.update(Detections{{.score = 1, .box = {9, 9, 9, 50}}, at(0)}, 5)), Ids{1});
}

TEST(Tracker, FollowsEachOfAPackedCrowdAndSurvivesAHeap) {
  constexpr int kSide = 60;
  Tracker tracker;
  for (int frame = 0; frame < 3; ++frame) {
    Detections crowd;
    for (int i = 0; i < kSide * kSide; ++i)
      crowd.push_back(at(i % kSide * 20 + frame, std::floor(i / double{kSide}) * 40));
    const std::vector<Track> tracks = tracker.update(crowd, frame / 30.0);
    ASSERT_EQ(tracks.size(), crowd.size());
    for (const Track& track : tracks) ASSERT_EQ(track.detection + 1, track.id);
  }
  EXPECT_EQ(ids(Tracker().update(Detections(100, at(0)), 0)), Ids{1});
  EXPECT_LT(Tracker().update(Detections(2000, at(0)), 0).size(), 20);
}

double best_sum(const std::vector<std::vector<float>>& gains, std::size_t row = 0, unsigned taken = 0) {
  if (row == gains.size()) return 0;
  double best = best_sum(gains, row + 1, taken);
  for (std::size_t column = 0; column < gains[row].size(); ++column)
    if (gains[row][column] > 0 && (taken >> column & 1U) == 0)
      best = std::max(best, gains[row][column] + best_sum(gains, row + 1, taken | 1U << column));
  return best;
}

TEST(Tracker, AssignmentEqualsTheBestOfAllPairings) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const int columns = 1 + trial % 6;
    std::vector gains(1 + trial % 7, std::vector<float>(columns));
    tracking::Offers offers;
    for (std::vector<float>& row : gains) {
      for (int column = 0; column < columns; ++column)
        if (random() % 3 != 0) offers.all.push_back({column, row[column] = static_cast<float>(1 + random() % 16) / 16});
      offers.end_row();
    }
    const std::vector<int> chosen = tracking::assign(offers, columns);
    double sum = 0;
    for (std::size_t row = 0; row < gains.size(); ++row) {
      if (chosen[row] < 0) continue;
      sum += gains[row][chosen[row]];
      ASSERT_EQ(std::count(chosen.begin(), chosen.end(), chosen[row]), 1);
    }
    ASSERT_EQ(sum, best_sum(gains)) << "trial " << trial;
  }
}

MotTracks track_text(std::string_view text) {
  const ScratchFolder folder;
  write_file(folder / "det.txt", text);
  return track_mot_file(folder / "det.txt");
}

TEST(MotFile, FilesAsPeopleSaveThemGiveTheCleanResult) {
  const std::string clean = track_text("1,-1,10.5,20,30,40,1,-1,-1,-1\n2,-1,11,20,30,40,1,-1,-1,-1\n").text;
  EXPECT_TRUE(clean.starts_with("1,1,10.50,20.00,30.00,40.00,1,-1,-1,-1\n2,1,10.9")) << clean;
  for (const char* text :
       {"\ufeff1, -1, 10.5, 20, 30, 40, 1\r\n\r\n,,,,,,\r\n2, -1, 11, 20, 30, 40, 1",
        "# saved today\nFrame,ID,x,y,w,h,conf\n2,-1,11,20,30,40,1 # out of order\n1,-1,10.5,20,30,40,1\n",
        "1.0e+00  -1 10.5 20 30 40\r2.0\t-1\t11\t20\t30\t40\r", "1;-1;10,5;20;30;40;1\n\"2\";\"\";\"11\";20;30;40;1\n",
        "1,-1,10.5,20,30,40,-1\n2,-1,11,20,30,40,-1\n"})
    EXPECT_EQ(track_text(text).text, clean) << text;
  EXPECT_EQ(track_text("").text, "");
}

TEST(MotFile, FramesWithoutLinesCountAsEmpty) {
  const MotTracks made = track_text("1,-1,0,0,9,9\n10,-1,0,0,9,9\n900000000000,-1,0,0,9,9\n900000000001,-1,0,0,9,9\n");
  EXPECT_EQ(made.tracks, 2);
  EXPECT_NE(made.text.find("\n10,1,"), std::string::npos);
  EXPECT_NE(made.text.find("\n900000000001,2,"), std::string::npos);
}

TEST(MotFile, ABadLineIsNamed) {
  expect_error<InputError>([] { track_text("1,-1,0,0,9,9\r\n\r\n2,-1,0,nan,9,9"); }, {"det.txt, line 3", "top", "nan"});
  expect_error<InputError>([] { track_text("1,-1,0,0"); }, {"line 1", "4 of the 6"});
  expect_error<InputError>([] { track_text("1.5,-1,0,0,9,9"); }, {"whole number"});
  expect_error<InputError>([] { track_text("1,-1,0,0,-9,9"); }, {"negative"});
  expect_error<InputError>([] { track_text("7,-1,1e20,0,9,9"); }, {"frame 7"});
  expect_error<InputError>([] { track_text(std::string("\xff\xfe\x31\0", 4)); }, {"UTF-8"});
}

}  // namespace
}  // namespace lobula::test
