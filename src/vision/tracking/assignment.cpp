// The Hungarian method on a sparse table: rows join one by one, each along the cheapest chain of exchanges, which
// Dijkstra's search finds. A search ends at the first free column, so it stays among a row's own neighbours.
#include "vision/tracking/assignment.h"

#include <algorithm>
#include <functional>
#include <limits>

namespace lobula::tracking {
namespace {

constexpr double kUnreached = std::numeric_limits<double>::infinity();

/// A pair costs minus its gain. After the real columns, each row has one of its own, which stands for no pair.
class Solver {
 public:
  Solver(const Offers& offers, int columns)
      : offers_(offers),
        real_columns_(columns),
        rows_(offers.row_starts.size() - 1),
        columns_(columns + rows_.size()) {}

  std::vector<int> solve() {
    for (int row = 0; row < std::ssize(rows_); ++row) add(row);
    std::vector<int> taken;
    taken.reserve(rows_.size());
    for (const Row& row : rows_) taken.push_back(row.column < real_columns_ ? row.column : -1);
    return taken;
  }

 private:
  struct Row {
    int column = -1;
    double cost = 0;  // Of that pair.
  };

  struct Column {
    int row = -1;
    double price = 0;  // With prices added, each row that has joined holds its cheapest column.
    double distance = kUnreached;
    int reached_from = -1;
    double cost_from = 0;
    bool settled = false;
  };

  void reach(int index, int row, double cost, double start) {
    Column& column = columns_[index];
    const double distance = start + cost + column.price;
    if (column.settled || distance >= column.distance) return;
    if (column.distance == kUnreached) reached_.push_back(index);
    column.distance = distance;
    column.reached_from = row;
    column.cost_from = cost;
    queue_.emplace_back(distance, index);
    std::push_heap(queue_.begin(), queue_.end(), std::greater<>());
  }

  void reach_from(int row, double start) {
    for (int i = offers_.row_starts[row]; i < offers_.row_starts[row + 1]; ++i)
      reach(offers_.all[i].column, row, -offers_.all[i].gain, start);
    reach(real_columns_ + row, row, 0, start);
  }

  int nearest_free_column(int row) {
    reach_from(row, 0);
    while (true) {
      std::pop_heap(queue_.begin(), queue_.end(), std::greater<>());
      const int index = queue_.back().second;
      queue_.pop_back();
      Column& column = columns_[index];
      if (column.settled) continue;
      if (column.row < 0) return index;
      column.settled = true;
      reach_from(column.row, column.distance - rows_[column.row].cost - column.price);
    }
  }

  void add(int row) {
    int index = nearest_free_column(row);
    const double length = columns_[index].distance;
    while (index >= 0) {
      Column& column = columns_[index];
      column.row = column.reached_from;
      const int given_up = rows_[column.row].column;
      rows_[column.row] = {index, column.cost_from};
      index = given_up;
    }
    for (const int reached : reached_) {
      Column& column = columns_[reached];
      if (column.settled) column.price += length - column.distance;
      column.distance = kUnreached;
      column.settled = false;
    }
    reached_.clear();
    queue_.clear();
  }

  const Offers& offers_;
  int real_columns_;
  std::vector<Row> rows_;
  std::vector<Column> columns_;
  std::vector<int> reached_;
  std::vector<std::pair<double, int>> queue_;
};

}  // namespace

std::vector<int> assign(const Offers& offers, int columns) { return Solver(offers, columns).solve(); }

}  // namespace lobula::tracking
