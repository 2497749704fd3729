#include "runtime/sources/manifest.h"

#include <algorithm>
#include <format>

#include "ir/files.h"

namespace ab {

Manifest::Manifest(std::filesystem::path file, std::filesystem::path root,
                   const std::vector<ColumnSpec>& columns, char decimal)
    : Table(columns, decimal), file_(std::move(file)), root_(std::move(root)) {}

void Manifest::fail(std::string_view cause) const {
  throw Error(std::format("{}: {}", file_.string(), cause));
}

void Manifest::read_lines(const std::function<void(std::string_view line)>& read) {
  const std::string content = read_file(file_);
  fingerprint_ = stable_hash(content);
  std::string_view rest = without_byte_order_mark(content);
  if (rest.substr(0, 4).contains('\0')) fail("is not UTF-8\n  help: save it as UTF-8");
  try {
    while (!rest.empty()) {
      size_t end =
          std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin();
      end = std::min(end + (rest.substr(end, 2) == "\r\n" ? 2 : 1), rest.size());
      ++line_;
      read(rest.substr(0, end));
      rest.remove_prefix(end);
    }
    read({});
  } catch (const Error& error) {
    throw Error(std::format("{}:{}: {}", file_.string(), line_, error.what()));
  }
}

std::string Manifest::describe(int64_t id) const {
  std::string place = std::format("{}:{}", file_.string(), lines_.at(id));
  for (const Stored& column : columns()) {
    if (column.spec.kind == ColumnSpec::Kind::File && column.present[id])
      return std::format("{}: {}", place, column.ragged[id]);
  }
  return place;
}

std::string Manifest::fetch(std::string_view cell) const {
  return read_file(root_ / cell, kMaxElements);
}

}  // namespace ab
