// Finds the mistakes in a rule file that need no model to be seen.
#pragma once

#include "engine/rules.h"

namespace rw::author {

struct Finding {
  struct Place {
    Location location;
    std::string excerpt;  // the line, and under it a caret
    std::string message;
  };

  Place place;
  std::string fix;
  std::vector<Place> related;  // the other rules

  // As the command words it, in whole lines.
  std::string str() const;
};

struct Checked {
  struct Section {
    std::string dialect;
    size_t rules = 0;
    size_t tests = 0;
  };

  std::vector<Section> sections;
  std::vector<Finding> findings;  // by file and place
};

// Checks a path or `std/NAME` for each of its dialects, with the user's files that it imports. A file in `texts` is
// not read, and one that is read goes there. Throws Error if it does not compile.
Checked check(const std::string& file, FileTexts& texts, const std::map<std::string, std::string>& params = {});

}  // namespace rw::author
