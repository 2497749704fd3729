#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/batch.h"

namespace ab {

/// An error that is the fault of some samples, and names one.
class SampleFailed : public Error {
 public:
  using Error::Error;
};

/// What reading gave. The columns leave out the samples that failed.
struct Samples {
  Columns columns = {};
  std::vector<Failure> failures = {};  ///< in row order
};

/// The size of a source that can only be read in order, to an end that is not known beforehand.
inline constexpr size_t kStream = size_t{1} << 52;

/// A data set whose samples have the ids 0 to size() - 1.
class Source {
 public:
  virtual ~Source() = default;

  /// A field `w` that some samples lack comes with the bool `w?`, which says who has it.
  virtual std::vector<ir::Field> fields() const = 0;
  virtual size_t size() const = 0;
  /// Reads some of `fields()`. The columns may point into the source.
  virtual Samples read(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const = 0;
  /// How messages refer to a sample: its file, for instance.
  virtual std::string describe(int64_t id) const { return "sample " + std::to_string(id); }
  /// Tells this data set from others, wherever it is stored. Checkpoints hold it, so it must stay
  /// the same from release to release.
  virtual uint64_t fingerprint() const = 0;
  /// The name of each label, if there are any.
  virtual std::vector<std::string> classes() const { return {}; }
  /// For a stream: makes the ids from `begin` to `end` readable, and gives `end`, or the number of
  /// samples if that is less.
  virtual size_t reach(uint32_t /*epoch*/, size_t /*begin*/, size_t end) const { return end; }
  /// Throws Error if the memory that earlier results of `read` point into has changed since the
  /// source was opened. Call it after using them.
  virtual void check_unchanged() const {}
  /// Returns the files that are read as whole arrays, which an output must not replace.
  virtual std::vector<std::filesystem::path> get_array_files() const { return {}; }
  /// Returns a source with the same samples that also fails those which `program` would
  /// misinterpret, or null if there is nothing to check.
  virtual std::shared_ptr<const Source> specialize(const ir::Program& /*program*/) const {
    return nullptr;
  }

  /// Throws SampleFailed, naming the sample, if one cannot be read.
  Columns read_all(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const;
  Columns read_all(std::span<const int64_t> ids) const { return read_all(ids, fields()); }
  /// "photos/a.jpg: the cause", and the place in the pipeline if there is one.
  std::string explain(int64_t id, const Failure& failure) const;
};

/// The field that a Loader fills with each sample's id.
inline constexpr const char* kSampleId = "sample_id";
/// A source's fields and that one.
std::vector<ir::Field> with_sample_id(std::vector<ir::Field> fields);

// For writing sources.

/// For fingerprints: it is the same in every release.
uint64_t stable_hash(std::string_view bytes, uint64_t seed = 0);
template <class Range>
std::string_view bytes_of(const Range& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof *items.data()};
}
std::string_view without_byte_order_mark(std::string_view text);

/// One field of one sample.
struct Cell {
  std::string bytes = {};
  Extents extents = {};

  static Cell of_bytes(std::string bytes);
  static Cell of(int64_t value) { return {std::string(bytes_of(std::span(&value, 1)))}; }
};

/// Calls `read` for each sample and field, on many threads. It fails a sample by throwing Error.
Samples read_each(std::span<const int64_t> ids, std::span<const ir::Field> fields,
                  const std::function<Cell(int64_t id, const ir::Field&)>& read);

/// These rows of a column. A dense one is copied unless they are consecutive, and so must then be
/// on the host.
Column gather(const Column& column, std::span<const int64_t> rows);
bool consecutive(std::span<const int64_t> rows);

/// Removes the rows that failed.
template <class T>
void erase_failed(std::vector<T>& rows, const std::vector<Failure>& failures) {
  if (failures.empty()) return;
  size_t kept = 0, next = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (next < failures.size() && failures[next].row == row) {
      ++next;
    } else {
      rows[kept++] = rows[row];
    }
  }
  rows.resize(kept);
}

}  // namespace ab
