#include "runtime/decode/mcu_hook.h"

#include <link.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <string_view>

// These need <cstdio> before them, and this order.
// clang-format off
#include <jpeglib.h>
#include ANABRANCH_JPEGINT_PATH
// clang-format on

#define ANABRANCH_QUOTE(tokens) #tokens
#define ANABRANCH_EXPAND_AND_QUOTE(macro) ANABRANCH_QUOTE(macro)

namespace ab::decode {
namespace {

constexpr std::string_view kHeaderVersion = ANABRANCH_EXPAND_AND_QUOTE(LIBJPEG_TURBO_VERSION);

/// Whether `text` occurs in a read-only segment of the loaded ELF object that contains `address`.
bool object_contains_text(const void* address, std::string_view text) {
  struct Query {
    uintptr_t address;
    std::string_view text;
  };
  Query query{reinterpret_cast<uintptr_t>(address), text};
  const auto search_object = [](dl_phdr_info* object, size_t /*size*/, void* data) -> int {
    const auto& query = *static_cast<const Query*>(data);
    const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
    const auto contains_address = [&](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD &&
             query.address - (object->dlpi_addr + segment.p_vaddr) < segment.p_memsz;
    };
    const auto contains_text = [&](const ElfW(Phdr) & segment) {
      const auto* start = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
      return segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R &&
             std::string_view(start, segment.p_filesz).contains(query.text);
    };
    return std::ranges::any_of(segments, contains_address) &&
           std::ranges::any_of(segments, contains_text);
  };
  return dl_iterate_phdr(search_object, &query) != 0;
}

/// All releases share one soname, so the loader may supply any of them. libjpeg-turbo has no
/// function that returns its version, but embeds a build string for the purpose of identifying it.
std::expected<std::string, std::string> check_library_version() {
  jpeg_error_mgr errors{};
  const void* address_in_library = jpeg_std_error(&errors)->jpeg_message_table[0];
  // Concatenated at run time, so that the search cannot find our own copy of the string.
  const std::string version(kHeaderVersion);
  if (object_contains_text(address_in_library, "libjpeg-turbo version " + version + " (build "))
    return version;
  return std::unexpected("the loaded libjpeg is not libjpeg-turbo " + version +
                         ", whose jpegint.h this build used");
}

}  // namespace

const std::expected<std::string, std::string>& get_mcu_hook_status() {
  static const std::expected<std::string, std::string> status = check_library_version();
  return status;
}

bool set_mcu_decoder(jpeg_decompress_struct& info, McuDecoder decoder) {
  if (!get_mcu_hook_status()) return false;
  info.entropy->decode_mcu = decoder;
  return true;
}

}  // namespace ab::decode
