// Lays out a small directed graph in rows, from the top down.
#pragma once

#include <cstddef>
#include <vector>

namespace rw::diff {

struct Box {
  double width = 0;
  double height = 0;
  double x = 0;  // of its middle
  double y = 0;  // of its top
};

struct Point {
  double x;
  double y;
};

struct Arrow {
  size_t from;
  size_t to;
  std::vector<Point> path;  // an even number of points: it bends between each pair, and runs straight to the next
};

// Places the boxes and routes the arrows; gives the size of it all. An arrow to an earlier box closes a loop.
Point lay_out(std::vector<Box>& boxes, std::vector<Arrow>& arrows);

}  // namespace rw::diff
