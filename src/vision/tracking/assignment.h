#pragma once

#include <vector>

namespace lobula::tracking {

/// What is gained by giving a row this column. It is above 0.
struct Offer {
  int column = 0;
  float gain = 0;
};

/// The offers of each row in turn. A pair that is not listed cannot be made.
struct Offers {
  std::vector<Offer> all;
  std::vector<int> row_starts{0};  ///< Indices into `all`, with its size at the end.

  void end_row() { row_starts.push_back(static_cast<int>(all.size())); }
};

/// Each row's column, or -1, such that no column is taken twice and the sum of the gains is the greatest.
std::vector<int> assign(const Offers& offers, int columns);

}  // namespace lobula::tracking
