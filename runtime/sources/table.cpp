#include "runtime/sources/table.h"

#include <strings.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <format>

#include "ir/evaluate.h"
#include "ir/text.h"

namespace ab {
namespace {

using Kind = ColumnSpec::Kind;
constexpr std::string_view kSpace = " \t\r\n";

template <class T, class... Base>
bool parse_all(std::string_view text, T& value, Base... base) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end();
}

ir::Scalar parse_number(std::string_view text, DType dtype, char decimal) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (is_float(dtype)) {
    std::string swapped;
    if (decimal != '.') {
      swapped = text;
      for (char& c : swapped) c = c == decimal ? '.' : c == '.' ? decimal : c;
      text = swapped;
    }
    double value = 0;
    if (parse_all(text, value)) {
      const ir::Scalar rounded = ir::from_double(dtype, value);
      if (std::isinf(ir::to_double(dtype, rounded)) == std::isinf(value)) return rounded;
    }
  } else {
    if (dtype == DType::Bool &&
        (equal_in_any_case(text, "true") || equal_in_any_case(text, "false")))
      return text.size() == 4;
    // Data frames write "260.0" in a column of integers that has gaps. "1.000" may be a thousand.
    if (const size_t point = text.find(decimal);
        point != text.npos && text.size() != point + 4 &&
        text.find_first_not_of('0', point + 1) == text.npos) {
      text = text.substr(0, point);
    }
    if (uint64_t large = 0; dtype == DType::U64 && parse_all(text, large))
      return static_cast<ir::Scalar>(large);
    int64_t value = 0;
    if (parse_all(text, value) && value >= info(dtype).min && value <= info(dtype).max)
      return value;
  }
  throw Error(std::format("is not a number that {} holds", info(dtype).name));
}

void append(std::string& bytes, DType dtype, ir::Scalar value) {
  int64_t element = 0;
  ir::write_scalar(dtype, &element, 0, value);
  bytes.append(reinterpret_cast<const char*>(&element), info(dtype).size);
}

/// Elements in one step along the axis before `axis`.
int64_t elements_from(const Type& type, size_t axis) {
  int64_t count = 1;
  for (; axis < type.shape.size(); ++axis) count *= type.shape[axis];
  return count;
}

/// Returns whether `text` is also a list of numbers with decimal commas, such as "1,5 2,5". For
/// integers, that is a list with thousands separators, such as "1,500 2,500".
bool has_ambiguous_commas(std::string_view text, DType dtype) {
  if (!text.contains(',') || text.find_first_of("[.") != text.npos) return false;
  if (!is_float(dtype) && text.find_first_of(kSpace) == text.npos) return false;
  for (size_t begin = 0; (begin = text.find_first_not_of(kSpace, begin)) != text.npos;) {
    const std::string_view word = text.substr(begin, text.find_first_of(kSpace, begin) - begin);
    begin += word.size();
    const size_t comma = word.find(',');
    if (comma == word.npos) continue;
    const std::string_view fraction = word.substr(comma + 1);
    if (comma == 0 || fraction.empty() || fraction.find_first_not_of("0123456789") != word.npos ||
        (!is_float(dtype) && fraction.size() != 3)) {
      return false;
    }
  }
  return true;
}

/// Numbers with commas or spaces between them, flat or nested in brackets as in JSON. With decimal
/// commas, only spaces separate those that are not in brackets.
void parse_tensor(std::string_view text, const Type& type, char decimal, std::string& bytes) {
  // A static shape shows by its element count which reading is right.
  if (decimal == '.' && !type.is_static() && has_ambiguous_commas(text, type.dtype)) {
    throw Error(
        "is ambiguous: a comma may separate two numbers, or be part of one\n  help: write a JSON "
        "array, or set decimal to \",\" for decimal commas");
  }
  if (text.starts_with('[')) decimal = '.';
  const std::string_view ends = decimal == ',' ? "[] \t\r\n" : "[], \t\r\n", gaps = ends.substr(2);
  int64_t count = 0;
  std::vector<int64_t> opened;
  bool fits = true;
  for (size_t at = 0; (at = text.find_first_not_of(gaps, at)) != text.npos && fits;) {
    const size_t end = std::min(text.find_first_of(ends, at), text.size());
    if (end > at) {
      append(bytes, type.dtype, parse_number(text.substr(at, end - at), type.dtype, decimal));
      ++count;
    } else if (text[at] == '[') {
      opened.push_back(count);
      fits = std::ssize(opened) <= type.rank();
    } else {
      fits = opened.size() == 1 ||
             (opened.size() > 1 && count - opened.back() == elements_from(type, opened.size() - 1));
      if (fits) opened.pop_back();
    }
    at = std::max(end, at + 1);
  }
  if (!fits || !opened.empty() ||
      (type.is_static() ? count != elements_from(type, 0) : count % elements_from(type, 1) != 0)) {
    throw Error("does not have the shape of " + to_string(type));
  }
}

Column gather_ragged(const Type& type, const PackedStrings& cells, std::span<const int64_t> ids) {
  Column column{type};
  const size_t row_bytes = elements_from(type, 1) * info(type.dtype).size;
  for (const int64_t id : ids) {
    View& view = column.ragged.emplace_back(View{cells[id].data()});
    std::ranges::copy(type.shape, view.extents.begin());
    view.extents[0] = static_cast<int32_t>(cells[id].size() / row_bytes);
  }
  return column;
}

}  // namespace

bool equal_in_any_case(std::string_view a, std::string_view b) {
  return a.size() == b.size() && strncasecmp(a.data(), b.data(), a.size()) == 0;
}

ColumnSpec::ColumnSpec(std::string field, std::string_view text, std::vector<std::string> names)
    : name(std::move(field)), from(std::move(names)) {
  if (from.empty()) from = {name};
  if (text == "file" || text == "text") {
    kind = text == "file" ? Kind::File : Kind::Text;
    type = {DType::U8, {kDynamic}};
  } else if (text == "hex") {
    kind = Kind::Hex;
    type = {DType::I64};
  } else if (const std::optional<Type> parsed = ir::parse_type(text)) {
    type = *parsed;
    double elements = 1;
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (axis == 0 && type.shape[0] == kDynamic) continue;
      elements *= type.shape[axis];
      if (elements < 1 || elements > kMaxElements) {
        throw Error(
            "only a column's first extent may be '?', and the rest must make 1 to 2^30 elements");
      }
    }
  } else {
    throw Error(std::format(
        "there is no column type '{}'\n  help: use file, text, hex, bool, uint8, int8, uint16, "
        "int16, uint32, int32, uint64, int64, float32, float64, or a tensor such as float32[?,4]",
        text));
  }
}

Table::Table(const std::vector<ColumnSpec>& specs, char decimal) : decimal_(decimal) {
  if (specs.empty()) throw Error("at least one column must be declared");
  for (const ColumnSpec& spec : specs) columns_.push_back({spec});
}

std::vector<ir::Field> Table::optional_fields(const std::vector<ColumnSpec>& specs) {
  std::vector<ir::Field> fields;
  for (const ColumnSpec& spec : specs)
    fields.insert(fields.end(), {{spec.name, spec.type}, {spec.name + '?', {DType::Bool}}});
  return fields;
}

std::vector<ir::Field> Table::fields() const {
  std::vector<ir::Field> fields;
  for (const Stored& column : columns_) {
    fields.push_back({column.spec.name, column.spec.type});
    if (column.has_gaps) fields.push_back({column.spec.name + '?', {DType::Bool}});
  }
  return fields;
}

void Table::add(size_t index, std::string_view text) {
  Stored& column = columns_[index];
  const auto& [name, from, kind, type] = column.spec;
  if (kind == Kind::Number || kind == Kind::Hex) {
    text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
    text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  }
  column.present.push_back(!text.empty());
  column.has_gaps |= text.empty();
  std::string& bytes = type.is_static() ? column.dense : (scratch_ = "");
  try {
    if (text.size() > kMaxElements) throw Error("is longer than 2^30 bytes");
    if (text.empty()) {
      bytes.append(type.is_static() ? type.bytes() : 0, '\0');
    } else if (kind == Kind::Hex) {
      uint64_t value = 0;
      if (!parse_all(text.substr(equal_in_any_case(text.substr(0, 2), "0x") ? 2 : 0), value, 16))
        throw Error("is not a number of up to 16 hexadecimal digits");
      append(bytes, type.dtype, static_cast<int64_t>(value));
    } else if (kind != Kind::Number) {
      bytes = text;
    } else if (type.is_scalar()) {
      append(bytes, type.dtype, parse_number(text, type.dtype, decimal_));
    } else {
      parse_tensor(text, type, decimal_, bytes);
    }
  } catch (const Error& error) {
    const bool comma = type.is_scalar() && decimal_ == '.' && text.contains(',');
    throw Error(std::format(
        "column '{}': '{:.60}' {}{}", name, text, error.what(),
        comma ? "\n  help: set decimal to \",\" for decimal commas; leave out those of thousands"
              : ""));
  }
  if (!type.is_static()) column.ragged.push_back(bytes);
}

const Table::Stored& Table::find(std::string_view name) const {
  if (name.ends_with('?')) name.remove_suffix(1);
  for (const Stored& column : columns_) {
    if (column.spec.name == name) return column;
  }
  throw Error(std::format("there is no column '{}'", name));
}

Samples Table::read(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const {
  std::vector<ir::Field> files, others;
  for (const ir::Field& field : wanted) {
    const bool is_file = find(field.name).spec.kind == Kind::File && !field.name.ends_with('?');
    (is_file ? files : others).push_back(field);
  }
  Samples samples = read_each(ids, files, [&](int64_t id, const ir::Field& field) {
    const std::string_view cell = find(field.name).ragged[id];
    return Cell::of_bytes(cell.empty() ? "" : fetch(cell));
  });
  std::vector<int64_t> kept;
  if (!samples.failures.empty()) {
    kept.assign(ids.begin(), ids.end());
    erase_failed(kept, samples.failures);
    ids = kept;
  }
  for (const auto& [name, type] : others) {
    const Stored& column = find(name);
    samples.columns[name] = name.ends_with('?') ? gather({type, column.present.data()}, ids)
                            : type.is_static()  ? gather({type, column.dense.data()}, ids)
                                                : gather_ragged(type, column.ragged, ids);
  }
  return samples;
}

}  // namespace ab
