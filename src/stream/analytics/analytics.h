// From a model's results to objects, regions and events.
#pragma once

#include <memory>

#include "lobula/description.h"
#include "stream/frame.h"
#include "stream/settings.h"

namespace lobula::stream {

/// What the analyses of all sources share: the rules, and the second models. Any thread may call it.
///
/// The kinds of their events are zone_entered, zone_left, zone_dwell, zone_crowded, line_crossed and vote_changed.
class Analytics {
 public:
  /// `model` describes the first model. Loads the second ones, and throws as Model's constructor does. Throws
  /// InputError for a class that a model does not have.
  Analytics(const Settings& settings, const Description& model);

  /// For the first model, in place of the settings' own: the tracker wants the doubtful detections too.
  const RunOptions& run_options() const;

  /// A new one, with no tracks. It may outlive this object. Throws InputError for a zone or line that cannot be used.
  std::unique_ptr<Analysis> for_source(const SourceSettings& source) const;

  struct Rules;

 private:
  std::shared_ptr<const Rules> rules_;
};

}  // namespace lobula::stream
