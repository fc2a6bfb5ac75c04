#include "stream/analytics/votes.h"

#include <fmt/format.h>

#include <algorithm>

#include "lobula/error.h"
#include "service/text.h"

namespace lobula::stream {

Votes::Votes(VoteSettings settings, const std::vector<const Classes*>& models)
    : settings_(std::move(settings)), values_(models.size()) {
  enrol(settings_.yes, 1, models);
  enrol(settings_.no, -1, models);
}

void Votes::enrol(const std::vector<std::string>& names, int value, const std::vector<const Classes*>& models) {
  std::vector<std::string> labels;
  for (const Classes* model : models) labels.insert(labels.end(), model->labels().begin(), model->labels().end());
  bool any = false;
  for (const std::string& name : names) {
    bool found = false;
    // Every model has a class 0, so a number is the last model's.
    for (std::size_t i = service::parse_number<int>(name) ? models.size() - 1 : 0; i < models.size(); ++i) {
      for (const int id : models[i]->find(name)) {
        found = true;
        if (values_[i].try_emplace(id, value).first->second != value)
          throw InputError(fmt::format("votes: '{}' is among both yes and no; keep it in one", name));
      }
    }
    if (!found && !settings_.alternatives) refuse_class("votes", name, labels);
    any |= found;
  }
  if (any || names.empty()) return;
  throw InputError(
      fmt::format("no class of the model votes for '{}'; give --labels, a file with the name of a class on each line, "
                  "among them one of: {}",
                  value > 0 ? settings_.yes_name : settings_.no_name, fmt::join(names, ", ")));
}

Vote Votes::cast(int sum, const Detection& detection, std::span<const std::optional<ClassScore>> labels) const {
  const auto value_of = [&](std::size_t model, int id, float score) {
    const auto value = values_[model].find(id);
    return value != values_[model].end() && score > settings_.min_score ? value->second : 0;
  };
  int value = 0;
  for (std::size_t i = 0; i < labels.size() && value == 0; ++i)
    if (labels[i]) value = value_of(i + 1, labels[i]->class_id, labels[i]->score);
  if (value == 0) value = value_of(0, detection.class_id, detection.score);
  sum = std::clamp(sum + value, -settings_.limit, settings_.limit);
  if (sum >= settings_.needed) return {Vote::State::Yes, settings_.yes_name, sum};
  if (sum <= -settings_.needed) return {Vote::State::No, settings_.no_name, sum};
  return {Vote::State::Undecided, settings_.undecided_name, sum};
}

void Votes::show(const Vote& vote, Object& object) {
  constexpr Colour kGreen{0, 255, 0};
  constexpr Colour kRed{255, 0, 0};
  constexpr Colour kYellow{255, 255, 0};
  object.vote = vote;
  object.caption = fmt::format("{}|{}({})", *object.track_id, vote.name, std::abs(vote.sum));
  object.colour = vote.state == Vote::State::Yes ? kGreen : vote.state == Vote::State::No ? kRed : kYellow;
}

}  // namespace lobula::stream
