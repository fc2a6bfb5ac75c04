#include "passes/memory.h"

#include <algorithm>
#include <array>
#include <climits>
#include <map>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "passes/view_algebra.h"

namespace lobula {
namespace {

constexpr std::int64_t kAlignment = 256;

/// In a sequence, a step's ancestors are all the steps before it, so a leading run of full words is only counted.
class StepSet {
 public:
  bool contains(std::size_t step) const {
    const std::size_t word = step / 64;
    return word < full_words_ || (word < end() && (words_[word - full_words_] >> step % 64 & 1) != 0);
  }

  /// Adds a step and the set of its ancestors.
  void add(std::size_t step, const StepSet& ancestors) {
    if (ancestors.full_words_ > full_words_) skip_to(ancestors.full_words_);
    words_.resize(std::max({end(), ancestors.end(), step / 64 + 1}) - full_words_);
    for (std::size_t word = full_words_; word < ancestors.end(); ++word)
      words_[word - full_words_] |= ancestors.words_[word - ancestors.full_words_];
    if (!contains(step)) words_[step / 64 - full_words_] |= std::uint64_t{1} << step % 64;
    const auto partial = std::ranges::find_if(words_, [](std::uint64_t bits) { return ~bits != 0; });
    skip_to(full_words_ + (partial - words_.begin()));
  }

 private:
  std::size_t end() const { return full_words_ + words_.size(); }

  void skip_to(std::size_t word) {
    words_.erase(words_.begin(), words_.begin() + static_cast<std::ptrdiff_t>(std::min(word, end()) - full_words_));
    full_words_ = word;
  }

  std::size_t full_words_ = 0;
  std::vector<std::uint64_t> words_;  ///< Those after the full ones.
};

struct Life {
  std::vector<int> users;  ///< Writers too, in order.
  std::vector<int> writers;
  bool permanent = false;
};

std::vector<Life> lives_of(const Program& program) {
  std::vector<Life> lives(program.buffers.size());
  for (int i = 0; i < std::ssize(program.steps); ++i) {
    for (const View& view : program.steps[i].inputs) lives[view.buffer].users.push_back(i);
    for (const View& view : program.steps[i].outputs) {
      lives[view.buffer].users.push_back(i);
      lives[view.buffer].writers.push_back(i);
    }
  }
  for (const auto* ports : {&program.inputs, &program.outputs})
    for (const View& view : *ports) lives[view.buffer].permanent = true;
  return lives;
}

bool ends_before(const Life& first, const Life& second, const std::vector<StepSet>& ancestors) {
  if (first.permanent || second.permanent) return false;
  for (const int writer : second.writers)
    for (const int user : first.users)
      if (user >= writer || !ancestors[writer].contains(user)) return false;
  return true;
}

/// The buffers that have one place and size in the arena. Each ends before the next begins, so a newcomer that fits
/// between its two neighbours fits with all.
class Tenants {
 public:
  void add(const Life& life) {
    if (life.permanent || !life.writers.empty()) by_start_[start_of(life)] = &life;
  }

  bool admit(const Life& life, const std::vector<StepSet>& ancestors) const {
    const auto later = by_start_.lower_bound(start_of(life));
    return (later == by_start_.end() || ends_before(life, *later->second, ancestors)) &&
           (later == by_start_.begin() || ends_before(*std::prev(later)->second, life, ancestors));
  }

 private:
  static int start_of(const Life& life) { return life.writers.empty() ? INT_MAX : life.writers.front(); }

  std::map<int, const Life*> by_start_;
};

}  // namespace

Dependencies in_sequence(std::size_t steps) {
  Dependencies dependencies(steps);
  for (int i = 1; i < std::ssize(dependencies); ++i) dependencies[i] = {i - 1};
  return dependencies;
}

Dependencies by_data_flow(const Program& program) {
  const std::vector<Life> lives = lives_of(program);
  Dependencies dependencies(program.steps.size());
  std::vector<StepSet> ancestors;
  for (int i = 0; i < std::ssize(program.steps); ++i) {
    std::vector<int> writers;
    for (const View& read : program.steps[i].inputs)
      for (const int writer : lives[read.buffer].writers)
        for (const View& written : program.steps[writer].outputs)
          if (writer < i && may_overlap(written, read)) writers.push_back(writer);
    // A step's ancestors all come before it, so going from the latest finds the implied dependencies.
    std::ranges::sort(writers, std::greater{});
    StepSet own;
    for (const int writer : writers) {
      if (own.contains(writer)) continue;
      dependencies[i].push_back(writer);
      own.add(writer, ancestors[writer]);
    }
    ancestors.push_back(std::move(own));
  }
  return dependencies;
}

void plan_memory(Program& program, const Dependencies& dependencies, const MemoryRules& rules) {
  const std::vector<Life> lives = lives_of(program);
  std::vector<StepSet> ancestors;
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    StepSet own;
    for (const int parent : dependencies[i]) own.add(parent, ancestors[parent]);
    ancestors.push_back(std::move(own));
  }

  std::vector<Buffer>& buffers = program.buffers;
  std::vector<std::size_t> largest_first;
  for (std::size_t i = 0; i < buffers.size(); ++i)
    if (!buffers[i].constant && buffers[i].bytes > 0) largest_first.push_back(i);
  std::ranges::stable_sort(largest_first, std::greater{}, [&](std::size_t i) { return buffers[i].bytes; });

  const auto aligned = [](std::size_t bytes) -> std::size_t {
    return round_up(static_cast<std::int64_t>(bytes), kAlignment);
  };
  const auto room_for = [&](std::size_t i) { return aligned(buffers[i].bytes + rules.guard_bytes); };
  std::map<std::pair<std::size_t, std::size_t>, Tenants> places;  // By their first byte and their end.
  program.arena_bytes = kAlignment;
  for (const std::size_t next : largest_first) {
    std::size_t offset = aligned(rules.guard_bytes);
    for (const auto& [place, tenants] : places) {
      if (place.first >= offset + room_for(next)) break;
      if (place.second > offset && !(rules.reuse && tenants.admit(lives[next], ancestors))) offset = place.second;
    }
    buffers[next].arena_offset = offset;
    places[{offset, offset + room_for(next)}].add(lives[next]);
    program.arena_bytes = std::max(program.arena_bytes, offset + room_for(next));
  }
}

void check_guards(const Program& program, std::span<const std::byte> arena) {
  constexpr std::byte kPoison{0xff};
  std::array<std::byte, 8> poison{};
  poison.fill(kPoison);
  std::vector<std::byte> rest(arena.begin(), arena.end());
  const auto erase = [&](const View& view) {
    const std::size_t bytes = size_of(view.type);
    copy_strided(view.shape, bytes, poison.data(), Strides(view.shape.size()),
                 rest.data() + program.buffers[view.buffer].arena_offset + view.offset * bytes, view.strides);
  };
  std::ranges::for_each(program.inputs, erase);
  for (const Step& step : program.steps) std::ranges::for_each(step.outputs, erase);

  const auto stray = std::ranges::find_if(rest, [&](std::byte byte) { return byte != kPoison; });
  if (stray != rest.end())
    fail<DeviceError>("a kernel wrote outside its outputs, at byte {} of the arena, in this program:\n{}",
                      stray - rest.begin(), to_string(program));
}

}  // namespace lobula
