#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "lobula/error.h"

namespace lobula::cli {

int track(const Request& request) {
  if (std::error_code absent; equivalent(request.detections, request.out, absent))
    throw InputError(fmt::format("{} holds the detections; give -o another name", request.out.string()));
  const MotTracks made = track_mot_file(request.detections, request.frame_rate, request.tracker);
  // Both end the last line themselves.
  const std::string_view lines = std::string_view(made.text).substr(0, made.text.find_last_not_of('\n') + 1);
  if (!request.out.empty()) {
    save_text(request.out, lines);
  } else if (!lines.empty()) {
    print(lines);
  }
  note(fmt::format("{} from {} in {}", count_of(made.tracks, "track"), count_of(made.detections, "detection"),
                   count_of(made.frames, "frame")));
  if (made.tracks == 0 && made.detections > 0)
    note(fmt::format("A track needs detections that score {} or more; --high-score sets that.",
                     request.tracker.high_score));
  return kSuccess;
}

}  // namespace lobula::cli
