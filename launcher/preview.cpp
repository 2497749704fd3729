#include <print>

#include "launcher/commands.h"
#include "launcher/report_file.h"

namespace ab::launcher {

void show_preview(const Job& job, const preview::Request& request,
                  const std::optional<std::filesystem::path>& out, bool overwrite) {
  if (out) preview::check_name(*out);
  const preview::Preview made = preview::make_preview(job.spec, *job.source.open(), request);
  if (out && !overwrite) check_report_target(*out);
  if (out) preview::save(made, *out);
  std::println(
      "{}\n{}", to_text(made),
      out ? "written to " + out->string() : "--out FILE.html or FILE.png shows the pictures");
}

}  // namespace ab::launcher
