#include "verify/script.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "dsl/error.h"
#include "dsl/text.h"
#include "engine/io/output_file.h"

namespace rw {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view kPythonHint =
    "verifying needs Python 3.10 or later: install it, or name one in REWRITE_PYTHON";

struct Module {
  std::string_view package;
  std::string_view name;
  std::string_view text;
};
const std::initializer_list<Module> kModules = {
    {".", "__main__", "from rw_verify.main import main\nmain()\n"},
#include "embedded.inc"
};

void write_file(const fs::path& path, std::string_view text) {
  fs::create_directories(path.parent_path());
  OutputFile file(path);
  file.write(text);
  file.commit();
}

std::string last_line(const fs::path& path) {
  std::ifstream file(path);
  std::string last = "it gave no answer";
  for (std::string line; std::getline(file, line);) last = line;
  return last;
}

// pip puts the command beside the Python that has the runtimes, whose environment need not be active.
std::string find_python() {
  const char* named = std::getenv("REWRITE_PYTHON");
  if (named != nullptr && *named != '\0') return named;
  std::error_code ignored;
  const fs::path folder = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  return exists(folder / "../pyvenv.cfg", ignored) ? (folder / "python3").string() : "python3";
}

// Given a folder to run, Python imports from there and not from the current one.
void run(std::string python, std::string folder, const fs::path& log) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const std::array<char*, 3> arguments = {python.data(), folder.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, python.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Error(fmt::format("cannot run `{}`: {}", printable(python), std::strerror(error)), kPythonHint);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
}

}  // namespace

nlohmann::json Script::ask(const nlohmann::json& request) const {
  for (const auto& [package, name, text] : kModules) write_file(folder() / package / fmt::format("{}.py", name), text);
  write_file(folder() / "request.json", request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));

  const std::string python = find_python();
  run(python, folder(), folder() / "log");

  nlohmann::json reply = nlohmann::json::parse(std::ifstream(folder() / "reply.json"), nullptr, false);
  if (reply.is_discarded()) {
    throw Error(fmt::format("`{}` failed: {}", printable(python), printable(last_line(folder() / "log"))), kPythonHint);
  }
  if (reply.contains("error")) {
    throw Error(printable(reply["error"].get<std::string>()), printable(reply["hint"].get<std::string>()));
  }
  return reply;
}

}  // namespace rw
