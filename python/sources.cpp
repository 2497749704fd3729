#include "python/sources.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <condition_variable>
#include <format>
#include <mutex>
#include <numeric>

#include "frontend/value.h"
#include "ir/text.h"
#include "runtime/source_spec.h"
#include "runtime/sources/arrays.h"

namespace ab::python {
namespace {

/// A data set that a Python thread reads. The loader's threads only leave requests here, and get
/// copies back, so they never wait for the GIL and can always be stopped.
class Exchange : public Source {
 public:
  Exchange(std::vector<ir::Field> fields, std::optional<size_t> size, uint64_t fingerprint)
      : fields_(std::move(fields)), size_(size.value_or(kStream)), fingerprint_(fingerprint) {}

  std::vector<ir::Field> fields() const override { return fields_; }
  size_t size() const override { return size_; }
  uint64_t fingerprint() const override { return fingerprint_; }

  Samples read(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const override {
    if (wanted.empty()) return {};
    Answer answer = ask({{ids.begin(), ids.end()}, {wanted.begin(), wanted.end()}});
    std::vector<int64_t> rows(ids.size());
    std::ranges::iota(rows, 0);
    return read_each(rows, wanted, [&](int64_t row, const ir::Field& field) {
      if (!answer.errors[row].empty()) throw Error(answer.errors[row]);
      return std::move(answer.cells[row * wanted.size() + (&field - wanted.data())]);
    });
  }

  size_t reach(uint32_t epoch, size_t begin, size_t end) const override {
    return ask({.range = {epoch, begin, end}}).reached;
  }

  /// ("read", ids, names) or ("reach", epoch, begin, end); None once it is closed.
  nb::object next_request() {
    bool closed = false;
    without_gil([&] {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return closed_ || request_; });
      closed = closed_;
      serving_ = std::exchange(request_, std::nullopt).value_or(Request());
    });
    if (closed) return nb::none();
    const auto [epoch, begin, end] = serving_.range;
    if (serving_.fields.empty()) return nb::make_tuple("reach", epoch, begin, end);
    nb::list names;
    for (const ir::Field& field : serving_.fields) names.append(field.name);
    return nb::make_tuple("read", serving_.ids, names);
  }

  /// For each sample, a list of its values or the text of its failure.
  void give_samples(const nb::list& samples) {
    const size_t width = serving_.fields.size();
    Answer answer{std::vector<Cell>(samples.size() * width),
                  std::vector<std::string>(samples.size())};
    for (size_t row = 0; row < samples.size(); ++row) {
      const nb::object sample = samples[row];
      try {
        if (nb::isinstance<nb::str>(sample)) throw Error(nb::cast<std::string>(sample));
        for (size_t i = 0; i < width; ++i)
          answer.cells[row * width + i] = to_cell(sample[i], serving_.fields[i]);
      } catch (const Error& error) {
        answer.errors[row] = error.what();
      }
    }
    give(std::move(answer));
  }

  void give_reached(size_t reached) { give({.reached = reached}); }
  void give_error(std::string text) { give({.fatal = std::move(text)}); }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  struct Request {
    std::vector<int64_t> ids = {};
    std::vector<ir::Field> fields = {};
    std::array<uint64_t, 3> range = {};
  };
  struct Answer {
    std::vector<Cell> cells = {};
    std::vector<std::string> errors = {};
    size_t reached = 0;
    std::string fatal = {};
  };

  static Cell to_cell(nb::handle value, const ir::Field& field) {
    const HostTensor tensor = to_host_tensor(value);
    if (!field.type.accepts(tensor.type)) {
      throw Error(
          std::format("'{}' is {} here, but the field is {}\n  help: ab.Dataset(data, types=...) "
                      "declares types",
                      field.name, ab::describe(tensor.type), ab::describe(field.type)));
    }
    Cell cell{std::string(bytes_of(tensor.values<char>()))};
    std::ranges::copy(tensor.type.shape, cell.extents.begin());
    return cell;
  }

  Answer ask(Request request) const {
    std::unique_lock lock(mutex_);
    request_ = std::move(request);
    changed_.notify_all();
    changed_.wait(lock, [&] { return closed_ || answer_; });
    if (!answer_) throw Error("the loader is closed");
    Answer answer = std::move(*answer_);
    answer_.reset();
    if (!answer.fatal.empty()) throw Error(answer.fatal);
    return answer;
  }

  void give(Answer answer) {
    const std::lock_guard lock(mutex_);
    if (!closed_) answer_ = std::move(answer);
    changed_.notify_all();
  }

  std::vector<ir::Field> fields_;
  size_t size_;
  uint64_t fingerprint_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  mutable std::optional<Request> request_;
  mutable std::optional<Answer> answer_;
  Request serving_;  ///< belongs to the Python thread
  bool closed_ = false;
};

struct ExchangeHandle : SourceHandle {
  ExchangeHandle(std::vector<ir::Field> fields, std::optional<size_t> size, uint64_t fingerprint)
      : exchange(std::make_shared<Exchange>(std::move(fields), size, fingerprint)) {
    source = exchange;
  }

  std::shared_ptr<Exchange> exchange;
};

SourceHandle open_source(const std::string& spec, const std::string& name) {
  return {
      compute_interruptibly([spec, name] { return SourceSpec(Json::parse(spec, name)).open(); })};
}

SourceHandle array_source(const nb::dict& arrays) {
  Columns columns;
  std::optional<size_t> size;
  int gpu = -1;
  for (const auto [key, samples] : arrays) {
    const auto name = nb::cast<std::string>(key);
    Field field = to_field(samples, name);
    if (size.value_or(field.size) != field.size || (gpu >= 0 && field.gpu >= 0 && gpu != field.gpu))
      throw Error(std::format("'{}' differs in length or GPU from the arrays before it", name));
    size = field.size;
    gpu = std::max(gpu, field.gpu);
    columns[name] = std::move(field.column);
  }
  return {std::make_shared<Arrays>(std::move(columns), size.value_or(0), gpu), gpu};
}

int64_t checked_id(const Source& source, int64_t id) {
  if (static_cast<size_t>(id) < source.size()) return id;
  throw nb::index_error(std::format("there is no sample {} among {}", id, source.size()).c_str());
}

nb::dict read_samples(const SourceHandle& handle, const std::vector<int64_t>& ids,
                      const std::vector<ir::Field>& fields) {
  for (const int64_t id : ids) checked_id(*handle.source, id);
  Columns columns = compute_interruptibly([source = handle.source, ids, fields] {
    Columns result = source->read_all(ids, fields);
    if (source->get_array_files().empty()) return result;
    // The caller gets copies, since a memory-mapped file is read-only and may change later.
    for (auto& [name, column] : result) {
      const auto* first = static_cast<const char*>(column.data);
      column =
          Column::of(column.type, std::vector(first, first + ids.size() * column.type.bytes()));
    }
    source->check_unchanged();
    return result;
  });
  for (auto& [name, column] : columns)
    column.owner = std::make_shared<std::pair<Column, SourceHandle>>(column, handle);
  return to_python(columns, ids.size(), handle.gpu);
}

}  // namespace

nb::str to_str(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void bind_sources(nb::module_& module) {
  nb::class_<SourceHandle>(module, "Source")
      .def("__len__", [](const SourceHandle& self) { return self.source->size(); })
      .def_prop_ro("fields", [](const SourceHandle& self) { return self.source->fields(); })
      .def_prop_ro("classes",
                   [](const SourceHandle& self) {
                     nb::list names;
                     for (const std::string& name : self.source->classes())
                       names.append(to_str(name));
                     return names;
                   })
      .def("describe",
           [](const SourceHandle& self, int64_t id) {
             return to_str(self.source->describe(checked_id(*self.source, id)));
           })
      .def("read", read_samples);
  using Self = const ExchangeHandle&;
  using namespace nb::literals;
  nb::class_<ExchangeHandle, SourceHandle>(module, "Exchange")
      .def(nb::init<std::vector<ir::Field>, std::optional<size_t>, uint64_t>(), "fields"_a,
           "size"_a.none(), "fingerprint"_a)
      .def("next_request", [](Self self) { return self.exchange->next_request(); })
      .def("give_samples",
           [](Self self, const nb::list& rows) { self.exchange->give_samples(rows); })
      .def("give_reached", [](Self self, size_t count) { self.exchange->give_reached(count); })
      .def("give_error",
           [](Self self, std::string text) { self.exchange->give_error(std::move(text)); })
      .def("close", [](Self self) { self.exchange->close(); });
  module.def("open_source", open_source);
  module.def("array_source", array_source);
  module.def("field_type", [](const std::string& name, const std::string& text) {
    const std::optional<Type> type = ir::parse_type(text);
    if (!type) throw Error(std::format("'{}' is not a type, such as float32[?,4]", text));
    return ir::Field{name, *type};
  });
}

}  // namespace ab::python
