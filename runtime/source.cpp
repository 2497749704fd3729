#include "runtime/source.h"

#include <tbb/parallel_for.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>

#include "codegen/cancellation.h"
#include "ir/sample_result.h"

namespace ab {

Columns Source::read_all(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const {
  Samples samples = read(ids, wanted);
  if (samples.failures.empty()) return std::move(samples.columns);
  throw SampleFailed(explain(ids[samples.failures[0].row], samples.failures[0]));
}

std::string Source::explain(int64_t id, const Failure& failure) const {
  const std::string name = describe(id) + ": ";
  return (failure.cause.starts_with(name) ? "" : name) + failure.cause +
         (failure.loc.empty() ? "" : "\n  at " + failure.loc);
}

std::vector<ir::Field> with_sample_id(std::vector<ir::Field> fields) {
  if (std::ranges::contains(fields, kSampleId, &ir::Field::name))
    throw Error("a source cannot have a field 'sample_id': that name receives each sample's id");
  fields.push_back({kSampleId, {DType::I64}});
  return fields;
}

uint64_t stable_hash(std::string_view bytes, uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed);
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

Cell Cell::of_bytes(std::string bytes) {
  const auto size = static_cast<int32_t>(bytes.size());
  return {std::move(bytes), {size}};
}

Samples read_each(std::span<const int64_t> ids, std::span<const ir::Field> fields,
                  const std::function<Cell(int64_t id, const ir::Field&)>& read) {
  if (fields.empty()) return {};
  const auto cells = std::make_shared<std::vector<Cell>>(ids.size() * fields.size());
  std::vector<SampleResult<void>> results(ids.size());
  const std::stop_token token = CancellationScope::get_token();
  tbb::parallel_for(size_t{0}, ids.size(), [&](size_t row) {
    throw_if_cancelled(token);
    results[row] = catch_sample_error([&] {
      for (size_t i = 0; i < fields.size(); ++i)
        (*cells)[i * ids.size() + row] = read(ids[row], fields[i]);
    });
  });
  Samples samples;
  for (size_t row = 0; row < ids.size(); ++row) {
    if (!results[row]) samples.failures.push_back({row, {}, results[row].error()});
  }
  for (size_t i = 0; i < fields.size(); ++i) {
    const Type& type = fields[i].type;
    std::vector<char> dense;
    std::vector<View> views;
    for (size_t row = 0; row < ids.size(); ++row) {
      const Cell& cell = (*cells)[i * ids.size() + row];
      if (!results[row]) continue;
      if (type.is_static()) {
        dense.append_range(cell.bytes);
      } else {
        views.push_back({cell.bytes.data(), cell.extents});
      }
    }
    samples.columns[fields[i].name] = type.is_static()
                                          ? Column::of(type, std::move(dense))
                                          : Column{type, nullptr, std::move(views), false, cells};
  }
  return samples;
}

bool consecutive(std::span<const int64_t> rows) {
  return std::ranges::adjacent_find(rows, [](int64_t a, int64_t b) { return b != a + 1; }) ==
         rows.end();
}

Column gather(const Column& column, std::span<const int64_t> rows) {
  Column result{column.type, nullptr, {}, column.on_device, column.owner};
  if (!column.type.is_static()) {
    for (const int64_t row : rows) result.ragged.push_back(column.ragged[row]);
    return result;
  }
  if (consecutive(rows)) {
    result.data = column.row(rows.empty() ? 0 : rows[0]).data;
    return result;
  }
  const size_t size = column.type.bytes();
  const std::shared_ptr<char[]> copy(new char[rows.size() * size]);
  const auto copy_all = [&](auto bytes) {
    tbb::parallel_for(tbb::blocked_range<size_t>(0, rows.size(), 16384 / (size + 1) + 1),
                      [&](const tbb::blocked_range<size_t>& range) {
                        const char* from = static_cast<const char*>(column.data);
                        for (size_t i = range.begin(); i < range.end(); ++i)
                          std::memcpy(copy.get() + i * bytes, from + rows[i] * bytes, bytes);
                      });
  };
  // A size that is known while compiling makes each copy one instruction.
  size == 4   ? copy_all(std::integral_constant<size_t, 4>())
  : size == 8 ? copy_all(std::integral_constant<size_t, 8>())
              : copy_all(size);
  return {column.type, copy.get(), {}, false, copy};
}

}  // namespace ab
