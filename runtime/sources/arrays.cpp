#include "runtime/sources/arrays.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "frontend/tensor.h"
#include "frontend/tracer.h"
#include "runtime/device.h"

namespace ab {

namespace {

/// Version 1 checkpoints hash float64 elements as float32, and uint32 elements as int64.
uint64_t hash_row(const Column& column, size_t row, uint64_t seed) {
  const auto hash_as = [&]<class To>(const auto& elements, To) {
    const auto converted =
        elements | std::views::transform([](auto x) { return static_cast<To>(x); });
    return stable_hash(bytes_of(std::ranges::to<std::vector>(converted)), seed);
  };
  if (column.type.dtype == DType::F64) return hash_as(column.values<double>(row), float{});
  if (column.type.dtype == DType::U32) return hash_as(column.values<uint32_t>(row), int64_t{});
  return stable_hash(bytes_of(column.values<char>(row)), seed);
}

}  // namespace

uint64_t sampled_fingerprint(const Source& source, std::span<const ir::Field> fields) {
  constexpr size_t kRows = 64;
  std::vector<int64_t> ids;
  const size_t count = std::min(kRows, source.size());
  for (size_t i = 0; i < count; ++i) ids.push_back(static_cast<int64_t>(i * source.size() / count));
  const Samples samples = source.read(ids, fields);
  uint64_t hash = 0;
  for (const auto& [name, column] : samples.columns) {
    for (size_t row = 0; row < count - samples.failures.size(); ++row)
      hash = hash_row(column, row, hash);
  }
  return hash;
}

Arrays::Arrays(Columns columns, size_t size, int gpu)
    : columns_(std::move(columns)), size_(size), gpu_(gpu) {
  if (size == 0 || columns_.empty()) throw Error("the arrays have no samples");
  std::vector<ir::Field> on_host;
  for (const auto& [name, column] : columns_) {
    if (!column.type.is_static() && column.ragged.size() != size)
      throw Error(std::format("'{}' has {} samples, not {}", name, column.ragged.size(), size));
    if (!column.on_device) on_host.push_back({name, column.type});
  }
  fingerprint_ = sampled_fingerprint(*this, on_host);
}

std::vector<ir::Field> Arrays::fields() const {
  std::vector<ir::Field> fields;
  for (const auto& [name, column] : columns_) fields.push_back({name, column.type});
  return fields;
}

/// A pipeline does it, which takes each row where it lies and gives it a fixed extent.
Column Arrays::gather_on_device(const Column& column, std::span<const int64_t> ids) const {
  const DType dtype = column.type.dtype;
  const auto elements = static_cast<int32_t>(column.type.bytes() / info(dtype).size);
  Column rows{{dtype, {kDynamic}}, nullptr, {}, true};
  for (const int64_t id : ids) rows.ragged.push_back({column.row(id).data, {elements}});
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Executor>& copier = copiers_[to_string(column.type)];
  if (!copier) {
    const auto copy = [&](const Values& fields) {
      const auto element = [&](const Values& index) { return unchecked::load(fields[0], index); };
      return NamedValues{{"rows", generate({elements}, element)}};
    };
    copier = compile(trace({{"rows", rows.type}}, copy), {std::format("cuda:{}", gpu_)});
  }
  Column result =
      copier->run({{{"rows", std::move(rows)}}, {ids.begin(), ids.end()}}).columns.at("rows");
  result.type = column.type;
  return result;
}

Samples Arrays::read(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const {
  Samples samples;
  const bool is_range = consecutive(ids);
  for (const ir::Field& field : wanted) {
    const Column& column = columns_.at(field.name);
    Column& rows = samples.columns[field.name];
    if (column.type.is_static() && is_range) {
      // A slice needs only its first row, which saves a scan of `ids` for each column.
      rows = gather(column, ids.first(std::min<size_t>(ids.size(), 1)));
    } else if (column.type.is_static() && column.on_device) {
      rows = gather_on_device(column, ids);
    } else {
      rows = gather(column, ids);
    }
  }
  return samples;
}

}  // namespace ab
