#include <nanobind/ndarray.h>

#include <format>

#include "frontend/value.h"
#include "ops/image.h"
#include "python/arrays.h"
#include "python/dtypes.h"
#include "python/threads.h"
#include "runtime/handover.h"

namespace ab::python {
namespace {

/// The last extent of the samples in a list is part of their type if it is at most this, and the
/// same in all. It is then taken for channels or coordinates.
constexpr int32_t kMaxFixedExtent = 32;

nb::object call_helper(const char* name, nb::handle argument) {
  return call_python(nb::module_::import_("anabranch._arrays").attr(name),
                     nb::make_tuple(argument));
}

/// A dense array of a dtype that the IR has.
struct Imported {
  DType dtype;
  std::vector<int64_t> shape;
  const void* data;
  int gpu;
  std::shared_ptr<const void> owner;
};

std::optional<Imported> import_as_it_is(nb::handle object) {
  if (PyBytes_Check(object.ptr())) {
    return Imported{DType::U8,
                    {PyBytes_Size(object.ptr())},
                    PyBytes_AsString(object.ptr()),
                    -1,
                    hold(nb::borrow(object))};
  }
  nb::ndarray<nb::ro, nb::c_contig> array;
  if (!nb::try_cast(object, array, false)) return std::nullopt;
  const std::optional<DType> dtype = from_dlpack(array.dtype());
  const int place = array.device_type();
  const bool on_gpu = place == nb::device::cuda::value || place == nb::device::cuda_managed::value;
  if (!dtype ||
      (!on_gpu && place != nb::device::cpu::value && place != nb::device::cuda_host::value) ||
      reinterpret_cast<uintptr_t>(array.data()) % info(*dtype).size != 0) {
    return std::nullopt;
  }
  return Imported{*dtype,
                  {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                  array.data(),
                  on_gpu ? array.device_id() : -1,
                  hold_value(array)};
}

Imported import_array(nb::handle object) {
  std::optional<Imported> array = import_as_it_is(object);
  // An array on a GPU is asked for again, so that its producer orders it with the default stream.
  if (!array || array->gpu >= 0) array = import_as_it_is(call_helper("conform", object));
  if (!array)
    throw Error(std::format("{} cannot be read as an array", nb::inst_name(object).c_str()));
  return *std::move(array);
}

/// The type of the axes from `first` on.
Type type_of(const Imported& array, size_t first) {
  Type type{array.dtype};
  double elements = 1;
  for (size_t axis = first; axis < array.shape.size(); ++axis) {
    elements *= std::max<int64_t>(array.shape[axis], 1);
    type.shape.push_back(static_cast<int32_t>(array.shape[axis]));
  }
  if (type.rank() > kMaxRank || elements > kMaxElements)
    throw Error(std::format("a sample has more than {} axes or 2^30 elements", kMaxRank));
  return type;
}

Field dense_field(const Imported& array) {
  if (array.shape.empty()) throw Error("it has no axis for the batch");
  return {{type_of(array, 1), array.data, {}, array.gpu >= 0, array.owner},
          size_t(array.shape[0]),
          array.gpu};
}

Field ragged_field(const nb::list& samples) {
  const auto owners = std::make_shared<std::vector<std::shared_ptr<const void>>>();
  Field field{{}, samples.size()};
  Type& type = field.column.type;
  bool all_channels_first = true;
  for (const nb::handle sample : samples) {
    const Imported array = import_array(sample);
    const Type own = type_of(array, 0);
    if (owners->empty()) {
      type = {own.dtype, Shape(own.rank(), kDynamic)};
      if (own.rank() > 1 && own.shape.back() <= kMaxFixedExtent)
        type.shape.back() = own.shape.back();
      field.gpu = array.gpu;
    }
    if (own.dtype != type.dtype || own.rank() != type.rank() || own.is_scalar())
      throw Error(std::format("sample {} is {}, but sample 0 is {}", owners->size(), describe(own),
                              describe(type)));
    if (array.gpu != field.gpu) throw Error("its samples are on different devices");
    if (own.shape.back() != type.shape.back()) type.shape.back() = kDynamic;
    all_channels_first = all_channels_first && seems_channels_first(own);
    View& view = field.column.ragged.emplace_back(View{array.data});
    std::ranges::copy(own.shape, view.extents.begin());
    owners->push_back(array.owner);
  }
  if (all_channels_first && !type.is_scalar()) type.shape.back() = kDynamic;  // it is a width
  field.column.on_device = field.gpu >= 0;
  field.column.owner = owners;
  return field;
}

}  // namespace

std::shared_ptr<const nb::object> hold(nb::object object) { return hold_value(std::move(object)); }

Field to_field(nb::handle samples, const std::string& name) {
  try {
    std::optional<Imported> whole =
        PyBytes_Check(samples.ptr()) ? std::nullopt : import_as_it_is(samples);
    if (whole && whole->gpu < 0) return dense_field(*whole);
    const nb::object sorted = call_helper("batch_or_list", samples);
    const Field field = nb::isinstance<nb::list>(sorted)
                            ? ragged_field(nb::borrow<nb::list>(sorted))
                            : dense_field(import_array(sorted));
    if (field.gpu >= 0) without_gil([&] { await_default_stream(field.gpu); });
    return field;
  } catch (const Error& error) {
    throw Error(std::format("field '{}': {}", name, error.what()));
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_ValueError)) throw;
    throw Error(std::format("field '{}': {}", name, nb::str(error.value()).c_str()));
  }
}

HostTensor to_host_tensor(nb::handle value) {
  const Imported array = import_array(value);
  if (array.gpu >= 0) throw Error("the array is on a GPU, not in host memory");
  return {type_of(array, 0), array.data, array.owner};
}

}  // namespace ab::python
