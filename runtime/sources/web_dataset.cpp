#include "runtime/sources/web_dataset.h"

#include <archive.h>
#include <archive_entry.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cstring>
#include <format>
#include <map>
#include <memory>
#include <set>

#include "codegen/cancellation.h"
#include "ir/files.h"
#include "ir/formatting.h"
#include "runtime/sources/shard_patterns.h"

namespace ab {
namespace {

namespace fs = std::filesystem;

/// What a cell of a file column holds.
struct Member {
  uint64_t offset;
  uint32_t size, shard;
};

/// Throws Error unless an end marker and its padding are all that a shard has from `end` on.
/// Readers of tar files stop silently at zeros, and where a file is cut between two members.
void check_ending(const std::string& path, uint64_t end, uint64_t length) {
  constexpr uint64_t kBlock = 512, kMostPadding = 4 << 20;
  if (end + kBlock > length) throw Error("is cut short: it has no end marker");
  if (length - end > kMostPadding ||
      read_part(path, end, length - end).find_first_not_of('\0') != std::string::npos) {
    throw Error(std::format(
        "has an end marker at byte {} of {}, so it is damaged or is several tar files joined", end,
        length));
  }
}

/// Returns the index of the column that reads `extension`, or the column count if none does.
size_t find_column(std::string_view extension, const std::vector<ColumnSpec>& columns) {
  const auto column = std::ranges::find_if(columns, [&](const ColumnSpec& spec) {
    return std::ranges::any_of(
        spec.from, [&](const std::string& known) { return equal_in_any_case(known, extension); });
  });
  return column - columns.begin();
}

/// The samples of one shard, with the text of each cell.
class ShardIndex {
 public:
  void read(const std::string& path, uint32_t shard, const std::vector<ColumnSpec>& columns) {
    const std::unique_ptr<archive, decltype(&archive_read_free)> tar(archive_read_new(),
                                                                     archive_read_free);
    const auto require = [&](bool holds) {
      if (holds) return;
      const char* cause = archive_error_string(tar.get());
      throw Error(std::format("cannot be read as a tar file: {}", cause ? cause : "it is damaged"));
    };
    archive_read_support_format_tar(tar.get());
    archive_read_support_filter_gzip(tar.get());
    require(archive_read_open_filename(tar.get(), path.c_str(), 4096) == ARCHIVE_OK);
    if (archive_filter_code(tar.get(), 0) != ARCHIVE_FILTER_NONE)
      throw Error("is compressed, so it cannot be read in any order\n  help: gunzip it");
    const uint64_t length = fs::file_size(path);
    row_.resize(columns.size());
    archive_entry* entry = nullptr;
    for (int status = 0; (status = archive_read_next_header(tar.get(), &entry)) != ARCHIVE_EOF;) {
      // A warning is about a name that the locale cannot show, which is then taken as it is.
      require(status >= ARCHIVE_WARN && archive_entry_pathname(entry));
      std::string_view name = archive_entry_pathname(entry);
      const uint64_t offset = archive_filter_bytes(tar.get(), 0), size = archive_entry_size(entry);
      const size_t column = place(name, columns);
      if (column == columns.size() && archive_entry_filetype(entry) != AE_IFDIR)
        record_dotted_member(name, columns);
      if (column == columns.size() || archive_entry_filetype(entry) == AE_IFDIR) continue;
      if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) ||
          archive_entry_sparse_count(entry) > 0) {
        throw Error(
            std::format("{} is a link or a sparse file\n  help: pack it with "
                        "tar --dereference --hard-dereference",
                        name));
      }
      if (size > kMaxElements) throw Error(std::format("{} is larger than 2^30 bytes", name));
      if (offset + size > length) throw Error(std::format("is cut short in {}", name));
      std::string& cell = row_[column];
      if (!cell.empty())
        throw Error(std::format("{} is its sample's second '{}'", name, columns[column].name));
      if (columns[column].kind == ColumnSpec::Kind::File) {
        const Member member{offset, static_cast<uint32_t>(size), shard};
        cell = bytes_of(std::span(&member, 1));
      } else {
        cell.resize(size);
        require(archive_read_data(tar.get(), cell.data(), size) == static_cast<la_ssize_t>(size));
      }
    }
    check_ending(path, archive_read_header_position(tar.get()), length);
    end_sample();
    check_dotted_members();
    dotted_stems_.clear();
  }

  PackedStrings keys, cells;

 private:
  /// Moves on to the member's sample, and gives its column; their number if it has none.
  size_t place(std::string_view name, const std::vector<ColumnSpec>& columns) {
    while (name.starts_with("./")) name.remove_prefix(2);
    const size_t base = name.rfind('/') + 1, dot = name.find('.', base);
    if (dot == name.npos || dot == base) return columns.size();
    const size_t column = find_column(name.substr(dot + 1), columns);
    if (column != columns.size() && name.substr(0, dot) != key_) {
      end_sample();
      key_ = name.substr(0, dot);
    }
    return column;
  }

  /// Records a member that has no column, but would have one if its key could contain dots.
  void record_dotted_member(std::string_view name, const std::vector<ColumnSpec>& columns) {
    while (name.starts_with("./")) name.remove_prefix(2);
    const size_t base = name.rfind('/') + 1;
    const size_t first_dot = name.find('.', base);
    if (first_dot == name.npos || first_dot == base) return;
    for (size_t dot = name.find('.', first_dot + 1); dot != name.npos;
         dot = name.find('.', dot + 1)) {
      const size_t column = find_column(name.substr(dot + 1), columns);
      if (column == columns.size()) continue;
      DottedStem& stem = dotted_stems_[std::string(name.substr(0, dot))];
      stem.member = name;
      stem.key_length = first_dot;
      stem.columns.insert(column);
      return;
    }
  }

  /// "a.seg.png" beside "a.jpg" is an unused member of the sample "a". But if there is no such
  /// sample, or "a.seg" has members for several columns, a whole sample would be lost.
  void check_dotted_members() const {
    if (dotted_stems_.empty()) return;
    std::set<std::string_view> sample_keys;
    for (size_t row = 0; row < keys.size(); ++row) sample_keys.insert(keys[row]);
    for (const auto& [name, stem] : dotted_stems_) {
      const std::string key = name.substr(0, stem.key_length);
      if (sample_keys.contains(key) && stem.columns.size() == 1) continue;
      throw Error(std::format(
          "the member '{}' would be ignored: a key ends at the first dot, so its key is '{}' and "
          "its extension is '{}'\n  help: remove the dots from the key, or declare a column with "
          "that extension under \"from\"",
          stem.member, key, stem.member.substr(stem.key_length + 1)));
    }
  }

  void end_sample() {
    if (key_.empty()) return;
    keys.push_back(key_);
    for (std::string& cell : row_) {
      cells.push_back(cell);
      cell.clear();
    }
  }

  struct DottedStem {
    std::string member;
    size_t key_length = 0;
    std::set<size_t> columns;
  };

  std::map<std::string, DottedStem> dotted_stems_;  ///< by the name without the column's extension
  std::string key_;
  std::vector<std::string> row_;
};

/// Throws Error if a sample's members lie apart, as `tar` leaves them unless it is told to sort.
void check_neighbours(const ShardIndex& index, size_t columns) {
  std::map<std::string_view, size_t> incomplete;
  for (size_t row = 0; row < index.keys.size(); ++row) {
    bool has_gap = false;
    for (size_t i = 0; i < columns; ++i) has_gap |= index.cells[row * columns + i].empty();
    if (!has_gap) continue;
    const auto [earlier, is_new] = incomplete.emplace(index.keys[row], row);
    for (size_t i = 0; i < columns && !is_new; ++i) {
      if (index.cells[row * columns + i].empty() ==
          index.cells[earlier->second * columns + i].empty())
        continue;
      throw Error(
          std::format("the members of '{}' are not next to each other\n"
                      "  help: pack them with tar --sort=name",
                      index.keys[row]));
    }
  }
}

}  // namespace

std::vector<ColumnSpec> WebDataset::default_columns() {
  return {{"image", "file", {"jpg", "jpeg", "png", "webp"}}, {"label", "int64", {"cls"}}};
}

WebDataset::WebDataset(const std::vector<std::string>& patterns, const fs::path& root,
                       const std::vector<ColumnSpec>& declared)
    : Table(declared.empty() ? default_columns() : declared) {
  const std::vector<ColumnSpec> specs = declared.empty() ? default_columns() : declared;
  if (patterns.empty()) throw Error("there must be at least one shard");
  for (const std::string& pattern : patterns) expand_shard_pattern(pattern, root, shards_);
  versions_.resize(shards_.size());
  const std::stop_token token = CancellationScope::get_token();
  std::vector<ShardIndex> indices(shards_.size());
  tbb::parallel_for(size_t{0}, shards_.size(), [&](size_t shard) {
    throw_if_cancelled(token);
    versions_[shard] = FileVersion::read(shards_[shard]).value_or(FileVersion());
    try {
      indices[shard].read(shards_[shard], shard, specs);
      check_neighbours(indices[shard], specs.size());
    } catch (const Error& error) {
      throw Error(shards_[shard] + ": " + error.what());
    }
  });
  for (size_t shard = 0; shard < shards_.size(); ++shard) {
    const ShardIndex index = std::move(indices[shard]);
    for (size_t row = 0; row < index.keys.size(); ++row) {
      keys_.push_back(index.keys[row]);
      try {
        for (size_t i = 0; i < specs.size(); ++i) add(i, index.cells[row * specs.size() + i]);
      } catch (const Error& error) {
        throw Error(std::format("{}: {}: {}", shards_[shard], index.keys[row], error.what()));
      }
    }
    shard_ends_.push_back(size());
  }
  for (const Stored& column : columns()) {
    if ((!declared.empty() || size() == 0) && !std::ranges::contains(column.present, 1)) {
      throw Error(std::format("{}: no member of any shard ends in .{}", shards_[0],
                              join_formatted(column.spec.from, " or .")));
    }
  }
  // Keys are often just numbers, so the sizes of the shards count too.
  fingerprint_ = keys_.hash();
  for (const std::string& shard : shards_)
    fingerprint_ = stable_hash(std::to_string(fs::file_size(shard)), fingerprint_);
}

std::string WebDataset::describe(int64_t id) const {
  const auto shard = std::ranges::upper_bound(shard_ends_, static_cast<size_t>(id));
  return std::format("{}: {}", shards_.at(shard - shard_ends_.begin()), keys_[id]);
}

std::string WebDataset::fetch(std::string_view cell) const {
  Member member{};
  std::memcpy(&member, cell.data(), sizeof member);
  const std::string& shard = shards_[member.shard];
  std::string content = read_part(shard, member.offset, member.size);
  // After the read, so that a change at any earlier time is seen.
  if (!versions_[member.shard].matches(shard)) throw_file_changed(shard);
  return content;
}

}  // namespace ab
