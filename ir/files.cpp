#include "ir/files.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <format>
#include <memory>

#include "ir/error.h"

namespace ab {
namespace {

namespace fs = std::filesystem;

void require(bool succeeded, const fs::path& path, std::string_view action) {
  if (succeeded) return;
  const std::string cause = std::generic_category().message(errno);
  throw Error(std::format("{}: cannot be {}: {}", path.string(), action, cause));
}

auto open(const fs::path& path, const char* mode, std::string_view action) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), mode));
  require(file != nullptr, path, action);
  return file;
}

}  // namespace

std::string read_file(const fs::path& path, size_t limit) {
  const auto file = open(path, "rbe", "read");
  struct stat status{};
  require(fstat(fileno(file.get()), &status) == 0, path, "read");
  std::string content;
  // A pipe has no size, so reading goes on until it comes up short.
  for (size_t expected = status.st_size; expected <= limit; expected = content.size()) {
    const size_t filled = content.size(), wanted = expected + 1;
    content.resize(filled + wanted);
    content.resize(filled + std::fread(content.data() + filled, 1, wanted, file.get()));
    require(std::ferror(file.get()) == 0, path, "read");
    if (content.size() < filled + wanted && content.size() <= limit) return content;
  }
  throw Error(std::format("{}: is larger than the limit of {} MiB", path.string(), limit >> 20));
}

std::string read_part(const fs::path& path, uint64_t offset, size_t size) {
  const auto file = open(path, "rbe", "read");
  require(fseeko(file.get(), static_cast<off_t>(offset), SEEK_SET) == 0, path, "read");
  std::string content(size, '\0');
  if (std::fread(content.data(), 1, size, file.get()) == size) return content;
  require(std::ferror(file.get()) == 0, path, "read");
  throw Error(std::format("{}: is cut short", path.string()));
}

std::shared_ptr<const std::string_view> map_file(const fs::path& path) {
  const auto file = open(path, "rbe", "read");
  struct stat status{};
  require(fstat(fileno(file.get()), &status) == 0, path, "read");
  const size_t size = status.st_size;
  if (size == 0) return std::make_shared<std::string_view>();
  void* memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, fileno(file.get()), 0);
  require(memory != MAP_FAILED, path, "mapped into memory");
  return {new std::string_view(static_cast<char*>(memory), size), [=](std::string_view* view) {
            munmap(memory, size);
            delete view;
          }};
}

void write_file(const fs::path& path, std::string_view content) {
  const auto file = open(path, "wbe", "written");
  require(std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
              std::fflush(file.get()) == 0,
          path, "written");
}

void flush_to_disk(const fs::path& path) {
  require(fsync(fileno(open(path, "rbe", "written").get())) == 0, path, "written");
}

void publish(const fs::path& draft, const fs::path& path) {
  flush_to_disk(draft);
  require(std::rename(draft.c_str(), path.c_str()) == 0, path, "written");
}

void replace_file(const fs::path& path, std::string_view content) {
  const TemporaryDirectory work(fs::absolute(path).parent_path());
  const fs::path draft = work.path() / path.filename();
  write_file(draft, content);
  publish(draft, path);
}

TemporaryDirectory::TemporaryDirectory(const fs::path& parent) {
  std::string pattern = parent / ".anabranch-XXXXXX";
  require(mkdtemp(pattern.data()) != nullptr, parent, "written");
  path_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace ab
