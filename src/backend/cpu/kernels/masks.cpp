#include "graph/ops/masks.h"

#include <array>
#include <bit>
#include <cmath>

#include "backend/cpu/kernels/kernels.h"

namespace lobula::cpu {
namespace {

constexpr int kBits = ops::MaskRectangle::kWordBits;

/// A view's elements in one execution.
template <class T>
struct Elements {
  template <class... Indices>
  T& operator()(Indices... indices) const {
    std::size_t axis = 0;
    Index offset = 0;
    ((offset += indices * strides[axis++]), ...);
    return first[offset];
  }

  T* first;
  const Index* strides;
};

/// A task: 32 columns of one object.
struct Strip {
  ops::MaskRectangle area;
  int first_column = 0;  ///< Within the rectangle.
  Index candidate = 0;
  Index place = 0;  ///< Of its first word, from the start of the page.
};

/// The map is computed only under the strips, once for each row of cells.
class Masks final : public Kernel {
 public:
  Masks(const Step& step, const ops::Masks& op, Preparation& preparation) : op_(op), views_(step.inputs) {
    views_.insert(views_.begin(), step.outputs[0]);
    for (const View& view : views_) addresses_.push_back(preparation.address(view));
  }

  void run(const Workspace& workspace) const override {
    for (Index picture = 0; picture < views_[kKept].shape[0]; ++picture) {
      std::array<std::int32_t, ops::Masks::kFrameWords> words{};
      for (Index i = 0; i < std::ssize(words); ++i)
        words.at(i) = elements<std::int32_t>(workspace, kFrames)(picture, i);
      const auto frame = std::bit_cast<ops::MaskFrame>(words);
      const std::vector<Strip> strips = lay_out(workspace, picture, frame);
      workspace.for_each(std::ssize(strips),
                         [&](Index task, float* scratch) { fill(workspace, picture, frame, strips[task], scratch); });
    }
  }

  Index scratch_floats() const override { return views_[kPlanes].shape[1]; }

 private:
  static constexpr std::size_t kOutput = 0;
  static constexpr std::size_t kKept = 1;
  static constexpr std::size_t kFrames = 2;
  static constexpr std::size_t kPlanes = 3;
  static constexpr std::size_t kCoefficients = 4;

  template <class T>
  Elements<T> elements(const Workspace& workspace, std::size_t operand) const {
    return {reinterpret_cast<T*>(workspace.bytes(addresses_[operand])), views_[operand].strides.data()};
  }

  bool has_coefficients() const { return views_.size() > kCoefficients; }
  Index first_word() const { return 4 * views_[kKept].shape[1]; }

  /// Writes the rectangles and the zeros after the last word, and lists the strips that reach into the page.
  std::vector<Strip> lay_out(const Workspace& workspace, Index picture, const ops::MaskFrame& frame) const {
    const auto kept = elements<float>(workspace, kKept);
    const auto output = elements<std::int32_t>(workspace, kOutput);
    const Index candidates = views_.back().shape[1];
    std::vector<Strip> strips;
    Index place = -frame.page * op_.capacity;
    for (Index object = 0; object < views_[kKept].shape[1]; ++object) {
      const auto field = [&](Index i) { return kept(picture, object, i); };
      const ops::MaskRectangle area(frame, field(0), field(1), field(2), field(3));
      const std::array numbers{area.left, area.top, area.width, area.height};
      for (Index i = 0; i < 4; ++i) output(picture, 4 * object + i) = numbers.at(i);
      const Index candidate = std::clamp<Index>(std::llround(field(ops::Masks::kCandidateField)), 0, candidates - 1);
      for (int column = 0; column < area.width; column += kBits, place += area.height)
        if (place + area.height > 0 && place < op_.capacity) strips.push_back({area, column, candidate, place});
    }
    for (Index i = std::max<Index>(place, 0); i < op_.capacity; ++i) output(picture, first_word() + i) = 0;
    return strips;
  }

  float cell_value(const Workspace& workspace, Index picture, const Strip& strip, const float* coefficients, Index row,
                   Index column) const {
    if (views_[kPlanes].type == DataType::UInt8)
      return static_cast<float>(elements<std::uint8_t>(workspace, kPlanes)(picture, strip.candidate, row, column)) -
             0.5F;
    const auto planes = elements<float>(workspace, kPlanes);
    if (!has_coefficients()) return planes(picture, strip.candidate, row, column) - 0.5F;
    const float* values = &planes(picture, 0, row, column);
    float sum = 0;
    for (Index plane = 0; plane < views_[kPlanes].shape[1]; ++plane)
      sum += coefficients[plane] * values[plane * planes.strides[1]];
    return sum;
  }

  void fill(const Workspace& workspace, Index picture, const ops::MaskFrame& frame, const Strip& strip,
            float* coefficients) const {
    const Shape& grid = views_[kPlanes].shape;
    for (Index plane = 0; has_coefficients() && plane < grid[1]; ++plane)
      coefficients[plane] = elements<float>(workspace, kCoefficients)(picture, strip.candidate, plane);
    const int bits = std::min(kBits, strip.area.width - strip.first_column);
    std::array<float, kBits> columns{};
    for (int bit = 0; bit < bits; ++bit)
      columns[bit] = frame.across.cell_at(strip.area.left + strip.first_column + bit, grid[3], op_.width);

    // A row of cells at each of the strip's columns. Those past the rectangle stay 0, and so stay off.
    const auto sample_row = [&](Index row) {
      const auto value = [&](Index column) { return cell_value(workspace, picture, strip, coefficients, row, column); };
      std::array<float, kBits> samples{};
      Index held = -2;
      float before = 0;
      float after = 0;
      for (int bit = 0; bit < bits; ++bit) {
        if (const auto column = static_cast<Index>(columns[bit]); column != held) {
          before = column == held + 1 ? after : value(column);
          after = value(std::min(column + 1, grid[3] - 1));
          held = column;
        }
        samples[bit] = before + (after - before) * (columns[bit] - static_cast<float>(held));
      }
      return samples;
    };

    const auto output = elements<std::int32_t>(workspace, kOutput);
    std::array<float, kBits> above{};
    std::array<float, kBits> below{};
    Index held = -2;
    for (Index y = std::max<Index>(-strip.place, 0); y < std::min<Index>(strip.area.height, op_.capacity - strip.place);
         ++y) {
      const float position = frame.down.cell_at(strip.area.top + static_cast<int>(y), grid[2], op_.height);
      if (const auto row = static_cast<Index>(position); row != held) {
        above = row == held + 1 ? below : sample_row(row);
        below = sample_row(std::min(row + 1, grid[2] - 1));
        held = row;
      }
      const float fraction = position - static_cast<float>(held);
      std::uint32_t word = 0;
      for (int bit = 0; bit < kBits; ++bit)
        word |= static_cast<std::uint32_t>(above[bit] + (below[bit] - above[bit]) * fraction > 0) << bit;
      output(picture, first_word() + strip.place + y) = static_cast<std::int32_t>(word);
    }
  }

  ops::Masks op_;
  std::vector<View> views_;  ///< The output, then the inputs.
  std::vector<Address> addresses_;
};

}  // namespace

std::unique_ptr<Kernel> make_masks(const Step& step, Preparation& preparation) {
  const auto* op = step.op.as<ops::Masks>();
  return op != nullptr ? std::make_unique<Masks>(step, *op, preparation) : nullptr;
}

}  // namespace lobula::cpu
