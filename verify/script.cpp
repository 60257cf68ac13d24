#include "verify/script.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>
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
pid_t spawn(std::string python, std::string folder, const fs::path& log) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const std::array<char*, 3> arguments = {python.data(), folder.data(), nullptr};
  // Memory from this cache of glibc's escapes the filling by which a probe tells garbage from results.
  std::string no_cache = "GLIBC_TUNABLES=glibc.malloc.tcache_count=0";
  std::vector<char*> environment;
  for (char** variable = environ; *variable != nullptr; ++variable) environment.push_back(*variable);
  environment.insert(environment.end(), {no_cache.data(), nullptr});
  pid_t child = 0;
  const int error = posix_spawnp(&child, python.c_str(), &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Error(fmt::format("cannot run `{}`: {}", printable(python), std::strerror(error)), kPythonHint);
  return child;
}

// Open at both ends, so that neither this nor a write can block or fail.
int make_pipe(const fs::path& path) {
  const int descriptor = mkfifo(path.c_str(), S_IRUSR | S_IWUSR) == 0 ? open(path.c_str(), O_RDWR | O_CLOEXEC) : -1;
  if (descriptor < 0) throw Error(fmt::format("cannot make {}: {}", printable(path.string()), std::strerror(errno)));
  return descriptor;
}

}  // namespace

Script::~Script() {
  close(asked_);
  close(answered_);
  if (child_ != 0) TEMP_FAILURE_RETRY(waitpid(child_, nullptr, 0));
}

void Script::start() {
  for (const auto& [package, name, text] : kModules) write_file(folder() / package / fmt::format("{}.py", name), text);
  asked_ = make_pipe(folder() / "asked");
  answered_ = make_pipe(folder() / "answered");
  child_ = spawn(find_python(), folder(), folder() / "log");
}

void Script::wait() {
  constexpr int kMilliseconds = 50;
  pollfd answer{answered_, POLLIN, 0};
  for (char byte = 0; child_ != 0;) {
    if (poll(&answer, 1, kMilliseconds) > 0 && read(answered_, &byte, 1) == 1) return;
    if (waitpid(child_, nullptr, WNOHANG) != 0) child_ = 0;
  }
}

nlohmann::json Script::ask(const nlohmann::json& request) {
  if (asked_ < 0) start();
  for (const char* name : {"request.json", "reply.json"}) remove(folder() / name);
  write_file(folder() / "request.json", request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  if (write(asked_, ".", 1) == 1) wait();

  nlohmann::json reply = nlohmann::json::parse(std::ifstream(folder() / "reply.json"), nullptr, false);
  if (reply.is_discarded()) {
    throw Error(fmt::format("`{}` failed: {}", printable(find_python()), printable(last_line(folder() / "log"))),
                kPythonHint);
  }
  if (reply.contains("error")) {
    throw Error(printable(reply["error"].get<std::string>()), printable(reply["hint"].get<std::string>()));
  }
  return reply;
}

}  // namespace rw
