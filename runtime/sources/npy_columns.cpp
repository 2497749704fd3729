#include "runtime/sources/npy_columns.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <format>

#include "runtime/sources/arrays.h"
#include "runtime/sources/mapped_file.h"

namespace ab {
namespace {

/// What follows a key of the header, which is a Python dict.
std::string_view entry(std::string_view header, std::string_view key) {
  const size_t start =
      header.find_first_not_of("'\": ", std::min(header.find(key), header.size()) + key.size());
  if (start == header.npos) throw Error(std::format("its header has no '{}'", key));
  return header.substr(start);
}

std::vector<int64_t> parse_shape(std::string_view text) {
  text = text.substr(0, text.find(')'));
  std::vector<int64_t> shape;
  for (size_t at = 0; (at = text.find_first_not_of("(, L", at)) != text.npos;) {
    const auto [end, error] = std::from_chars(&text[at], text.end(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0) throw Error("its header has a bad shape");
    at = end - text.begin();
  }
  return shape;
}

DType dtype_for(char kind, int size) {
  const std::optional<DType> dtype =
      kind == 'b' && size == 1 ? DType::Bool : find_dtype(std::format("{}{}", kind, 8 * size));
  if (!dtype) throw Error("it does not hold bools, integers or floats");
  return *dtype;
}

}  // namespace

class NpyColumns::File {
 public:
  explicit File(std::filesystem::path name)
      : path(std::move(name)), mapping_(std::make_shared<MappedFile>(path)) {
    try {
      read_header(mapping_->get_content());
    } catch (const Error& error) {
      throw Error(std::format("{}: cannot be used as a column: {}", path.string(), error.what()));
    }
  }

  Column gather(std::span<const int64_t> ids) const {
    if (is_native_) return ab::gather({type, data_, {}, false, mapping_}, ids);
    const size_t size = info(type.dtype).size, elements = type.bytes() / size;
    std::vector<char> rows(ids.size() * type.bytes());
    tbb::parallel_for(size_t{0}, ids.size(), [&](size_t row) {
      for (size_t i = 0; i < elements; ++i) {
        const uint64_t value =
            element(fortran_ ? fortran_index(ids[row], i) : ids[row] * elements + i);
        std::memcpy(&rows[(row * elements + i) * size], &value, size);
      }
    });
    return Column::of(type, std::move(rows));
  }

  void check_unchanged() const { mapping_->check_unchanged(); }

  std::filesystem::path path;
  Type type;
  size_t samples = 0;

 private:
  void read_header(std::string_view file) {
    if (file.size() < 12 || !file.starts_with("\x93NUMPY") || file[6] < 1 || file[6] > 3)
      throw Error("it is not a .npy file");
    const size_t start = file[6] == 1 ? 10 : 12;
    size_t length = 0;
    std::memcpy(&length, &file[8], start - 8);
    if (length > file.size() - start) throw Error("it is cut short");
    const std::string_view header = file.substr(start, length), descr = entry(header, "descr");
    if (descr.size() > 2) std::from_chars(&descr[2], descr.end(), stored_size_);
    kind_ = stored_size_ > 0 && stored_size_ <= 8 ? descr[1] : '?';
    type.dtype = dtype_for(kind_, stored_size_ % 16);
    swapped_ = descr[0] == '>';
    const std::vector<int64_t> shape = parse_shape(entry(header, "shape"));
    if (shape.empty() || shape[0] == 0) throw Error("it has no samples");
    samples = shape[0];
    double elements = 1;
    for (const int64_t extent : std::span(shape).subspan(1)) {
      elements *= static_cast<double>(extent);
      if (extent > kMaxElements || elements > kMaxElements || type.rank() == kMaxRank)
        throw Error("a sample has more than 6 axes or 2^30 elements");
      type.shape.push_back(static_cast<int32_t>(extent));
    }

    if (elements * static_cast<double>(samples) * stored_size_ >
        static_cast<double>(file.size() - start - length)) {
      throw Error("it is cut short");
    }
    data_ = file.data() + start + length;
    fortran_ = entry(header, "fortran_order").starts_with("True") && !type.is_scalar();
    is_native_ = !fortran_ && !swapped_ && (start + length) % stored_size_ == 0;
  }

  size_t fortran_index(size_t sample, size_t row_major) const {
    size_t index = 0;
    for (int axis = type.rank(); axis-- > 0; row_major /= type.shape[axis])
      index = index * type.shape[axis] + row_major % type.shape[axis];
    return index * samples + sample;
  }

  /// The bits that it has in the field's dtype.
  uint64_t element(size_t index) const {
    uint64_t bits = 0;
    std::memcpy(&bits, data_ + index * stored_size_, stored_size_);
    if (swapped_) bits = std::byteswap(bits) >> (64 - 8 * stored_size_);
    return bits;
  }

  std::shared_ptr<const MappedFile> mapping_;
  const char* data_ = nullptr;
  char kind_ = 0;
  int stored_size_ = 0;
  bool swapped_ = false, fortran_ = false, is_native_ = false;
};

NpyColumns::NpyColumns(const std::map<std::string, std::filesystem::path>& files) {
  if (files.empty()) throw Error("there must be at least one .npy file");
  for (const auto& [name, path] : files) {
    const File& file = *(files_[name] = std::make_shared<File>(path));
    if (file.samples == size()) continue;
    throw Error(std::format("{} has {} samples, but {} has {}", path.string(), file.samples,
                            files_.begin()->second->path.string(), size()));
  }
  fingerprint_ = sampled_fingerprint(*this, fields());
}

std::vector<ir::Field> NpyColumns::fields() const {
  std::vector<ir::Field> fields;
  for (const auto& [name, file] : files_) fields.push_back({name, file->type});
  return fields;
}

size_t NpyColumns::size() const { return files_.begin()->second->samples; }

void NpyColumns::check_unchanged() const {
  for (const auto& [name, file] : files_) file->check_unchanged();
}

std::vector<std::filesystem::path> NpyColumns::get_array_files() const {
  std::vector<std::filesystem::path> paths;
  for (const auto& [name, file] : files_) paths.push_back(file->path);
  return paths;
}

Samples NpyColumns::read(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const {
  check_unchanged();
  Samples samples;
  for (const ir::Field& field : wanted)
    samples.columns[field.name] = files_.at(field.name)->gather(ids);
  return samples;
}

}  // namespace ab
