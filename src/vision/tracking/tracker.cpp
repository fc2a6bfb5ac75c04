// This is the only file that includes Eigen.
#include <cmath>
#include <eigen3/Eigen/Core>
#include <optional>

#include "base/fail.h"
#include "base/limits.h"
#include "lobula/track.h"
#include "vision/tracking/assignment.h"
#include "vision/tracking/box_index.h"

namespace lobula {
namespace {

using tracking::Box;
using tracking::BoxIndex;
using tracking::overlap;

constexpr float kFarthestPixel = 1e9F;  // Areas stay finite.

/// A Kalman filter for a box at a steady velocity. Its centre's x and y, width and height have independent noise, so
/// it is four filters of two states, side by side. Noise is in proportion to the box's size, as ByteTrack's is, and is
/// integrated over the time between detections, so that frames need not come at even steps.
class Motion {
 public:
  explicit Motion(const Box& box)
      : position_(measure(box)),
        position_variance_((2 * kDetectorNoise * scale()).square()),
        velocity_variance_((kFirstSpeed * scale()).square()) {}

  Box box_after(double seconds) const {
    const Four now = position_ + velocity_ * seconds;
    // A box that was shrinking must not turn inside out.
    const Eigen::Array2d half = now.tail<2>().max(position_.tail<2>() / 2) / 2;
    return {static_cast<float>(now[0] - half[0]), static_cast<float>(now[1] - half[1]),
            static_cast<float>(now[0] + half[0]), static_cast<float>(now[1] + half[1])};
  }

  /// The standard deviation of where the box will be, in widths of the box.
  float doubt_after(double seconds) const {
    return static_cast<float>(std::sqrt(position_variance_after(seconds)[0]) / scale()[0]);
  }

  std::array<float, 2> velocity() const { return {static_cast<float>(velocity_[0]), static_cast<float>(velocity_[1])}; }

  void correct(const Box& box, double seconds) {
    const Four acceleration = (kAcceleration * scale()).square();
    const Four variance = position_variance_after(seconds);
    const Four covariance = covariance_ + velocity_variance_ * seconds + acceleration * (seconds * seconds / 2);
    const Four total = variance + (kDetectorNoise * scale()).square();
    const Four position_gain = variance / total;
    const Four velocity_gain = covariance / total;
    const Box expected = box_after(seconds);
    const Four surprise = measure(box) - measure(expected);
    position_ = measure(expected) + position_gain * surprise;
    velocity_ += velocity_gain * surprise;
    velocity_variance_ += acceleration * seconds - velocity_gain * covariance;
    position_variance_ = (1 - position_gain) * variance;
    covariance_ = (1 - position_gain) * covariance;
  }

  /// An object that is hidden keeps its size.
  void stop_growing() { velocity_.tail<2>().setZero(); }

 private:
  using Four = Eigen::Array4d;

  // Standard deviations, in sides of the box. They are ByteTrack's, taken as being for 30 frames a second.
  static constexpr double kDetectorNoise = 0.05;
  static constexpr double kWander = 0.274;        // Of the position, after a second.
  static constexpr double kAcceleration = 1.027;  // Of the velocity, after a second.
  static constexpr double kFirstSpeed = 1.875;    // Of a new track's velocity.

  static Four measure(const Box& box) {
    return {(box[0] + box[2]) / 2.0, (box[1] + box[3]) / 2.0, box[2] - box[0], box[3] - box[1]};
  }

  Four scale() const { return Four(position_[2], position_[3], position_[2], position_[3]).max(1e-6); }

  Four position_variance_after(double seconds) const {
    const double noise = kWander * kWander * seconds + kAcceleration * kAcceleration * seconds * seconds * seconds / 3;
    return position_variance_ + (2 * covariance_ + velocity_variance_ * seconds) * seconds + noise * scale().square();
  }

  Four position_;
  Four velocity_ = Four::Zero();
  Four position_variance_;
  Four covariance_ = Four::Zero();
  Four velocity_variance_;
};

/// An object that is being followed. Its track's id is 0 until it is confirmed.
struct Followed {
  Motion motion;        // As of its last detection.
  Track track;          // As of the last update.
  int hits = 1;         // Less its misses, until it is confirmed.
  bool missed = false;  // By the last update.
};

Box grown(const Box& box, float sides) {
  const float x = (box[2] - box[0]) * sides;
  const float y = (box[3] - box[1]) * sides;
  return {box[0] - x, box[1] - y, box[2] + x, box[3] + y};
}

void check(std::span<const Detection> detections) {
  if (std::ssize(detections) > limits::kTrackedDetections)
    fail<InputError>("a frame's {} detections are over the tracker's limit of {}; drop those with low scores",
                     detections.size(), limits::kTrackedDetections);
  for (const Detection& found : detections) {
    const auto& [left, top, right, bottom] = found.box;
    const auto is_usable = [](float pixel) { return std::abs(pixel) <= kFarthestPixel; };
    if (!std::isfinite(found.score) || !std::all_of(found.box.begin(), found.box.end(), is_usable))
      fail<InputError>("the box [{}, {}, {}, {}] with the score {} cannot be tracked; give finite numbers, up to {:g}",
                       left, top, right, bottom, found.score, kFarthestPixel);
  }
}

/// Pairs one frame's detections with the objects, in rounds. Each round sees only what the earlier ones left.
class Matcher {
 public:
  Matcher(std::span<const Detection> detections, const TrackerOptions& options)
      : detections_(detections), options_(options), index_(usable()), taken_(detections.size()) {}

  struct Round {
    bool low = false;  // It takes the detections under the high score, and not those above.
    float min_iou = 0;
    bool widen = false;  // It enlarges both boxes by the doubt about where the object is.
  };

  template <class Takes>
  void match(std::vector<Followed>& objects, double time, const Round& round, const Takes& takes) {
    tracking::Offers offers;
    std::vector<Followed*> rows;
    for (Followed& object : objects) {
      if (object.track.detection >= 0 || !takes(object)) continue;
      add_offers(object, round.widen ? std::min(object.motion.doubt_after(time - object.track.last_seen), 0.5F) : 0,
                 round, offers.all);
      if (std::ssize(offers.all) == offers.row_starts.back()) continue;
      offers.end_row();
      rows.push_back(&object);
    }
    if (rows.empty()) return;
    const std::vector<int> columns = assign(offers, static_cast<int>(detections_.size()));
    for (std::size_t row = 0; row < rows.size(); ++row) {
      rows[row]->track.detection = columns[row];
      if (columns[row] >= 0) taken_[columns[row]] = true;
    }
  }

  /// NMS works within a class, so one object may come as both a car and a truck. Only the better starts a track.
  bool starts_a_track(int index) const {
    constexpr float kSameObject = 0.7F;
    const Detection& found = detections_[index];
    if (taken_[index] || found.score < options_.high_score || !has_area(found.box)) return false;
    bool is_double = false;
    index_.for_each_touching(found.box, [&](int other) {
      const Detection& rival = detections_[other];
      const bool is_ahead = taken_[other] || rival.score > found.score || (rival.score == found.score && other < index);
      is_double =
          is_double || (is_ahead && may_pair(found.class_id, rival) && overlap(found.box, rival.box) > kSameObject);
    });
    return !is_double;
  }

 private:
  static bool has_area(const Box& box) { return box[2] > box[0] && box[3] > box[1]; }

  bool may_pair(int class_id, const Detection& found) const {
    return !options_.separate_classes || found.class_id == class_id;
  }

  std::vector<BoxIndex::Item> usable() const {
    std::vector<BoxIndex::Item> items;
    items.reserve(detections_.size());
    const float least = std::min(options_.low_score, options_.high_score);
    for (int i = 0; i < std::ssize(detections_); ++i)
      if (detections_[i].score >= least && has_area(detections_[i].box)) items.push_back({detections_[i].box, i});
    return items;
  }

  void add_offers(const Followed& object, float margin, const Round& round,
                  std::vector<tracking::Offer>& offers) const {
    constexpr float kOtherClass = 0.8F;  // Between equal overlaps, the track's own class wins.
    constexpr std::ptrdiff_t kMostOffers = 8;
    const std::ptrdiff_t first = std::ssize(offers);
    const Box expected = grown(object.track.box, margin);
    index_.for_each_touching(grown(object.track.box, 2 * margin), [&](int index) {
      const Detection& found = detections_[index];
      if (taken_[index] || (found.score < options_.high_score) != round.low || !may_pair(object.track.class_id, found))
        return;
      const float iou = overlap(expected, grown(found.box, margin));
      if (!(iou > round.min_iou)) return;
      const float weight =
          std::clamp(found.score, 0.01F, 1.0F) * (found.class_id == object.track.class_id ? 1 : kOtherClass);
      offers.push_back({index, (iou - round.min_iou) * weight});
    });
    if (std::ssize(offers) - first <= kMostOffers) return;
    std::partial_sort(offers.begin() + first, offers.begin() + first + kMostOffers, offers.end(),
                      [](const auto& a, const auto& b) { return a.gain > b.gain; });
    offers.resize(first + kMostOffers);
  }

  std::span<const Detection> detections_;
  const TrackerOptions& options_;
  BoxIndex index_;
  std::vector<bool> taken_;
};

}  // namespace

struct Tracker::State {
  TrackerOptions options;
  std::vector<Followed> objects;  // In the order of their ids.
  std::vector<std::int64_t> ended;
  std::int64_t last_id = 0;
  std::optional<double> time;  // Of the last update.

  void check_time(double now) const {
    if (!std::isfinite(now)) fail<InputError>("a frame's time is {}; give it in seconds", now);
    if (time && now < *time)
      fail<InputError>("a frame's time, {} s, is before the last one, {} s; give frames in order, or reset the tracker",
                       now, *time);
  }

  /// A velocity says little about a time further off than a track may be lost for.
  double seconds_unseen(const Followed& object, double now) const {
    return std::min(now - object.track.last_seen, std::max(options.lost_seconds, 1.0));
  }

  /// Only an object that was looked for and missed can end, so that frames may come at any interval.
  void end_lost(double now) {
    std::erase_if(objects, [&](const Followed& object) {
      const Track& track = object.track;
      const bool ends = object.missed && (object.hits == 0 || now - track.last_seen > options.lost_seconds);
      if (ends && track.id != 0) ended.push_back(track.id);
      return ends;
    });
  }

  void match(Matcher& matcher, double now) {
    constexpr float kLowScoreIou = 0.5F;  // A doubtful detection must be where the object is expected.
    const auto is_confirmed = [](const Followed& object) { return object.track.id != 0; };
    const auto is_new = [](const Followed& object) { return object.track.id == 0; };
    const auto was_seen = [](const Followed& object) { return !object.missed; };
    const auto is_current = [&](const Followed& object) { return is_confirmed(object) && was_seen(object); };
    matcher.match(objects, now, {.min_iou = options.min_iou}, is_confirmed);
    matcher.match(objects, now, {.low = true, .min_iou = std::max(kLowScoreIou, options.min_iou)}, is_current);
    matcher.match(objects, now, {.min_iou = options.min_iou}, is_new);
    // At a low frame rate, an object whose speed is not yet known may leave its box altogether.
    matcher.match(objects, now, {.min_iou = options.min_iou, .widen = true}, was_seen);
  }

  void advance(Followed& object, std::span<const Detection> detections, double now) {
    Track& track = object.track;
    object.missed = track.detection < 0;
    if (object.missed && track.id == 0) --object.hits;
    if (object.missed) return object.motion.stop_growing();
    const Detection& found = detections[track.detection];
    object.motion.correct(found.box, seconds_unseen(object, now));
    track.class_id = found.class_id;
    track.score = found.score;
    track.box = object.motion.box_after(0);
    track.velocity = object.motion.velocity();
    track.last_seen = now;
    if (track.id == 0 && ++object.hits >= options.confirm_hits) track.id = ++last_id;
  }

  void start(const Detection& found, int index, double now) {
    const std::int64_t id = !time || options.confirm_hits == 1 ? ++last_id : 0;
    objects.push_back({Motion(found.box), {id, index, found.class_id, found.score, found.box, {}, now, now}});
  }

  bool is_reported(const Followed& object) const {
    return object.track.id != 0 && (!object.missed || *time - object.track.last_seen < options.coast_seconds);
  }
};

void validate(const TrackerOptions& options) {
  for (const auto& [name, score] :
       {std::pair{"high_score", options.high_score}, std::pair{"low_score", options.low_score}})
    if (!std::isfinite(score)) fail<InputError>("{} is {}; give a score, such as 0.5", name, score);
  if (!(options.min_iou >= 0 && options.min_iou < 1))
    fail<InputError>("min_iou is {}; give an overlap from 0 to under 1", options.min_iou);
  if (options.confirm_hits < 1) fail<InputError>("confirm_hits is {}; give 1 or more", options.confirm_hits);
  for (const auto& [name, seconds] :
       {std::pair{"coast_seconds", options.coast_seconds}, std::pair{"lost_seconds", options.lost_seconds}})
    if (!(seconds >= 0 && seconds <= limits::kTrackSeconds))
      fail<InputError>("{} is {}; give from 0 to {}", name, seconds, limits::kTrackSeconds);
}

Tracker::Tracker(const TrackerOptions& options) : state_(std::make_unique<State>(State{options})) { validate(options); }
Tracker::Tracker(Tracker&& other) noexcept = default;
Tracker& Tracker::operator=(Tracker&& other) noexcept = default;
Tracker::~Tracker() = default;

std::vector<Track> Tracker::update(std::span<const Detection> detections, double time) {
  State& state = *state_;
  state.check_time(time);
  check(detections);
  state.ended.clear();
  state.end_lost(time);
  for (Followed& object : state.objects) {
    object.track.box = object.motion.box_after(state.seconds_unseen(object, time));
    object.track.detection = -1;
  }
  Matcher matcher(detections, state.options);
  state.match(matcher, time);
  for (Followed& object : state.objects) state.advance(object, detections, time);
  state.end_lost(time);
  for (int index = 0; index < std::ssize(detections); ++index)
    if (matcher.starts_a_track(index)) state.start(detections[index], index, time);
  state.time = time;
  const auto by_id = [](const Followed& a, const Followed& b) {  // Those with none come last.
    return a.track.id != 0 && (b.track.id == 0 || a.track.id < b.track.id);
  };
  if (!std::is_sorted(state.objects.begin(), state.objects.end(), by_id))
    std::stable_sort(state.objects.begin(), state.objects.end(), by_id);

  std::vector<Track> tracks;
  tracks.reserve(state.objects.size());
  for (const Followed& object : state.objects)
    if (state.is_reported(object)) tracks.push_back(object.track);
  return tracks;
}

std::vector<Track> Tracker::predict(double time) const {
  state_->check_time(time);
  std::vector<Track> tracks;
  for (const Followed& object : state_->objects) {
    if (!state_->is_reported(object)) continue;
    Track& track = tracks.emplace_back(object.track);
    track.detection = -1;
    track.box = object.motion.box_after(state_->seconds_unseen(object, time));
  }
  return tracks;
}

std::span<const std::int64_t> Tracker::ended() const { return state_->ended; }

void Tracker::reset() { *state_ = State{state_->options}; }

}  // namespace lobula
