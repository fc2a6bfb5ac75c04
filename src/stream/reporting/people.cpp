#include "stream/reporting/people.h"

#include <utility>

namespace lobula::stream {

bool is_alert(const People& people, const MaskCamSettings& settings) {
  if (people.total > settings.alert_max_total_people) return true;
  const int visible = people.with_mask + people.without_mask;
  return visible > 0 && visible >= settings.alert_min_visible_people &&
         static_cast<double>(people.without_mask) / visible > settings.alert_no_mask_fraction;
}

void PeopleTally::add(const Frame& frame) {
  const std::scoped_lock lock(mutex_);
  has_frames_ = true;
  for (const Object& object : frame.objects)
    if (object.track_id)
      tracks_[{frame.source, *object.track_id}] = object.vote ? object.vote->state : Vote::State::Undecided;
}

std::optional<People> PeopleTally::take() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(has_frames_, false)) return std::nullopt;
  People people;
  for (const auto& [track, state] : std::exchange(tracks_, {})) {
    ++people.total;
    people.with_mask += state == Vote::State::Yes ? 1 : 0;
    people.without_mask += state == Vote::State::No ? 1 : 0;
  }
  return people;
}

}  // namespace lobula::stream
