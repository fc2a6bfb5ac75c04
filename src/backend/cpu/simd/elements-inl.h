// Copies and element-wise arithmetic. Part of routines.cpp.

namespace lobula::cpu::HWY_NAMESPACE {
namespace {

/// Transposes four rows of four.
HWY_INLINE void transpose_square(const float* from, Index from_step, float* to, Index to_step) {
  using Four = float __attribute__((vector_size(16)));  // The compiler picks each target's shuffles.
  const auto low = [](Four a, Four b) HWY_ATTR { return Four{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Four a, Four b) HWY_ATTR { return Four{a[2], b[2], a[3], b[3]}; };
  Four rows[4];
  LOBULA_UNROLL for (int i = 0; i < 4; ++i) std::memcpy(&rows[i], from + i * from_step, sizeof(Four));
  const Four pairs[4] = {low(rows[0], rows[2]), low(rows[1], rows[3]), high(rows[0], rows[2]), high(rows[1], rows[3])};
  const Four columns[4] = {low(pairs[0], pairs[1]), high(pairs[0], pairs[1]), low(pairs[2], pairs[3]),
                           high(pairs[2], pairs[3])};
  LOBULA_UNROLL for (int i = 0; i < 4; ++i) std::memcpy(to + i * to_step, &columns[i], sizeof(Four));
}

void copy_one_by_one(Index rows, Index columns, Strided<const float> from, Strided<float> to) {
  for (Index y = 0; y < rows; ++y)
    for (Index x = 0; x < columns; ++x)
      to.data[y * to.row_step + x * to.column_step] = from.data[y * from.row_step + x * from.column_step];
}

/// `from` has a row step of 1, and `to` a column step of 1.
void copy_transposing(Index rows, Index columns, Strided<const float> from, Strided<float> to) {
  constexpr Index kStrip = 16;  // Columns at a time: one cache line of each row that is written.
  const Index whole_rows = rows / 4 * 4;
  const Index whole_columns = columns / 4 * 4;
  for (Index strip = 0; strip < whole_columns; strip += kStrip)
    for (Index y = 0; y < whole_rows; y += 4) {
      // Every 16 rows fetch one line of each column, two strips ahead.
      LOBULA_UNROLL for (int i = 0; i < 4; ++i)
          prefetch(from.data + y, (strip + 2 * kStrip + y % kStrip + i) * from.column_step);
      for (Index x = strip; x < std::min(strip + kStrip, whole_columns); x += 4)
        transpose_square(from.data + y + x * from.column_step, from.column_step, to.data + y * to.row_step + x,
                         to.row_step);
    }
  if (whole_columns < columns)
    copy_one_by_one(whole_rows, columns - whole_columns,
                    {from.data + whole_columns * from.column_step, 1, from.column_step},
                    {to.data + whole_columns, to.row_step, 1});
  if (whole_rows < rows)
    copy_one_by_one(rows - whole_rows, columns, {from.data + whole_rows, 1, from.column_step},
                    {to.data + whole_rows * to.row_step, to.row_step, 1});
}

/// `from` has a column step of 1 or 0, and `to` one of 1.
void copy_rows(Index rows, Index columns, Strided<const float> from, Strided<float> to) {
  if (from.row_step == columns * from.column_step && to.row_step == columns) columns *= std::exchange(rows, 1);
  for (Index y = 0; y < rows; ++y) {
    const float* source = from.data + y * from.row_step;
    float* target = to.data + y * to.row_step;
    if (from.column_step == 0) {
      const Vector value = splat(*source);
      for (Index x = 0; x < columns; x += kLanes) store_first(columns - x, value, target + x);
    } else {
      for (Index x = 0; x < columns; x += kLanes) store_first(columns - x, load(source + x), target + x);
    }
  }
}

void copy(Index rows, Index columns, const Strided<const float>& from, const Strided<float>& to) {
  if (to.row_step == 1 && (to.column_step != 1 || (columns == 1 && rows > 1)))
    return copy(columns, rows, {from.data, from.column_step, from.row_step},
                {to.data, columns == 1 ? 0 : to.column_step, 1});
  if (to.column_step == 1 && (from.column_step == 1 || from.column_step == 0))
    return copy_rows(rows, columns, from, to);
  if (to.column_step == 1 && from.row_step == 1) return copy_transposing(rows, columns, from, to);
  copy_one_by_one(rows, columns, from, to);
}

void map(const Unary& function, const std::array<const float*, 3>& operands, float* result, Index count) {
  const float* x = operands[0];
  const float* y = operands[1];
  const float* z = operands[2];
  if (z != nullptr) {
    for (Index i = 0; i < count; i += kLanes)
      store_first(count - i, hn::IfThenElse(load(x + i) == splat(0), load(z + i), load(y + i)), result + i);
  } else if (y != nullptr) {
    with_binary(function, [=](auto binary) HWY_ATTR {
      for (Index i = 0; i < count; i += kLanes) store_first(count - i, binary(load(x + i), load(y + i)), result + i);
    });
  } else {
    with_unary(function, [=](auto unary) HWY_ATTR {
      for (Index i = 0; i < count; i += kLanes) store_first(count - i, unary(load(x + i)), result + i);
    });
  }
}

void add_scaled(const float* x, float weight, float* result, Index count) {
  for (Index i = 0; i < count; i += kLanes)
    store_first(count - i, scaled_sum(weight, load(x + i), load(result + i)), result + i);
}

/// The arithmetic of ops::YuvMatrix, to the bit.
void yuv_to_rgb(const ops::YuvMatrix& given, std::uint32_t* words, Index count) {
  const ops::YuvMatrix matrix = given;
  const auto all = [](std::int32_t value) HWY_ATTR { return hn::Set(kIntegers, value); };
  for (Index i = 0; i < count; i += kLanes) {
    auto* place = reinterpret_cast<std::int32_t*>(words + i);
    const Integers yuv = hn::LoadU(kIntegers, place);
    const Integers grey = hn::Max((yuv & all(0xff)) - all(matrix.black), all(0)) * all(matrix.luma) + all(1 << 19);
    const Integers u = (hn::ShiftRight<8>(yuv) & all(0xff)) - all(128);
    const Integers v = (hn::ShiftRight<16>(yuv) & all(0xff)) - all(128);
    const auto byte = [&](Integers colour)
                          HWY_ATTR { return hn::Min(hn::Max(hn::ShiftRight<20>(grey + colour), all(0)), all(255)); };
    const Integers green = byte(u * all(matrix.green_u) + v * all(matrix.green_v));
    hn::StoreU(byte(v * all(matrix.red_v)) | hn::ShiftLeft<8>(green) | hn::ShiftLeft<16>(byte(u * all(matrix.blue_u))),
               kIntegers, place);
  }
}

/// The arithmetic of ops::Letterbox, to the bit.
void blend_row(const BilinearRow& given, float* result, Index count) {
  const BilinearRow row = given;
  const auto words = [](const std::uint32_t* from)
                         HWY_ATTR { return hn::LoadU(kIntegers, reinterpret_cast<const std::int32_t*>(from)); };
  const auto colour = [&](const std::uint32_t* from)
                          HWY_ATTR { return hn::ShiftRightSame(words(from), row.shift) & hn::Set(kIntegers, 0xff); };
  for (Index i = 0; i < count; i += kLanes) {
    const Integers left_weight = words(row.column_weights + i) & hn::Set(kIntegers, 0xffff);
    const Integers right_weight = hn::ShiftRight<16>(words(row.column_weights + i));
    Integers sum = hn::Set(kIntegers, 2);
    LOBULA_UNROLL for (int y = 0; y < 2; ++y) {
      const Integers along = colour(row.left[y] + i) * left_weight + colour(row.right[y] + i) * right_weight;
      sum = sum + hn::ShiftRight<16>(hn::ShiftRight<4>(along) * hn::Set(kIntegers, row.row_weights[y]));
    }
    const Vector byte = hn::ConvertTo(kFloats, hn::ShiftRight<2>(sum));
    store_first(count - i, (byte - splat(row.mean)) * splat(row.scale), result + i);
  }
}

}  // namespace
}  // namespace lobula::cpu::HWY_NAMESPACE
