// Where plan_memory() puts buffers.
#include "passes/memory.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "graph/ops/map.h"

namespace lobula {
namespace {

constexpr int kSteps = 300;

/// Step i writes buffer i + 1, and reads the `fan_in` buffers that `source` picks from those up to i.
template <class Source>
Program program_of(int fan_in, Source source) {
  const auto view = [](int buffer) { return View{.buffer = buffer, .shape = {1}, .strides = {1}}; };
  Program program{.buffers = {{256}}, .inputs = {view(0)}, .outputs = {view(kSteps)}};
  for (int i = 0; i < kSteps; ++i) {
    program.buffers.push_back({std::size_t{256} << i % 4});
    Step& step = program.steps.emplace_back(Step{.op = ops::Map{}, .outputs = {view(i + 1)}});
    for (int k = 0; k < fan_in; ++k) step.inputs.push_back(view(source(i)));
  }
  return program;
}

TEST(MemoryPlan, AChainTakesTheRoomOfItsLargestNeighbours) {
  Program program = program_of(1, [](int step) { return step; });
  plan_memory(program, in_sequence(program), {});
  EXPECT_EQ(program.arena_bytes, 256 + (1024 + 2048) + 2048);  // The input, two at a time, and the output.
}

TEST(MemoryPlan, BuffersShareBytesOnlyIfOneEndsBeforeTheOtherCanBegin) {
  std::minstd_rand random;
  Program program = program_of(2, [&](int step) { return std::max(step - static_cast<int>(random() % 6), 0); });
  for (const Dependencies& dependencies : {in_sequence(program), by_data_flow(program)}) {
    plan_memory(program, dependencies, {});
    std::vector<std::set<int>> ancestors(kSteps);
    std::vector<std::set<int>> users(kSteps + 1);
    for (int i = 0; i < kSteps; ++i) {
      for (const int parent : dependencies[i]) {
        ancestors[i].insert(parent);
        ancestors[i].insert(ancestors[parent].begin(), ancestors[parent].end());
      }
      users[i + 1].insert(i);
      for (const View& read : program.steps[i].inputs) users[read.buffer].insert(i);
    }
    int shared = 0;
    for (int later = 1; later <= kSteps; ++later) {
      for (int earlier = 0; earlier < later; ++earlier) {
        const Buffer& a = program.buffers[earlier];
        const Buffer& b = program.buffers[later];
        if (a.arena_offset >= b.arena_offset + b.bytes || b.arena_offset >= a.arena_offset + a.bytes) continue;
        ++shared;
        ASSERT_TRUE(earlier > 0 && later < kSteps && std::ranges::includes(ancestors[later - 1], users[earlier]))
            << earlier << " and " << later;
      }
    }
    EXPECT_GT(shared, kSteps);
  }
}

}  // namespace
}  // namespace lobula
