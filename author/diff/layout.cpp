// Sugiyama's steps: rows by the longest path, a lane for an arrow in each row that it passes, and then each box near
// the mean of its neighbours.
#include "author/diff/layout.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <ranges>

namespace rw::diff {
namespace {

constexpr double kMargin = 8;
constexpr double kColumnGap = 16;
constexpr double kRowGap = 30;

struct Cell {
  Box box;
  size_t row = 0;
  std::array<std::vector<size_t>, 2> neighbours;  // above and below
};

std::vector<Cell> cells_in_rows(const std::vector<Box>& boxes, const std::vector<Arrow>& arrows) {
  std::vector<Cell> cells;
  for (const Box& box : boxes) {
    Cell cell{box};
    for (const Arrow& arrow : arrows) {
      if (arrow.to == cells.size() && arrow.from < arrow.to) cell.row = std::max(cell.row, cells[arrow.from].row + 1);
    }
    cells.push_back(cell);
  }
  // A box that reads nothing sits right above its first reader.
  for (size_t i = 0; i < cells.size(); ++i) {
    size_t first_reader = SIZE_MAX;
    for (const Arrow& arrow : arrows) {
      if (arrow.from == i && arrow.to > i) first_reader = std::min(first_reader, cells[arrow.to].row);
    }
    if (cells[i].row == 0 && first_reader != SIZE_MAX) cells[i].row = first_reader - 1;
  }
  return cells;
}

// Each moves to the mean of its neighbours on one side; those that then overlap spread out around their own mean.
void arrange(std::vector<Cell>& cells, std::vector<size_t>& row, size_t side) {
  for (const size_t i : row) {
    const std::vector<size_t>& neighbours = cells[i].neighbours[side];
    if (!neighbours.empty()) cells[i].box.x = 0;
    for (const size_t other : neighbours) cells[i].box.x += cells[other].box.x / static_cast<double>(neighbours.size());
  }
  std::ranges::stable_sort(row, {}, [&](size_t i) { return cells[i].box.x; });
  double pushed = 0;
  for (size_t k = 1; k < row.size(); ++k) {
    const Box& left = cells[row[k - 1]].box;
    Box& box = cells[row[k]].box;
    const double overlap = std::max(0.0, left.x + (left.width + box.width) / 2 + kColumnGap - box.x);
    box.x += overlap;
    pushed += overlap;
  }
  for (const size_t i : row) cells[i].box.x -= pushed / static_cast<double>(row.size());
}

// Arrows meet a box side by side, in the order in which they come.
double port_of(const std::vector<Cell>& cells, const std::vector<std::vector<size_t>>& routes, size_t own,
               bool at_start) {
  constexpr double kSpacing = 18;
  const auto end = [&](size_t route) { return at_start ? routes[route].front() : routes[route].back(); };
  const auto order = [&](size_t route) {
    return std::pair(cells[routes[route][at_start ? 1 : routes[route].size() - 2]].box.x, route);
  };
  double count = 0;
  double earlier = 0;
  for (size_t route = 0; route < routes.size(); ++route) {
    count += end(route) == end(own) ? 1 : 0;
    earlier += end(route) == end(own) && order(route) < order(own) ? 1 : 0;
  }
  const Box& box = cells[end(own)].box;
  return box.x + (earlier - (count - 1) / 2) * std::min(kSpacing, box.width / (count + 1));
}

}  // namespace

Point lay_out(std::vector<Box>& boxes, std::vector<Arrow>& arrows) {
  std::vector<Cell> cells = cells_in_rows(boxes, arrows);
  std::vector<std::vector<size_t>> routes;  // of cells, from the top down
  for (const Arrow& arrow : arrows) {
    const auto [top, bottom] = std::ranges::minmax({arrow.from, arrow.to}, {}, [&](size_t i) { return cells[i].row; });
    std::vector<size_t>& route = routes.emplace_back(std::vector{top});
    for (size_t row = cells[top].row + 1; row < cells[bottom].row; ++row) {
      route.push_back(cells.size());
      cells.push_back({{}, row});
    }
    route.push_back(bottom);
    for (size_t i = 1; i < route.size(); ++i) {
      cells[route[i]].neighbours[0].push_back(route[i - 1]);
      cells[route[i - 1]].neighbours[1].push_back(route[i]);
    }
  }
  std::vector<std::vector<size_t>> rows;
  for (size_t i = 0; i < cells.size(); ++i) {
    rows.resize(std::max(rows.size(), cells[i].row + 1));
    rows[cells[i].row].push_back(i);
  }
  for (int sweep = 0; sweep < 3; ++sweep) {
    for (std::vector<size_t>& row : rows) arrange(cells, row, 0);
    for (std::vector<size_t>& row : std::views::reverse(rows)) arrange(cells, row, 1);
  }

  double left = cells.empty() ? 0 : cells[0].box.x;
  for (const Cell& cell : cells) left = std::min(left, cell.box.x - cell.box.width / 2);
  Point size{0, kMargin};
  for (const std::vector<size_t>& row : rows) {
    double height = 0;
    for (const size_t i : row) height = std::max(height, cells[i].box.height);
    for (const size_t i : row) {
      Box& box = cells[i].box;
      if (i >= boxes.size()) box.height = height;
      box.x += kMargin - left;
      box.y = size.y + (height - box.height) / 2;
      size.x = std::max(size.x, box.x + box.width / 2 + kMargin);
    }
    size.y += height + kRowGap;
  }
  for (size_t i = 0; i < boxes.size(); ++i) boxes[i] = cells[i].box;
  for (size_t i = 0; i < arrows.size(); ++i) {
    const std::vector<size_t>& route = routes[i];
    for (size_t k = 1; k < route.size(); ++k) {
      const Box& above = cells[route[k - 1]].box;
      const Box& below = cells[route[k]].box;
      arrows[i].path.push_back({k == 1 ? port_of(cells, routes, i, true) : above.x, above.y + above.height});
      arrows[i].path.push_back({k + 1 == route.size() ? port_of(cells, routes, i, false) : below.x, below.y});
    }
    if (route.front() != arrows[i].from) std::ranges::reverse(arrows[i].path);
  }
  return {size.x, size.y - kRowGap + kMargin};
}

}  // namespace rw::diff
