#include "python/pipeline.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <format>
#include <mutex>
#include <numeric>

#include "frontend/spec.h"
#include "ops/ops.h"
#include "python/threads.h"

namespace ab::python {
namespace {

using namespace nb::literals;

/// The function gets NumPy arrays. If it returns a string, the sample fails with that.
Callback wrap_callback(nb::object function) {
  return [held = hold(std::move(function))](std::span<const HostTensor> args) {
    const GilGuard gil;
    if (!gil) throw Error("Python has exited");
    nb::list arrays;
    for (const HostTensor& arg : args) arrays.append(to_python(arg));
    const nb::object result = call_python(*held, nb::tuple(arrays));
    if (nb::isinstance<nb::str>(result)) throw Error(nb::cast<std::string>(result));
    return to_host_tensor(result);
  };
}

Program trace_spec(const std::string& text, const std::string& file,
                   const std::vector<ir::Field>& fields, const nb::dict& callbacks) {
  Program made;
  for (const auto [name, function] : callbacks)
    made.callbacks[nb::cast<std::string>(name)] = wrap_callback(nb::borrow(function));
  made.program = compute_interruptibly(
      [text, file, fields] { return Spec(Json::parse(text, file)).trace(fields, builtin_ops()); });
  return made;
}

/// A compiled program, which Python threads may share.
class Runner {
 public:
  Runner(const Program& program, const std::string& device, int threads,
         const std::string& branches, std::function<int64_t(int64_t)> on_draw)
      : program_(program.program), options_(program.options(device, threads, branches)) {
    options_.on_draw = std::move(on_draw);
    without_gil([&] { device_ = Device::find(device); });
    get_compiled();
  }

  /// The outputs, the id of each of their samples, and (id, cause, place) for each failure.
  nb::tuple run(RunInputs& batch, uint64_t seed, uint32_t epoch,
                std::map<std::string, double> parameters) {
    if (batch.gpu >= 0 && (device_.kind != Device::Kind::Cuda || device_.index != batch.gpu))
      throw Error(std::format("a field is on cuda:{}, but the pipeline runs on {}", batch.gpu,
                              device_.name()));
    Inputs& inputs = batch.inputs;
    inputs.seed = seed;
    inputs.epoch = epoch;
    inputs.parameters = std::move(parameters);
    Outputs outputs = execute(batch);
    std::vector<int64_t> ids;
    ids.reserve(outputs.size());
    for (const int32_t row : outputs.rows) ids.push_back(inputs.ids[row]);
    nb::list failures;
    for (const Failure& failure : outputs.failures)
      failures.append(nb::make_tuple(inputs.ids[failure.row], failure.cause, failure.loc));
    return nb::make_tuple(to_python(outputs.columns, outputs.size(), device_.index),
                          to_python(Column::of({DType::I64}, std::move(ids)), outputs.size(), -1),
                          failures);
  }

 private:
  struct Compiled {
    /// A child process has none of the threads or GPU resources that the executor would wait for.
    ~Compiled() {
      if (getpid() != process) std::ignore = executor.release();
    }

    std::unique_ptr<Executor> executor;
    std::mutex mutex;
    int process = getpid();
  };

  std::shared_ptr<Compiled> get_compiled() {
    if (compiled_) return compiled_;
    compiled_ = compute_interruptibly([program = program_, options = options_] {
      const auto compiled = std::make_shared<Compiled>();
      compiled->executor = compile(program, options);
      return compiled;
    });
    return compiled_;
  }

  Outputs execute(RunInputs& batch) {
    const auto run_batch = [compiled = get_compiled(), &inputs = batch.inputs] {
      const std::lock_guard lock(compiled->mutex);
      return compiled->executor->run(inputs);
    };
    if (options_.on_draw) {  // Eager mode stays on the calling thread, for debuggers.
      Outputs outputs;
      without_gil([&] { outputs = run_batch(); });
      return outputs;
    }
    const std::shared_ptr<const nb::object> owner = hold(nb::find(batch));
    try {
      return compute_interruptibly([run_batch, owner] { return run_batch(); });
    } catch (nb::python_error& error) {
      // An interrupted batch may still occupy the executor, so the next call makes another.
      if (!error.matches(PyExc_Exception)) compiled_.reset();
      throw;
    }
  }

  ir::Program program_;
  Options options_;
  Device device_{};
  std::shared_ptr<Compiled> compiled_;
};

}  // namespace

Options Program::options(const std::string& device, int threads,
                         const std::string& branches) const {
  static const std::map<std::string, Branches> kLowerings{
      {"auto", Branches::Auto}, {"split", Branches::Split}, {"inline", Branches::Inline}};
  if (!kLowerings.contains(branches))
    throw Error(std::format("branches must be 'auto', 'split' or 'inline', not '{}'", branches));
  return {.device = device,
          .branches = kLowerings.at(branches),
          .threads = threads,
          .callbacks = callbacks};
}

RunInputs::RunInputs(const nb::dict& fields, nb::handle ids) {
  std::optional<size_t> size;
  const auto take = [&](const std::string& name, nb::handle samples) {
    Field field = to_field(samples, name);
    if (size.value_or(field.size) != field.size)
      throw Error(std::format("'{}' has {} samples, but the fields before it have {}", name,
                              field.size, *size));
    if (gpu >= 0 && field.gpu >= 0 && gpu != field.gpu)
      throw Error("the fields are on different GPUs");
    size = field.size;
    gpu = std::max(gpu, field.gpu);
    return std::move(field.column);
  };
  for (const auto [key, samples] : fields) {
    const auto name = nb::cast<std::string>(key);
    const Column& column = inputs.fields[name] = take(name, samples);
    types.push_back({name, column.type});
    signature += std::format("{}:{}{};", name.size(), name, to_string(column.type));
  }
  if (!ids.is_none()) {
    const Column column = take("ids", ids);
    if (column.type != Type{DType::I64} || column.on_device)
      throw Error("ids must be int64 numbers on the host");
    const auto* first = static_cast<const int64_t*>(column.data);
    inputs.ids.assign(first, first + size.value_or(0));
  } else {
    if (!size) throw Error("with no fields, 'ids' must say how many samples there are");
    inputs.ids.resize(*size);
    std::iota(inputs.ids.begin(), inputs.ids.end(), 0);
  }

  if (inputs.fields.try_emplace("sample_id", Column{{DType::I64}, inputs.ids.data()}).second)
    types.push_back({"sample_id", {DType::I64}});
}

RunInputs RunInputs::row(size_t index) const {
  RunInputs one;
  one.inputs.ids = {inputs.ids.at(index)};
  one.gpu = gpu;
  for (const auto& [name, column] : inputs.fields) {
    const View view = column.row(index);
    one.inputs.fields[name] = {column.type, view.data, {view}, column.on_device};
  }
  return one;
}

void bind_pipeline(nb::module_& module) {
  nb::class_<ir::Field>(module, "FieldType")
      .def_ro("name", &ir::Field::name)
      .def_prop_ro("dtype",
                   [](const ir::Field& self) { return std::string(info(self.type.dtype).name); })
      .def("__repr__",
           [](const ir::Field& self) { return self.name + ": " + describe(self.type); });
  nb::class_<RunInputs>(module, "Inputs")
      .def(nb::init<const nb::dict&, nb::handle>(), "fields"_a, "ids"_a = nb::none())
      .def_ro("types", &RunInputs::types)
      .def_ro("signature", &RunInputs::signature)
      .def_prop_ro("ids", [](const RunInputs& self) { return self.inputs.ids; })
      .def("row", &RunInputs::row, nb::keep_alive<0, 1>());
  nb::class_<Program>(module, "Program").def_prop_ro("outputs", [](const Program& self) {
    return self.program.outputs;
  });
  module.def("trace", trace_spec);
  module.def("check_spec", [](const std::string& text, const std::string& file) {
    Spec(Json::parse(text, file));
  });
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Program&, const std::string&, int, const std::string&,
                    std::function<int64_t(int64_t)>>(),
           "program"_a, "device"_a, "threads"_a = 0, "branches"_a = "auto",
           "on_draw"_a = nb::none())
      .def("run", &Runner::run);
}

}  // namespace ab::python
