// Routines that work along each row of a matrix. Part of routines.cpp.

namespace lobula::cpu::HWY_NAMESPACE {
namespace {

// Each of these returns its result in every lane.

HWY_INLINE Vector highest(const float* x, Index count) {
  Vector best = splat(-kInfinity);
  for (Index i = 0; i < count; i += kLanes) best = hn::Max(first_or(count - i, load(x + i), best), best);
  return hn::MaxOfLanes(kFloats, best);
}

HWY_INLINE Vector lowest(const float* x, Index count) {
  Vector best = splat(kInfinity);
  for (Index i = 0; i < count; i += kLanes) best = hn::Min(first_or(count - i, load(x + i), best), best);
  return hn::MinOfLanes(kFloats, best);
}

/// The sum of term(i), which gives the terms from i on. Summing stretches apart keeps the error of long rows small.
template <class Term>
HWY_INLINE Vector sum_of(Index count, Term term) {
  constexpr Index kStretch = 128 * kLanes;
  Vector total = splat(0);
  for (Index first = 0; first < count; first += kStretch) {
    Vector sum = splat(0);
    for (Index i = first; i < std::min(count, first + kStretch); i += kLanes)
      sum = sum + first_or(count - i, term(i), splat(0));
    total = total + sum;
  }
  return hn::SumOfLanes(kFloats, total);
}

HWY_INLINE Vector total(const float* x, Index count) {
  return sum_of(count, [=](Index i) HWY_ATTR { return load(x + i); });
}

/// Rows no longer than this would leave most lanes idle, or spend their time adding lanes up.
constexpr Index kShortRow = 16;

/// Takes short rows kLanes at a time, one in each lane. Calls visit(first row, rows, powers, their sum), where the
/// powers are [column][lane] and those of a softmax before its division.
template <class Visit>
HWY_INLINE void with_short_powers(Index rows, Index columns, const Strided<const float>& x, float scale, Visit visit) {
  HWY_ALIGN float powers[kShortRow * kLanes] = {};
  for (Index y = 0; y < rows; y += kLanes) {
    const Index count = std::min(kLanes, rows - y);
    copy_transposing(columns, count, {x.data + y * x.row_step, 1, x.row_step}, {powers, kLanes});
    Vector top = splat(-kInfinity);
    for (Index i = 0; i < columns; ++i) top = hn::Max(load(powers + i * kLanes), top);
    Vector sum = splat(0);
    for (Index i = 0; i < columns; ++i) {
      const Vector power = quick_exp((load(powers + i * kLanes) - top) * splat(scale));
      store(power, powers + i * kLanes);
      sum = sum + power;
    }
    visit(y, count, powers, sum);
  }
}

/// `scale` must be positive.
void softmax(Index rows, Index columns, const Strided<const float>& x, float scale, const Strided<float>& result) {
  if (columns <= kShortRow) {
    return with_short_powers(rows, columns, x, scale, [&](Index y, Index count, float* powers, Vector sum) HWY_ATTR {
      for (Index i = 0; i < columns; ++i) store(load(powers + i * kLanes) / sum, powers + i * kLanes);
      copy_transposing(count, columns, {powers, 1, kLanes}, {result.data + y * result.row_step, result.row_step});
    });
  }
  for (Index y = 0; y < rows; ++y) {
    const float* from = x.data + y * x.row_step;
    float* to = result.data + y * result.row_step;
    const Vector top = highest(from, columns);
    const Vector sum = sum_of(columns, [=](Index i) HWY_ATTR {
      const Vector power = quick_exp((load(from + i) - top) * splat(scale));
      store_first(columns - i, power, to + i);
      return power;
    });
    const Vector share = splat(1) / sum;
    for (Index i = 0; i < columns; i += kLanes) store_first(columns - i, load(to + i) * share, to + i);
  }
}

void softmax_mean(Index rows, Index columns, const Strided<const float>& x, const float* weights, float* result) {
  if (columns <= kShortRow) {
    return with_short_powers(rows, columns, x, 1, [&](Index y, Index count, const float* powers, Vector sum) HWY_ATTR {
      Vector weighted = splat(0);
      for (Index i = 0; i < columns; ++i) weighted = scaled_sum(weights[i], load(powers + i * kLanes), weighted);
      store_first(count, weighted / sum, result + y);
    });
  }
  // The tops first, in a loop of their own: two short chains of dependent steps overlap better than one long one.
  for (Index y = 0; y < rows; ++y) result[y] = hn::GetLane(highest(x.data + y * x.row_step, columns));
  for (Index y = 0; y < rows; ++y) {
    const float* from = x.data + y * x.row_step;
    Vector sum = splat(0);
    Vector weighted = splat(0);
    for (Index i = 0; i < columns; i += kLanes) {
      const Vector power = quick_exp(load(from + i) - splat(result[y]));
      sum = sum + first_or(columns - i, power, splat(0));
      weighted = weighted + first_or(columns - i, power * load(weights + i), splat(0));
    }
    result[y] = hn::GetLane(hn::SumOfLanes(kFloats, weighted)) / hn::GetLane(hn::SumOfLanes(kFloats, sum));
  }
}

void standardise(Index rows, Index columns, const Strided<const float>& x, float epsilon,
                 const Strided<float>& result) {
  const Vector count = splat(static_cast<float>(columns));
  for (Index y = 0; y < rows; ++y) {
    const float* from = x.data + y * x.row_step;
    float* to = result.data + y * result.row_step;
    // Measured from one of its elements, a row that is far from zero loses no digits to its mean.
    const Vector origin = splat(*from);
    const Vector mean = sum_of(columns, [=](Index i) HWY_ATTR { return load(from + i) - origin; }) / count;
    const auto centred = [=](Index i) HWY_ATTR { return load(from + i) - origin - mean; };
    const Vector variance = sum_of(columns, [=](Index i) HWY_ATTR { return centred(i) * centred(i); }) / count;
    const Vector scale = splat(1) / hn::Sqrt(variance + splat(epsilon));
    for (Index i = 0; i < columns; i += kLanes) store_first(columns - i, centred(i) * scale, to + i);
  }
}

void normalise_columns(Index rows, Index columns, const Strided<const float>& x, float epsilon, const float* scales,
                       const float* biases, const Strided<float>& result) {
  // The moments of one stretch of rows are taken while it is in the cache, and merged as Chan, Golub and LeVeque do.
  constexpr Index kStretch = 32;
  const Index step = x.row_step;
  const Index result_step = result.row_step;
  for (Index column = 0; column < columns; column += kLanes) {
    const float* from = x.data + column;
    const Vector origin = load(from);
    Vector mean = splat(0);
    Vector squares = splat(0);
    for (Index first = 0; first < rows; first += kStretch) {
      const Index end = std::min(first + kStretch, rows);
      Vector own_mean = splat(0);
      for (Index y = first; y < end; ++y) {
        prefetch(from, (y + kStretch) * step);
        own_mean = own_mean + (load(from + y * step) - origin);
      }
      own_mean = own_mean / splat(static_cast<float>(end - first));
      Vector own_squares = splat(0);
      for (Index y = first; y < end; ++y) {
        const Vector centred = load(from + y * step) - origin - own_mean;
        own_squares = own_squares + centred * centred;
      }
      const Vector shift = own_mean - mean;
      const float share = static_cast<float>(end - first) / static_cast<float>(end);
      mean = scaled_sum(share, shift, mean);
      squares = squares + scaled_sum(share * static_cast<float>(first), shift * shift, own_squares);
    }
    const Vector scale = load(scales + column) / hn::Sqrt(squares / splat(static_cast<float>(rows)) + splat(epsilon));
    const Vector bias = load(biases + column);
    float* to = result.data + column;
    for (Index y = 0; y < rows; ++y) {
      prefetch(from, (y + kStretch) * step);
      prefetch(to, (y + kStretch) * result_step);
      store_first(columns - column, hn::MulAdd(load(from + y * step) - origin - mean, scale, bias),
                  to + y * result_step);
    }
  }
}

void reduce(Index rows, Index columns, const Strided<const float>& x, ops::Reduce::Kind kind, float* result) {
  using enum ops::Reduce::Kind;
  for (Index y = 0; y < rows; ++y) {
    const float* from = x.data + y * x.row_step;
    switch (kind) {
      case Max: result[y] = hn::GetLane(highest(from, columns)); break;
      case Min: result[y] = hn::GetLane(lowest(from, columns)); break;
      case Mean: result[y] = hn::GetLane(total(from, columns)) / static_cast<float>(columns); break;
      default: result[y] = hn::GetLane(total(from, columns));
    }
  }
}

void find_best(Index rows, Index columns, const Strided<const float>& x, float* best, float* column) {
  for (Index y = 0; y < rows; ++y) {
    const float* from = x.data + y * x.row_step;
    const Vector top = highest(from, columns);
    // Lanes past the end may match too, but they lose to any column before them.
    Vector first = splat(kInfinity);
    for (Index i = 0; i < columns; i += kLanes) {
      const Vector numbers = hn::Iota(kFloats, 0) + splat(static_cast<float>(i));
      first = hn::Min(first, hn::IfThenElse(load(from + i) == top, numbers, first));
    }
    const float found = hn::GetLane(hn::MinOfLanes(kFloats, first));
    column[y] = found < static_cast<float>(columns) ? found : 0;  // None matches in a row of NaN.
    best[y] = from[static_cast<Index>(column[y])];
  }
}

}  // namespace
}  // namespace lobula::cpu::HWY_NAMESPACE
