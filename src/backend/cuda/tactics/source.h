// The generated text around a kernel's file. Only numbers and Lobula's own names go in, never text from a model.
#pragma once

#include <fmt/core.h>

#include <initializer_list>

#include "backend/cuda/kernel.h"
#include "graph/ops/function.h"

namespace lobula::cuda {

class Source {
 public:
  Source& constants(std::initializer_list<std::pair<std::string_view, std::int64_t>> values);
  Source& alias(std::string_view name, std::string_view type);
  /// Defines float name().
  Source& number(std::string_view name, float value);
  Source& line(std::string_view code);

  /// A kernel of the file kernels/FOLDER/NAME.cuh, whose entry is FOLDER_NAME, with at least `threads` in all.
  Kernel kernel(std::string_view file, std::int64_t threads, int threads_per_block,
                std::vector<Argument> arguments) const;

 private:
  std::string text_;
};

std::string_view type_name(DataType type);
/// An expression with exactly these bits.
std::string literal(float value);
/// A call of the function in kernels/common/functions.cuh, with the parameters that it takes.
std::string call(ops::Function function, std::string operands, float alpha, float beta);
/// The Pixels type that reaches the three axes of a view other than `channel_axis`.
std::string pixels_type(const View& view, int channel_axis = 1);

/// Operands of a kernel, seen as rows along one axis: the Row types of kernels/common/rows.cuh.
class Rows {
 public:
  /// The views have one shape, except along `axis`. Rows are numbered in the order that the first has in memory.
  Rows(const std::vector<View>& views, int axis);

  std::int64_t count() const { return element_count(loops_.shape); }
  /// If `vector_length` is given, rows that are aligned for it load and store as vectors.
  std::string type(std::size_t operand, std::int64_t vector_length = 0) const;
  /// Makes the rows' fastest axis the one along which that operand is densest.
  void follow(std::size_t operand);

 private:
  std::vector<View> views_;
  int axis_;
  Loops loops_;
};

/// The Row type along a view's last axis, numbered in row-major order whatever the layout.
std::string row_major_type(const View& view);

/// How many threads of a warp share a row of the view: a power of two, no more than the row's length.
int lanes_for(const View& view, int axis);

}  // namespace lobula::cuda
