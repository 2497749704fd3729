#include "runtime/loader.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <format>

#include "python/pipeline.h"
#include "python/sources.h"
#include "runtime/decode/options.h"
#include "runtime/report.h"

namespace ab::python {
namespace {

using namespace nb::literals;

template <class T>
std::vector<T> to_vector(nb::handle array) {
  const auto view =
      nb::cast<nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>>(array);
  return {view.data(), view.data() + view.size()};
}

template <class T>
nb::object to_array(DType dtype, std::vector<T> values) {
  const size_t size = values.size();
  return to_python(Column::of({dtype}, std::move(values)), size, -1);
}

/// The GIL keeps callers apart: it is released only to wait, when the Loader is not being changed.
class PythonLoader {
 public:
  PythonLoader(const Program& program, const SourceHandle& source, LoaderOptions options,
               const std::string& device, int threads, const std::string& branches, bool one_stream,
               const DecodeOptions& decode) {
    options.execution = program.options(device, threads, branches);
    options.execution.one_stream = one_stream;
    options.execution.decode = decode;
    without_gil([&] { device_ = Device::find(device); });
    if (source.gpu >= 0 && (device_.kind != Device::Kind::Cuda || device_.index != source.gpu)) {
      throw Error(std::format("the source is on cuda:{}, but the pipeline runs on {}", source.gpu,
                              device_.name()));
    }
    std::unique_ptr<Loader> loader = compute_interruptibly(
        [program = program.program, source = source.source, options = std::move(options)] {
          return std::make_unique<Loader>(program, source, options);
        });
    // Its threads may be in a callback, which needs the GIL to end, or in a long-running sample.
    loader_ = {loader.release(), [registration = register_background_work()](Loader* closed) {
                 run_with_timeout([closed] { delete closed; });
               }};
  }

  std::shared_ptr<Loader> get() const {
    if (!loader_) throw Error("the loader is closed");
    return loader_;
  }
  void close() { std::exchange(loader_, nullptr); }
  std::string device() const { return device_.name(); }

  /// The outputs, their ids and, if there are any, the rows of substitutes; None at the end.
  nb::object next(Loader::Pass& pass) const {
    std::optional<Batch> batch = get()->next(pass, make_waiter());
    if (!batch) return nb::none();
    const nb::dict outputs = to_python(batch->columns, batch->size(), device_.index);
    return nb::make_tuple(outputs, to_array(DType::I64, std::move(batch->ids)), batch->substitutes);
  }

  bool is_at_end(const Loader::Pass& pass) const { return get()->is_at_end(pass, make_waiter()); }

 private:
  Loader::Waiter make_waiter() const {
    return [this](const std::function<void()>& wait) {
      without_gil(wait);
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      get();
    };
  }

  Device device_{};
  std::shared_ptr<Loader> loader_;
};

void bind_options(nb::module_& module) {
  nb::enum_<LastBatch>(module, "LastBatch")
      .value("partial", LastBatch::Partial)
      .value("drop", LastBatch::Drop)
      .value("pad", LastBatch::Pad);
  module.def("environment_shard", [] {
    const Shard shard = Ranks::from_environment().shard;
    return std::pair(shard.rank, shard.world_size);
  });
  nb::class_<ProcessGroup>(module, "ProcessGroup").def(nb::init<int, int, int>());
  module.def("get_default_thread_count", get_default_thread_count, "group"_a.none());
  const auto resolve_device = [](const std::string& name, std::optional<ProcessGroup> group) {
    std::string device;
    without_gil([&] { device = Device::find(name, get_local_rank(group)).name(); });
    return device;
  };
  module.def("resolve_device", resolve_device, "name"_a, "group"_a.none());
  nb::class_<DecodeOptions>(module, "DecodeOptions")
      .def("__init__",
           [](DecodeOptions* self, const std::string& spec, const std::string& changes) {
             const std::optional<Json> section = Json::parse(spec, "the spec").find("decode");
             new (self) DecodeOptions(
                 read_decode_options(Json::parse(changes, "Loader"),
                                     section ? read_decode_options(*section) : DecodeOptions()));
           });
  const auto make = [](LoaderOptions* self, size_t batch_size, uint64_t seed, bool shuffle,
                       nb::handle weights, uint64_t num_samples, nb::handle sampler,
                       uint32_t repeats, std::optional<LastBatch> last_batch,
                       std::optional<std::pair<int, int>> shard, bool skip, double max_skipped,
                       uint64_t memory_limit, size_t prefetch, bool to_host, bool profile,
                       bool contiguous_padding) {
    Sampling sampling{.shuffle = shuffle, .num_samples = num_samples, .repeats = repeats};
    if (!weights.is_none()) sampling.weights = to_vector<double>(weights);
    if (!sampler.is_none()) {
      sampling.sampler = [function = hold(nb::borrow(sampler))](uint32_t epoch) {
        return to_vector<int64_t>(call_python(*function, nb::make_tuple(epoch)));
      };
    }
    new (self)
        LoaderOptions{batch_size,
                      seed,
                      std::move(sampling),
                      last_batch,
                      shard ? std::optional(Shard{shard->first, shard->second}) : std::nullopt,
                      skip ? OnError::Skip : OnError::Raise,
                      max_skipped,
                      memory_limit,
                      prefetch,
                      to_host,
                      profile,
                      {},
                      contiguous_padding};
  };
  nb::class_<LoaderOptions>(module, "LoaderOptions")
      .def("__init__", make, "batch_size"_a, "seed"_a, "shuffle"_a, "weights"_a.none(),
           "num_samples"_a, "sampler"_a.none(), "repeats"_a, "last_batch"_a.none(),
           "shard"_a.none(), "skip"_a, "max_skipped"_a, "memory_limit"_a, "prefetch"_a, "to_host"_a,
           "profile"_a, "contiguous_padding"_a);
}

void translate_failure(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const SampleFailed& failed) {
    const nb::object type = nb::module_::import_("anabranch._errors").attr("SampleError");
    PyErr_SetObject(type.ptr(), to_str(failed.what()).ptr());
  }
}

}  // namespace

void bind_loader(nb::module_& module) {
  nb::register_exception_translator(translate_failure);
  bind_options(module);
  nb::class_<Loader::Pass>(module, "Pass")
      .def_prop_ro("epoch", &Loader::Pass::epoch)
      .def_prop_ro("position", &Loader::Pass::position)
      .def_prop_ro("dropped", &Loader::Pass::dropped)
      .def("skipped", [](const Loader::Pass& self, size_t first) {
        nb::list found;
        for (size_t i = first; i < self.skipped().size(); ++i)
          found.append(nb::make_tuple(self.skipped()[i].id, to_str(self.skipped()[i].message)));
        return found;
      });
  using Self = const PythonLoader&;
  nb::class_<PythonLoader>(module, "Loader")
      .def(nb::init<const Program&, const SourceHandle&, LoaderOptions, const std::string&, int,
                    const std::string&, bool, const DecodeOptions&>())
      .def("is_at_end", &PythonLoader::is_at_end)
      .def("get_next_pass_state", [](Self self) { return self.get()->get_next_pass_state(); })
      .def("close", &PythonLoader::close)
      .def("next", &PythonLoader::next)
      .def_prop_ro("device", &PythonLoader::device)
      .def_prop_ro("epoch", [](Self self) { return self.get()->epoch(); })
      .def("size", [](Self self) { return self.get()->size(); })
      .def("start", [](Self self) { return self.get()->start(); })
      .def("set_epoch", [](Self self, uint32_t epoch) { self.get()->set_epoch(epoch); })
      .def("set_parameters",
           [](Self self, const Parameters& changes) { self.get()->set_parameters(changes); })
      .def("stats",
           [](Self self) {
             const Stats stats = self.get()->stats();
             return nb::make_tuple(to_json(stats), to_str(to_text(stats)));
           })
      .def("reset_stats", [](Self self) { self.get()->reset_stats(); })
      .def("write_trace",
           [](Self self, const std::filesystem::path& file) { self.get()->write_trace(file); })
      .def("state_dict", [](Self self) { return self.get()->state_dict(); })
      .def("load_state_dict",
           [](Self self, const std::string& state) { self.get()->load_state_dict(state); });
  module.def("count_static_outputs", [](const Program& self) {
    return std::ranges::count_if(self.program.outputs,
                                 [](const ir::Field& output) { return output.type.is_static(); });
  });
}

}  // namespace ab::python
