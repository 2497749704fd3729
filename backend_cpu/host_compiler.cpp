#include "backend_cpu/host_compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <format>
#include <fstream>
#include <iterator>
#include <sstream>
#include <vector>

#include "codegen/cache.h"
#include "codegen/cancellation.h"
#include "ir/error.h"
#include "ir/files.h"
#include "ir/formatting.h"

namespace ab::cpu {
namespace {

using Command = std::vector<std::string>;

constexpr const char* kHelp =
    "\n  help: install GCC 11 or Clang 14 or later (apt-get install g++), or name one in CXX";

Command compiler() {
  const char* chosen = std::getenv("CXX");
  std::istringstream words(chosen ? chosen : "");
  Command command{std::istream_iterator<std::string>(words), {}};
  if (command.empty()) command = {"c++"};
  command.insert(command.end(),
                 {"-std=c++20", "-O2", "-march=native", "-ffp-contract=off", "-fno-math-errno",
                  "-fno-strict-aliasing", "-fno-exceptions", "-fPIC", "-w"});
  return command;
}

/// Runs the command with these further arguments, without a shell, and returns what it printed.
std::string run(Command command, const Command& more) {
  command.append_range(more);
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw Error("cannot open a pipe to the C++ compiler");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  // A cancellable compile gets its own process group. Ctrl-C in a terminal then reaches only the
  // caller, which decides whether to stop, and a cancellation reaches the compiler's subprocesses.
  const std::stop_token token = CancellationScope::get_token();
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (token.stop_possible()) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  if (error == 0) {
    const std::stop_callback terminate(token, [child] { kill(-child, SIGTERM); });
    char chunk[1 << 14];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(ends[0], chunk, sizeof chunk))) > 0;)
      output.append(chunk, size);
  }
  close(ends[0]);
  if (error != 0) {
    throw Error(std::format("the CPU backend needs a C++ compiler, and '{}' cannot be run: {}{}",
                            command[0], std::generic_category().message(error), kHelp));
  }
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  throw_if_cancelled(token);
  if (WIFSIGNALED(status))
    throw Error(std::format("'{}' was terminated by signal {}", command[0], WTERMSIG(status)));
  if (status != 0)
    throw Error(std::format("'{}' failed:\n{}{}", command[0], output.substr(0, 4000), kHelp));
  return output;
}

/// The path, size and time of the file that running `name` would start, if there is one.
std::string identify_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(name.contains('/') ? "." : path ? path : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code missing;
    const std::string file =
        std::filesystem::canonical(std::filesystem::path(folder) / name, missing);
    struct stat status{};
    if (!missing && access(file.c_str(), X_OK) == 0 && stat(file.c_str(), &status) == 0)
      return std::format("{} {} {}\n", file, status.st_size, status.st_mtime);
  }
  return "";
}

/// Tells compilers apart, and the processors that "native" may mean, without starting a process.
std::string identify_machine(const Command& command) {
  std::string identity;
  std::ifstream processor("/proc/cpuinfo");
  for (std::string line; std::getline(processor, line) && !line.empty();) {
    for (const char* field : {"model", "cpu family", "flags", "Features", "CPU part"}) {
      if (line.starts_with(field)) identity += line + '\n';
    }
  }
  if (identity.empty()) return run(command, {"-E", "-dM", "-x", "c++", "/dev/null"});
  for (const std::string& word : command) identity += word[0] == '-' ? "" : identify_program(word);
  return identity;
}

/// Returns a path for the descriptor that no earlier call has returned. dlopen identifies a library
/// by its path, and descriptor numbers are reused, so a counter is spelled in "./" and "/".
std::string make_unique_descriptor_path(int descriptor) {
  static std::atomic<uint64_t> call_count;
  // A debugger opens this path too, so it has the process id in place of "self".
  std::error_code ignored;
  std::string path = "/proc" / std::filesystem::read_symlink("/proc/self", ignored) / "fd/";
  for (uint64_t bits = ++call_count; bits != 0; bits >>= 1) path += bits & 1 ? "./" : "/";
  return path + std::to_string(descriptor);
}

/// Loads a private copy of a shared library. The cache may then be on a `noexec` mount, and its
/// files may be replaced or evicted while the kernel runs.
std::shared_ptr<void> load_from_memory(std::string_view library) {
  const int descriptor = memfd_create("anabranch-kernel", MFD_CLOEXEC);
  if (descriptor < 0) {
    throw Error("cannot load a compiled kernel: memfd_create failed: " +
                std::generic_category().message(errno));
  }
  const std::unique_ptr<const int, decltype([](const int* open) { close(*open); })> closer(
      &descriptor);
  const std::string path = make_unique_descriptor_path(descriptor);
  write_file(path, library);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) throw Error(std::format("cannot load a compiled kernel: {}", dlerror()));
  return {handle, dlclose};
}

}  // namespace

std::shared_ptr<void> compile_and_load(const std::string& source, const std::string& entry) {
  const Command command = compiler();
  const std::string recipe =
      std::format("{}\n{}\n{}", join_formatted(command, "\n"), identify_machine(command), source);
  const auto library = codegen::cached(recipe, ".so", [&](const std::filesystem::path& path) {
    const std::string file = path.string() + ".cpp";
    write_file(file, source);
    run(command, {"-shared", "-nostdlib", "-pipe", file, "-o", path});
    if (!std::filesystem::exists(path))
      throw Error(std::format("'{}' ran, but compiled nothing{}", command[0], kHelp));
  });
  const std::shared_ptr<void> owner = load_from_memory(library.content);
  void* function = dlsym(owner.get(), entry.c_str());
  if (!function) throw InternalError("the compiled kernel has no function " + entry);
  return {owner, function};
}

std::string describe_compiler() {
  const Command command = compiler();
  const std::string version = run(command, {"--version"});
  return version.substr(0, version.find('\n'));
}

}  // namespace ab::cpu
