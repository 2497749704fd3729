#include "launcher/npy.h"

#include <archive.h>
#include <archive_entry.h>

#include <format>
#include <fstream>

#include "ir/formatting.h"

namespace ab::launcher {
namespace {

namespace fs = std::filesystem;

/// The start of a version 1.0 .npy file. It has one length for every shape, so that it can be
/// rewritten once the number of samples is known.
std::string npy_header(DType dtype, const std::vector<int64_t>& shape) {
  constexpr size_t kPreamble = 10, kLength = 192;
  std::string text = std::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({},), }}",
                                 info(dtype).kind, info(dtype).size, join_formatted(shape, ", "));
  text.append(kLength - kPreamble - 1 - text.size(), ' ') += '\n';
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(text.size()) +
         static_cast<char>(text.size() >> 8) + text;
}

[[noreturn]] void fail(const fs::path& path, int code) {
  throw Error(std::format("{} cannot be written: {}", path.filename().string(),
                          std::generic_category().message(code)));
}

class NpyWriter : public ArrayWriter {
 public:
  NpyWriter(fs::path path, Type type)
      : path_(std::move(path)), type_(std::move(type)), file_(path_, std::ios::binary) {
    write_header();
  }

  void append(const Column& column, size_t size) override {
    if (!file_.write(static_cast<const char*>(column.data), size * type_.bytes()))
      fail(path_, errno);
    samples_ += static_cast<int64_t>(size);
  }

  fs::path finish() override {
    write_header();
    file_.close();
    if (!file_) fail(path_, errno);
    return path_;
  }

 private:
  void write_header() {
    std::vector<int64_t> shape{samples_};
    shape.append_range(type_.shape);
    if (!(file_.seekp(0) << npy_header(type_.dtype, shape))) fail(path_, errno);
  }

  fs::path path_;
  Type type_;
  std::ofstream file_;
  int64_t samples_ = 0;
};

class NpzWriter : public ArrayWriter {
 public:
  explicit NpzWriter(fs::path path) : path_(std::move(path)) {
    require(archive_write_set_format_zip(zip_.get()) == ARCHIVE_OK &&
            archive_write_zip_set_compression_store(zip_.get()) == ARCHIVE_OK &&
            archive_write_open_filename(zip_.get(), path_.c_str()) == ARCHIVE_OK);
  }

  void append(const Column& column, size_t size) override {
    for (size_t row = 0; row < size; ++row) {
      const View view = column.row(row);
      const std::string header = npy_header(
          column.type.dtype, {view.extents.begin(), view.extents.begin() + column.type.rank()});
      const int64_t bytes = byte_size(column.type, view.extents);
      const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                                archive_entry_free);
      archive_entry_set_pathname(entry.get(), std::format("arr_{}.npy", written_++).c_str());
      archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
      archive_entry_set_size(entry.get(), std::ssize(header) + bytes);
      require(archive_write_header(zip_.get(), entry.get()) == ARCHIVE_OK);
      write(header.data(), header.size());
      write(static_cast<const char*>(view.data), bytes);
    }
  }

  fs::path finish() override {
    require(archive_write_close(zip_.get()) == ARCHIVE_OK);
    return path_;
  }

 private:
  void require(bool succeeded) const {
    if (!succeeded) fail(path_, archive_errno(zip_.get()));
  }

  /// libarchive takes less than it is offered when that is more than 2 GiB.
  void write(const char* data, size_t size) {
    for (size_t done = 0; done < size;) {
      const la_ssize_t taken = archive_write_data(zip_.get(), data + done, size - done);
      require(taken > 0);
      done += taken;
    }
  }

  fs::path path_;
  std::unique_ptr<archive, decltype(&archive_write_free)> zip_{archive_write_new(),
                                                               archive_write_free};
  size_t written_ = 0;
};

/// NumPy has no bfloat16, so such an output is stored as float32, which holds every value exactly.
class Bfloat16Writer : public ArrayWriter {
 public:
  Bfloat16Writer(const fs::path& stem, Type type) : stored_type_(std::move(type)) {
    stored_type_.dtype = DType::F32;
    writer_ = create(stem, stored_type_);
  }

  void append(const Column& column, size_t size) override {
    for (size_t row = 0; row < size; ++row) {
      elements_.clear();
      for (const uint16_t bits : column.values<uint16_t>(row))
        elements_.push_back(uint32_t{bits} << 16);
      const View view{elements_.data(), column.row(row).extents};
      writer_->append({stored_type_, view.data, {view}}, 1);
    }
  }

  fs::path finish() override { return writer_->finish(); }

 private:
  Type stored_type_;
  std::unique_ptr<ArrayWriter> writer_;
  std::vector<uint32_t> elements_;
};

}  // namespace

std::unique_ptr<ArrayWriter> ArrayWriter::create(const fs::path& stem, const Type& type) {
  if (type.dtype == DType::BF16) return std::make_unique<Bfloat16Writer>(stem, type);
  if (type.is_static()) return std::make_unique<NpyWriter>(stem.string() + ".npy", type);
  return std::make_unique<NpzWriter>(stem.string() + ".npz");
}

}  // namespace ab::launcher
