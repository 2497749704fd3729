#include "runtime/sources/mapped_file.h"

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "ir/files.h"

namespace ab {

/// A node of the list that the SIGBUS handler searches without a lock. Nodes are reused, and never
/// freed.
struct GuardedRange {
  std::atomic<bool> is_used = true;
  std::atomic<const char*> begin = nullptr;
  std::atomic<size_t> size = 0;
  std::atomic<bool> has_faulted = false;
  GuardedRange* next = nullptr;
};

namespace {

std::atomic<GuardedRange*> first_guarded_range;
struct sigaction previous_bus_action;

void handle_bus_error(int number, siginfo_t* details, void* /*context*/) {
  const bool is_fault = details->si_code > 0;
  const auto address = reinterpret_cast<uintptr_t>(details->si_addr);
  for (GuardedRange* range = first_guarded_range; range && is_fault; range = range->next) {
    const size_t size = range->size;
    const char* begin = range->begin;
    if (address - reinterpret_cast<uintptr_t>(begin) >= size) continue;
    range->has_faulted = true;
    if (mmap(const_cast<char*>(begin), size, PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED) {
      return;
    }
  }
  // The signal is not ours. A faulting instruction runs again, and reaches the previous handler.
  sigaction(number, &previous_bus_action, nullptr);
  if (!is_fault) raise(number);
}

GuardedRange* acquire_guarded_range() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action{};
    action.sa_sigaction = handle_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, &previous_bus_action);
  });
  for (GuardedRange* range = first_guarded_range; range; range = range->next) {
    if (!range->is_used.exchange(true)) return range;
  }
  auto* range = new GuardedRange{.next = first_guarded_range};
  while (!first_guarded_range.compare_exchange_weak(range->next, range)) {
  }
  return range;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path)
    : path_(std::filesystem::absolute(path)),
      version_(FileVersion::read(path).value_or(FileVersion())),
      mapping_(map_file(path)),
      range_(acquire_guarded_range()) {
  range_->has_faulted = false;
  range_->begin = mapping_->data();
  range_->size = mapping_->size();
}

MappedFile::~MappedFile() {
  range_->size = 0;
  range_->is_used = false;
}

void MappedFile::check_unchanged() const {
  if (range_->has_faulted || version_.was_modified_in_place(path_)) throw_file_changed(path_);
}

}  // namespace ab
