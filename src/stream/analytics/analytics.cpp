#include "stream/analytics/analytics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "lobula/error.h"
#include "lobula/track.h"
#include "stream/analytics/regions.h"
#include "stream/analytics/second_model.h"
#include "stream/analytics/votes.h"

namespace lobula::stream {
namespace {

/// The tracker has one threshold, and each class may have its own. So a score reaches it halved, with this added if it
/// is above its class's threshold.
constexpr float kSure = 0.5F;

Box scaled(const Box& box, Size from, Size to) {
  const float x = static_cast<float>(to.width) / from.width;
  const float y = static_cast<float>(to.height) / from.height;
  return {box[0] * x, box[1] * y, box[2] * x, box[3] * y};
}

/// Moves a detection to a box, with its keypoints and its mask, and keeps it within the picture.
void move_to(const Box& box, Size picture, Detection& object) {
  const float x = (box[0] + box[2] - object.box[0] - object.box[2]) / 2;
  const float y = (box[1] + box[3] - object.box[1] - object.box[3]) / 2;
  for (std::size_t i = 0; i < box.size(); ++i)
    object.box[i] = std::clamp<float>(box[i], 0, i % 2 == 0 ? picture.width : picture.height);
  for (Keypoint& point : object.keypoints) point = {point.x + x, point.y + y, point.score};
  if (object.xywhr) {
    object.xywhr->x += x;
    object.xywhr->y += y;
  }
  if (std::optional<Mask>& mask = object.mask) {
    mask->left = std::clamp<int>(mask->left + std::lround(x), 0, picture.width - mask->width);
    mask->top = std::clamp<int>(mask->top + std::lround(y), 0, picture.height - mask->height);
  }
}

/// For a picture whose size has changed. Only the box is kept.
void resize(Detection& object, Size from, Size to) {
  object = {object.class_id, object.name, object.score, scaled(object.box, from, to)};
}

}  // namespace

struct Analytics::Rules {
  Rules(const Settings& settings, const Description& model)
      : classes(model, settings.model),
        filter(settings.filter),
        tracking(settings.tracking),
        kept(classes.select(filter.classes, "the filter")),
        dropped(classes.select(filter.without, "the filter").ids),
        conf(settings.model.run.conf.value_or(model.head ? model.head->conf : 0)),
        run(settings.model.run) {
    if (settings.video.blur) follow_all_that_is_blurred(settings.video);
    float least = floor_under(conf);
    for (const auto& [name, threshold] : filter.class_conf) {
      for (const int id : classes.select({name}, "the filter").ids) class_conf[id] = threshold;
      least = std::min(least, threshold);
    }
    if (least < conf) run.conf = least;
    validate(tracker_options());
    for (const SecondModelSettings& second : settings.second_models)
      second_models.emplace_back(second, settings.model.options, classes);
    if (!settings.votes) return;
    if (!tracking.enabled) throw InputError("votes need tracking; turn that on");
    std::vector<const Classes*> models{&classes};
    for (const SecondModel& second : second_models) models.push_back(&second.classes());
    votes.emplace(*settings.votes, models);
  }

  /// A face must be hidden from its first frame on, and while the model misses it.
  void follow_all_that_is_blurred(const VideoSettings& video) {
    constexpr double kBlurredWhileMissed = 0.5;
    tracking.unconfirmed = true;
    tracking.coast = std::max(tracking.coast, std::min(tracking.lost, kBlurredWhileMissed));
    for (const int id : classes.select(video.blur_classes, "blur").ids)
      if (!kept.contains(id) || dropped.contains(id))
        throw InputError(fmt::format("'{}' is to be blurred, but is not among the classes that are kept; keep it too",
                                     classes.name(id)));
  }

  TrackerOptions tracker_options() const {
    return {
        kSure, 0, tracking.min_iou, tracking.confirm_hits, tracking.coast, tracking.lost, tracking.separate_classes};
  }

  /// Down to which a detection may still continue a track.
  float floor_under(float threshold) const {
    return tracking.enabled ? std::min(threshold, tracking.low_score) : threshold;
  }

  float threshold(const Detection& found) const {
    const auto own = class_conf.find(found.class_id);
    return own == class_conf.end() ? conf : own->second;
  }

  bool is_sure(const Detection& found) const { return found.score >= threshold(found); }

  /// From a frame's pixels to those in which sizes are given.
  float scale_of(Size frame) const {
    if (!filter.space) return 1;
    return std::min(static_cast<float>(filter.space->width) / frame.width,
                    static_cast<float>(filter.space->height) / frame.height);
  }

  bool keeps(const Detection& found, Size frame) const {
    const float width = (found.box[2] - found.box[0]) * scale_of(frame);
    const float height = (found.box[3] - found.box[1]) * scale_of(frame);
    // Written so that a box or a score that is not a number fails.
    return kept.contains(found.class_id) && !dropped.contains(found.class_id) && std::isfinite(found.score) &&
           found.score >= floor_under(threshold(found)) && width >= filter.min_size.width &&
           height >= filter.min_size.height &&
           (!filter.max_size || (width <= filter.max_size->width && height <= filter.max_size->height));
  }

  Classes classes;
  FilterSettings filter;
  TrackingSettings tracking;
  ClassSet kept;
  std::set<int> dropped;
  float conf;
  std::map<int, float> class_conf;
  RunOptions run;
  std::vector<SecondModel> second_models;
  std::optional<Votes> votes;
};

namespace {

/// Tracks live in one space, so that they outlast a change of the picture's size.
class SourceAnalysis final : public Analysis {
 public:
  SourceAnalysis(std::shared_ptr<const Analytics::Rules> rules, const SourceSettings& source)
      : rules_(std::move(rules)),
        tracker_(rules_->tracker_options()),
        regions_(source, rules_->classes, rules_->tracking.enabled),
        space_(source.space) {}

  void analyse(Frame& frame) override {
    follow_size({frame.picture.width, frame.picture.height});
    time_ = std::max(time_, frame.time);
    const std::vector<Track> tracks = frame.inferred ? detect(frame) : tracker_.predict(time_);

    std::vector<Sighting> sightings;
    frame.objects.reserve(tracks.size() + loose_.size());  // Sightings point into it.
    for (const Track& track : tracks) {
      Known& known = known_.at(track.id);
      Object object = object_of(known);
      object.track_id = track.id;
      if (track.detection < 0) move_to(scaled(track.box, *space_, size_), size_, object.detection);
      const Box& box = object.detection.box;
      if (track.detection < 0 && !(box[0] < box[2] && box[1] < box[3])) continue;  // It has left the picture.
      if (rules_->votes) vote(known, object, frame);
      sightings.push_back({&frame.objects.emplace_back(std::move(object)), track.box, track.detection >= 0});
    }
    for (const Known& known : loose_) {
      Object& object = frame.objects.emplace_back(object_of(known));
      if (!rules_->tracking.enabled) sightings.push_back({&object, scaled(known.detection.box, size_, *space_)});
    }
    regions_.update(frame, *space_, sightings, frame.inferred ? tracker_.ended() : std::span<const std::int64_t>());
  }

 private:
  /// An object, as it was last detected.
  struct Known {
    Detection detection;
    std::vector<std::optional<ClassScore>> labels;      // From each second model.
    std::vector<std::optional<std::int64_t>> labelled;  // The frame on which each last ran.
    Vote vote;
  };

  static Object object_of(const Known& known) {
    Object object{known.detection};
    for (const std::optional<ClassScore>& label : known.labels)
      if (label) object.labels.push_back(*label);
    return object;
  }

  void follow_size(Size size) {
    if (!space_) space_ = size;
    if (size == size_) return;
    for (auto& [id, known] : known_) resize(known.detection, size_, size);
    for (Known& known : loose_) resize(known.detection, size_, size);
    size_ = size;
  }

  void remember(const Detection& found, Known& known) const {
    known.detection = found;
    if (!rules_->classes.labels().empty()) known.detection.name = rules_->classes.name(found.class_id);
    known.labels.resize(rules_->second_models.size());
    known.labelled.resize(rules_->second_models.size());
  }

  std::vector<Track> detect(const Frame& frame) {
    std::vector<const Detection*> kept;
    std::vector<Detection> boxes;
    for (const Detection& found : frame.result.detections) {
      if (!rules_->keeps(found, size_)) continue;
      kept.push_back(&found);
      const float score = std::min(found.score, 1.0F) / 2 + (rules_->is_sure(found) ? kSure : 0);
      boxes.push_back({.class_id = found.class_id, .score = score, .box = scaled(found.box, size_, *space_)});
    }
    std::vector<Track> tracks;
    if (rules_->tracking.enabled) tracks = tracker_.update(boxes, time_);
    for (const std::int64_t id : tracker_.ended()) known_.erase(id);

    std::vector<Known*> seen;
    for (const Track& track : tracks) {
      if (track.detection < 0) continue;
      remember(*std::exchange(kept[track.detection], nullptr), *seen.emplace_back(&known_[track.id]));
    }
    loose_.clear();
    if (rules_->tracking.unconfirmed || !rules_->tracking.enabled)
      for (const Detection* found : kept)
        if (found != nullptr && rules_->is_sure(*found)) remember(*found, loose_.emplace_back());
    if (!rules_->tracking.enabled)
      for (Known& known : loose_) seen.push_back(&known);
    for (std::size_t i = 0; i < rules_->second_models.size(); ++i) label(i, frame, seen);
    return tracks;
  }

  void label(std::size_t index, const Frame& frame, const std::vector<Known*>& seen) const {
    const SecondModel& model = rules_->second_models[index];
    std::vector<Known*> due;
    std::vector<Box> boxes;
    for (Known* known : seen) {
      std::optional<std::int64_t>& last = known->labelled[index];
      if (!model.takes(known->detection, rules_->scale_of(size_)) || (last && frame.number - *last <= model.skip()))
        continue;
      last = frame.number;
      due.push_back(known);
      boxes.push_back(known->detection.box);
    }
    std::vector<std::optional<ClassScore>> labels = model.label(frame.picture, boxes);
    for (std::size_t i = 0; i < due.size(); ++i) due[i]->labels[index] = std::move(labels[i]);
  }

  void vote(Known& known, Object& object, Frame& frame) const {
    const Vote::State before = known.vote.state;
    known.vote = rules_->votes->cast(known.vote.sum, known.detection, known.labels);
    Votes::show(known.vote, object);
    if (known.vote.state == before) return;
    Event& event = frame.events.emplace_back(event_of(frame, "vote_changed", known.vote.name));
    event.detail = object.detection.name;
    event.track_id = object.track_id;
    event.value = known.vote.sum;
  }

  std::shared_ptr<const Analytics::Rules> rules_;
  Tracker tracker_;
  Regions regions_;
  std::optional<Size> space_;
  Size size_;  // Of the last frame.
  double time_ = 0;
  std::map<std::int64_t, Known> known_;
  std::vector<Known> loose_;  // The last inference's objects that have no id.
};

}  // namespace

Analytics::Analytics(const Settings& settings, const Description& model)
    : rules_(std::make_shared<const Rules>(settings, model)) {}

const RunOptions& Analytics::run_options() const { return rules_->run; }

std::unique_ptr<Analysis> Analytics::for_source(const SourceSettings& source) const {
  return std::make_unique<SourceAnalysis>(rules_, source);
}

}  // namespace lobula::stream
