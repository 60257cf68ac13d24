#pragma once

#include <string>

namespace CLI {
class App;
}

namespace rw::cli {

// A script that makes `shell` complete the commands and options of `app`. Throws Error for an unknown shell.
//
// An argument takes files if its type's name has FILE or MODEL, the standard packs too if its help mentions `std`,
// and the words of a type that is named as in `a|b`.
std::string completion_script(const CLI::App& app, const std::string& shell);

}  // namespace rw::cli
