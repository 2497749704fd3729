#include "ir/batch.h"

#include <algorithm>
#include <cmath>
#include <format>

#include "ir/arithmetic.h"
#include "ir/evaluate.h"
#include "ir/formatting.h"

namespace ab {
namespace {

void check_rows(const ir::Field& field, const Column& column) {
  for (size_t row = 0; row < column.ragged.size(); ++row) {
    const View& view = column.ragged[row];
    int64_t elements = 1;
    for (int axis = 0; axis < field.type.rank(); ++axis) {
      const int32_t extent = view.extents[axis], fixed = field.type.shape[axis];
      elements *= extent;
      if (extent < 0 || (fixed != kDynamic && extent != fixed) || elements > kMaxElements) {
        throw Error(std::format(
            "field '{}': sample {} has extents [{}], which do not fit {} and the limit of 2^30 "
            "elements",
            field.name, row,
            join_formatted(view.extents | std::views::take(field.type.rank()), ","),
            to_string(field.type)));
      }
    }
  }
}

}  // namespace

int64_t byte_size(const Type& type, const Extents& extents) {
  int64_t total = info(type.dtype).size;
  for (int axis = 0; axis < type.rank(); ++axis) total *= extents[axis];
  return total;
}

View Column::row(size_t index) const {
  if (!type.is_static()) return ragged.at(index);
  View view{static_cast<const std::byte*>(data) + index * type.bytes()};
  std::copy(type.shape.begin(), type.shape.end(), view.extents.begin());
  return view;
}

uint64_t Inputs::key(size_t row) const {
  return math::sample_key(seed, epoch, ids[row], occurrences.empty() ? 0 : occurrences[row]);
}

std::vector<ir::Scalar> bind_parameters(const std::vector<ir::Parameter>& parameters,
                                        const Inputs& inputs) {
  std::vector<ir::Scalar> values;
  std::vector<std::string> names;
  for (const ir::Parameter& parameter : parameters) {
    values.push_back(parameter.fallback);
    names.push_back(parameter.name);
  }
  for (const auto& [name, value] : inputs.parameters) {
    const size_t index = std::ranges::find(names, name) - names.begin();
    if (index == names.size()) {
      throw Error(std::format("there is no parameter '{}'; the pipeline has [{}]", name,
                              join_formatted(names, ", ")));
    }
    const DType dtype = parameters[index].dtype;
    constexpr double kExact = 0x1p53;
    if (dtype == DType::Bool && value != 0 && value != 1) {
      throw Error(
          std::format("parameter '{}' takes true or false, not {}", name, format_float(value)));
    }
    if (is_integer(dtype) && (value != std::floor(value) || std::abs(value) >= kExact)) {
      throw Error(
          std::format("parameter '{}' takes a whole number below 2^53, not {}\n"
                      "  help: a default with a decimal point makes it a float",
                      name, format_float(value)));
    }
    values[index] = ir::from_double(dtype, value);
  }
  return values;
}

std::vector<const Column*> bind_fields(const std::vector<ir::Field>& fields, const Inputs& inputs) {
  if (inputs.size() > kMaxElements) throw Error("a batch holds at most 2^30 samples");
  if (!inputs.occurrences.empty() && inputs.occurrences.size() != inputs.size()) {
    throw Error(std::format("{} occurrences for {} ids", inputs.occurrences.size(), inputs.size()));
  }
  std::vector<const Column*> columns;
  for (const ir::Field& field : fields) {
    const auto entry = inputs.fields.find(field.name);
    if (entry == inputs.fields.end()) throw Error(std::format("field '{}' is missing", field.name));
    const Column& column = entry->second;
    if (!field.type.accepts(column.type)) {
      throw Error(std::format("field '{}' is {}, but the pipeline takes {}", field.name,
                              to_string(column.type), to_string(field.type)));
    }
    if (!column.type.is_static() && column.ragged.size() != inputs.size()) {
      throw Error(std::format("field '{}' has {} samples, but there are {} ids", field.name,
                              column.ragged.size(), inputs.size()));
    }
    check_rows(field, column);
    columns.push_back(&column);
  }
  return columns;
}

}  // namespace ab
