#include <gtest/gtest.h>

#include "stream/limits.h"
#include "stream/reporting/outbox.h"
#include "stream/reporting/people.h"
#include "support/files.h"

namespace lobula::stream {
namespace {

TEST(People, AlertByMaskCamsRule) {
  EXPECT_FALSE(is_alert({10, 10, 0}, {}));
  EXPECT_TRUE(is_alert({11, 11, 0}, {}));
  EXPECT_FALSE(is_alert({4, 3, 1}, {}));
  EXPECT_TRUE(is_alert({10, 2, 1}, {}));  // Those who are not visible do not dilute the share.
  EXPECT_FALSE(is_alert({5, 0, 0}, {.alert_min_visible_people = 0}));
  EXPECT_FALSE(is_alert({5, 0, 2}, {.alert_min_visible_people = 3}));
  EXPECT_TRUE(is_alert({5, 0, 3}, {.alert_min_visible_people = 3}));
}

TEST(People, CountOnceInAPeriodByTheirLastVote) {
  using enum Vote::State;
  const auto person = [](std::int64_t id, Vote::State state) { return Object{.track_id = id, .vote = Vote{state}}; };
  PeopleTally tally;
  EXPECT_FALSE(tally.take());
  tally.add({.objects = {person(1, No), person(2, No), person(3, Undecided), Object{}}});
  tally.add({.objects = {person(1, Yes), person(4, Yes)}});
  const People people = tally.take().value();
  EXPECT_EQ(std::tuple(people.total, people.with_mask, people.without_mask), std::tuple(4, 2, 1));
  tally.add({});
  EXPECT_EQ(tally.take().value().total, 0);
  EXPECT_FALSE(tally.take());
}

TEST(Outbox, KeepsTheOldestPastItsLimitAndForgetsOnlyWhatArrived) {
  const test::ScratchFolder folder;
  std::optional<Outbox> outbox(std::in_place, folder / "outbox.db");
  for (int i = 0; i < kMostUnwrittenMessages + 5; ++i) outbox->add({"topic", std::to_string(i)});
  outbox->write();
  outbox->remove(outbox->after(0, 2).at(1).id);
  outbox->write();

  outbox.emplace(folder / "outbox.db");
  outbox->add({"topic", "new"});
  outbox->write();
  const std::vector<Outbox::Entry> entries = outbox->after(0, kMostStoredMessages);
  ASSERT_EQ(entries.size(), kMostUnwrittenMessages);
  EXPECT_EQ(entries[0].message.payload, "0");
  EXPECT_EQ(entries[1].message.payload, "2");
  EXPECT_EQ(entries[entries.size() - 2].message.payload, std::to_string(kMostUnwrittenMessages - 1));
  EXPECT_EQ(entries.back().message.payload, "new");
}

}  // namespace
}  // namespace lobula::stream
