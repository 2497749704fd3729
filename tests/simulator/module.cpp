#include "tests/simulator/module.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <format>

#include "tests/simulator/error.h"

namespace ab::sim {
namespace {

constexpr uint32_t kFatbinMagic = 0xBA55ED50;

struct FatbinHeader {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t payload_bytes;
};

struct FatbinEntry {
  static constexpr uint16_t kPtx = 1;
  uint16_t kind, version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t unused[3];
  uint32_t architecture;
};

template <class T>
T read(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

/// With -lineinfo, lines end in NUL in place of a newline.
std::string as_text(const char* data, size_t size) {
  std::string text(data, size);
  std::ranges::replace(text, '\0', '\n');
  return text;
}

std::string from_cubin(const char* image) {
  const auto header = read<Elf64_Ehdr>(image);
  const auto section = [&](size_t index) {
    return read<Elf64_Shdr>(image + header.e_shoff + index * header.e_shentsize);
  };
  const char* names = image + section(header.e_shstrndx).sh_offset;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    if (std::string_view(names + section(i).sh_name).starts_with(".nv_debug_ptx_txt")) {
      return as_text(image + section(i).sh_offset, section(i).sh_size);
    }
  }
  unsupported("a cubin without PTX: compile it with -lineinfo");
}

/// Takes the newest PTX that the device can run, as the driver would.
std::string from_fatbin(const char* image) {
  const auto header = read<FatbinHeader>(image);
  const char* end = image + header.header_bytes + header.payload_bytes;
  std::string best;
  uint32_t newest = 0;
  for (const char* at = image + header.header_bytes; at < end;) {
    const auto entry = read<FatbinEntry>(at);
    if (entry.kind == FatbinEntry::kPtx && entry.architecture <= kArchitecture &&
        entry.architecture > newest) {
      newest = entry.architecture;
      best = as_text(at + entry.header_bytes, entry.payload_bytes);
    }
    at += entry.header_bytes + entry.payload_bytes;
  }
  // Compression keeps some words intact, but puts control bytes between them.
  const bool is_text = std::ranges::none_of(
      best, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t' && c != '\r'; });
  if (best.empty() || !is_text) {
    unsupported("a fatbin without readable PTX for sm_90 or older: compile it with --no-compress");
  }
  return best;
}

}  // namespace

std::string extract_ptx(const void* image) {
  const char* bytes = static_cast<const char*>(image);
  if (std::memcmp(bytes, ELFMAG, SELFMAG) == 0) return from_cubin(bytes);
  if (read<uint32_t>(bytes) == kFatbinMagic) return from_fatbin(bytes);
  if (std::strstr(bytes, ".version") != nullptr) return bytes;
  throw Error(cudaErrorInvalidKernelImage, "the image is not a cubin, a fatbin or PTX");
}

Module::Module(std::string ptx, DeviceMemory& memory) : ptx_(std::move(ptx)) {
  if (ptx_.target > kArchitecture) {
    throw Error(cudaErrorNoKernelImageForDevice, "code for sm_{} cannot run on sm_{}", ptx_.target,
                kArchitecture);
  }
  for (const Variable& variable : ptx_.variables) {
    if (variable.space == Space::Shared) continue;
    const size_t step = variable.element_bytes;
    const uint64_t address = globals_[variable.name] = memory.allocate_variable(
        variable.name, std::max(variable.bytes, variable.initializer.size() * step),
        variable.space == Space::Const);
    for (size_t i = 0; i < variable.initializer.size(); ++i) {
      const Term& term = variable.initializer[i];
      if (!term.symbol.empty() && !globals_.contains(term.symbol)) {
        unsupported(std::format("the address of {} as an initial value", term.symbol));
      }
      const uint64_t value = term.value + (term.symbol.empty() ? 0 : globals_[term.symbol]);
      std::memcpy(memory.data(address + i * step), &value, step);
    }
  }
}

void Module::unload(DeviceMemory& memory) {
  for (const auto& [name, address] : globals_) memory.free(address);
  loaded_ = false;
}

const Entry* Module::find(std::string_view name) const {
  const auto found = std::find_if(ptx_.entries.begin(), ptx_.entries.end(),
                                  [&](const Entry& entry) { return entry.name == name; });
  return found == ptx_.entries.end() ? nullptr : &*found;
}

const Kernel& Module::kernel(std::string_view name) {
  const Entry* entry = find(name);
  if (entry == nullptr) throw Error(cudaErrorInvalidDeviceFunction, "no kernel {}", name);
  if (!kernels_.contains(entry)) kernels_.emplace(entry, decode_kernel(ptx_, *entry, globals_));
  return kernels_.at(entry);
}

}  // namespace ab::sim
