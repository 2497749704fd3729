#pragma once

#include <filesystem>

namespace ab::launcher {

/// Throws Error if writing a preview or a trace to `file` would destroy data: if it has content,
/// and is not a preview or a trace that Anabranch wrote.
void check_report_target(const std::filesystem::path& file);

}  // namespace ab::launcher
