#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "stream/analytics/classes.h"
#include "stream/frame.h"

namespace lobula::stream {

/// Which labels vote, and how a track's sum is shown.
class Votes {
 public:
  /// `models` are the first model's classes and then each second one's. Throws InputError for a label that none has.
  Votes(VoteSettings settings, const std::vector<const Classes*>& models);

  /// The vote after this frame's. `labels` has a place for each second model. They speak before the detection does.
  Vote cast(int sum, const Detection& detection, std::span<const std::optional<ClassScore>> labels) const;

  /// Gives a tracked object the vote, with its caption and colour.
  static void show(const Vote& vote, Object& object);

 private:
  void enrol(const std::vector<std::string>& names, int value, const std::vector<const Classes*>& models);

  VoteSettings settings_;
  std::vector<std::map<int, int>> values_;  // For each model, 1 or -1 by class.
};

}  // namespace lobula::stream
