#include "launcher/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <print>

namespace ab::launcher {
namespace {

constexpr const char* kWipeLine = "\r\x1b[K";

}  // namespace

Progress::Progress(size_t total) : total_(total), on_terminal_(isatty(STDERR_FILENO) != 0) {
  draw();
}

Progress::~Progress() {
  if (on_terminal_) std::fputs(kWipeLine, stderr);
}

double Progress::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Progress::advance(size_t samples) {
  done_ += samples;
  if (done_ == total_ || seconds() - drawn_at_ > 0.1) draw();
}

void Progress::print(std::string_view line) {
  std::println(stderr, "{}{}", on_terminal_ ? kWipeLine : "", line);
  draw();
}

void Progress::draw() {
  if (!on_terminal_) return;
  drawn_at_ = seconds();
  std::string text = std::format(" {}/{}", done_, total_);
  if (done_ > 0) {
    const double rate = done_ / drawn_at_;
    text += std::format(", {:.0f} samples/s, {:.0f} s left", rate, (total_ - done_) / rate);
  }
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  const int columns = window.ws_col > 0 ? window.ws_col : 80;
  const size_t width = std::clamp<int>(columns - 3 - std::ssize(text), 0, 30),
               filled = width * done_ / total_;
  text = std::format("[{:#<{}}{:.<{}}]{}", "", filled, "", width - filled, text);
  std::print(stderr, "{}{}", kWipeLine, text.substr(0, columns - 1));
}

}  // namespace ab::launcher
