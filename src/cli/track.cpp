#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "lobula/error.h"

namespace lobula::cli {

int track(const Request& request) {
  if (std::error_code absent; equivalent(request.detections, request.out, absent))
    throw InputError(fmt::format("{} holds the detections; give -o another name", request.out.string()));
  const MotTracks made = track_mot_file(request.detections, request.frame_rate, request.tracker);
  if (!request.out.empty()) {
    write_file(request.out, made.text);
  } else if (!made.text.empty()) {
    print(std::string_view(made.text).substr(0, made.text.size() - 1));  // It ends the last line itself.
  }
  note(fmt::format("{} from {} in {}", count_of(made.tracks, "track"), count_of(made.detections, "detection"),
                   count_of(made.frames, "frame")));
  if (made.tracks == 0 && made.detections > 0)
    note(fmt::format("A track needs detections that score {} or more; --high-score sets that.",
                     request.tracker.high_score));
  return kSuccess;
}

}  // namespace lobula::cli
