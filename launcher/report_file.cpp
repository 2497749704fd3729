#include "launcher/report_file.h"

#include <algorithm>
#include <array>
#include <format>

#include "ir/error.h"
#include "ir/files.h"

namespace ab::launcher {

void check_report_target(const std::filesystem::path& file) {
  using namespace std::string_view_literals;
  // How an HTML page, a PNG file and a trace name their producer, within their first bytes.
  constexpr std::array kSignatures{R"(<meta name="generator" content="anabranch">)"sv,
                                   "tEXtSoftware\0anabranch"sv, R"("args":{"name":"anabranch"})"sv};
  constexpr uintmax_t kHeaderSize = 256;
  if (!std::filesystem::is_regular_file(file)) return;
  const std::string header =
      read_part(file, 0, std::min(kHeaderSize, std::filesystem::file_size(file)));
  const auto is_present = [&](std::string_view signature) { return header.contains(signature); };
  if (header.empty() || std::ranges::any_of(kSignatures, is_present)) return;
  throw Error(
      std::format("{} exists, and is not an output of an earlier run\n"
                  "  help: choose another file name, or pass --overwrite to replace the file",
                  file.string()));
}

}  // namespace ab::launcher
