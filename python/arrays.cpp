#include "python/arrays.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <cstring>
#include <format>

#include "frontend/value.h"
#include "ir/evaluate.h"
#include "python/dtypes.h"
#include "python/threads.h"
#include "runtime/handover.h"

namespace ab::python {
namespace {

using namespace nb::literals;

/// Samples along the first axis. A ragged one holds arrays, and is not one itself.
struct Array {
  Column column;
  size_t size;
  int gpu;
  bool is_scalar = false;  ///< one number, with no axis

  bool is_ragged() const { return !column.type.is_static(); }

  std::vector<size_t> shape() const {
    if (is_ragged())
      throw nb::buffer_error("the samples differ in size, so take them one at a time");
    std::vector<size_t> extents(column.type.shape.begin(), column.type.shape.end());
    if (!is_scalar) extents.insert(extents.begin(), size);
    return extents;
  }

  template <class Framework>
  nb::object view(const Column& source) const {
    static const int64_t kNothing = 0;  // since a consumer may take null for no array
    const std::vector<size_t> extents = shape();
    const nb::capsule owner(new auto(source.owner), [](void* held) noexcept {
      delete static_cast<std::shared_ptr<const void>*>(held);
    });
    const void* data = source.data || source.on_device ? source.data : &kNothing;
    return nb::ndarray<Framework>(const_cast<void*>(data), extents.size(), extents.data(), owner,
                                  nullptr, to_dlpack(source.type.dtype), device().first,
                                  device().second)
        .cast(nb::rv_policy::reference);
  }

  std::pair<int, int> device() const {
    return column.on_device ? std::pair(nb::device::cuda::value, gpu)
                            : std::pair(nb::device::cpu::value, 0);
  }

  Array copy_on_host() const {
    const auto bytes = std::make_shared<std::vector<std::byte>>(size * column.type.bytes());
    without_gil([&] {
      if (column.on_device) download(bytes->data(), column.data, bytes->size(), gpu);
      if (!column.on_device && !bytes->empty())
        std::memcpy(bytes->data(), column.data, bytes->size());
    });
    return {{column.type, bytes->data(), {}, false, bytes}, size, gpu, is_scalar};
  }

  nb::object numpy() const {
    shape();
    if (column.on_device) return copy_on_host().numpy();
    // The buffer protocol would give np.ulonglong, which PyTorch does not take for np.uint64.
    if (column.type.dtype == DType::U64) return view<nb::numpy>(column).attr("view")("uint64");
    if (column.type.dtype != DType::BF16) return view<nb::numpy>(column);
    std::vector<float> wide(size * column.type.bytes() / 2);
    for (size_t i = 0; i < wide.size(); ++i) {
      wide[i] = ir::to_float(ir::evaluate(ir::Opcode::Cast, DType::BF16, DType::F32,
                                          ir::read_scalar(DType::BF16, column.data, i)));
    }
    return Array{Column::of({DType::F32, column.type.shape}, std::move(wide)), size, gpu, is_scalar}
        .numpy();
  }

  nb::object wrapped() const {
    return column.on_device || is_ragged() || column.type.dtype == DType::BF16 ? nb::cast(*this)
                                                                               : numpy();
  }

  size_t length() const {
    if (is_scalar) throw nb::type_error("a scalar has no length");
    return size;
  }

  Array row(int64_t index) const {
    if (index < 0) index += static_cast<int64_t>(size);
    if (index < 0 || static_cast<size_t>(index) >= length())
      throw nb::index_error("there is no such sample");
    const View view = column.row(index);
    const int rank = column.type.rank();
    const Type type{column.type.dtype,
                    Shape(view.extents.begin() + (rank > 0), view.extents.begin() + rank)};
    return {{type, view.data, {}, column.on_device, column.owner},
            rank == 0 ? 1 : size_t(view.extents[0]),
            gpu,
            rank == 0};
  }

  nb::object dlpack(std::optional<intptr_t> stream, nb::handle max_version,
                    std::optional<std::pair<int, int>> dl_device, std::optional<bool> copy) const {
    const bool to_host = dl_device && dl_device->first == nb::device::cpu::value;
    if (to_host && column.on_device && copy != false)
      return copy_on_host().dlpack({}, max_version, {}, {});
    if (copy == true && !column.on_device)
      return copy_on_host().dlpack({}, max_version, dl_device, {});
    // The elements are complete already, so only their reuse has to wait for the consumer.
    constexpr intptr_t kLegacyStream = 1;
    const Column lent = lend(column, gpu, std::max(stream.value_or(kLegacyStream), kLegacyStream));
    return view<nb::array_api>(lent).attr("__dlpack__")("max_version"_a = max_version,
                                                        "dl_device"_a = dl_device, "copy"_a = copy);
  }
};

}  // namespace

nb::object to_python(const Column& column, size_t size, int gpu) {
  return Array{column, size, gpu}.wrapped();
}

nb::dict to_python(const Columns& columns, size_t size, int gpu) {
  nb::dict batch;
  for (const auto& [name, column] : columns) batch[name.c_str()] = to_python(column, size, gpu);
  return batch;
}

nb::object to_python(const HostTensor& tensor) {
  return Array{{tensor.type, tensor.data}, 1, -1}.copy_on_host().row(0).numpy();
}

void bind_arrays(nb::module_& module) {
  nb::class_<Array>(
      module, "Array",
      "An output that NumPy cannot show as it is: on a GPU, ragged or bfloat16. It speaks DLPack.")
      .def("__len__", &Array::length)
      .def("__getitem__",
           [](const Array& self, int64_t index) { return self.row(index).wrapped(); })
      .def("__dlpack_device__", &Array::device)
      .def("__dlpack__", &Array::dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def(
          "__array__",
          [](nb::handle self, nb::handle dtype, std::optional<bool> copy) {
            if (copy == false) throw nb::value_error("NumPy cannot show this array without a copy");
            return call_python(nb::module_::import_("anabranch._arrays").attr("to_numpy"),
                               nb::make_tuple(self, dtype));
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("numpy", &Array::numpy, "The elements in host memory. bfloat16 becomes float32.")
      .def_prop_ro("is_ragged", &Array::is_ragged)
      .def_prop_ro("shape",
                   [](const Array& self) {
                     nb::list extents;
                     if (!self.is_scalar) extents.append(self.size);
                     for (const int32_t extent : self.column.type.shape)
                       extents.append(extent == kDynamic ? nb::none() : nb::cast(extent));
                     return nb::tuple(extents);
                   })
      .def_prop_ro("dtype",
                   [](const Array& self) { return std::string(info(self.column.type.dtype).name); })
      .def_prop_ro("device",
                   [](const Array& self) {
                     return self.column.on_device ? std::format("cuda:{}", self.gpu) : "cpu";
                   })
      .def("__repr__", [](nb::handle self) {
        return nb::str("Array(shape={}, dtype={}, device={})")
            .format(self.attr("shape"), self.attr("dtype"), self.attr("device"));
      });
}

}  // namespace ab::python
