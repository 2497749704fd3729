#include "ops/records.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "frontend/control.h"
#include "frontend/tensor.h"
#include "frontend/tracer.h"
#include "ir/evaluate.h"
#include "ops/math.h"
#include "ops/xxh64.h"

namespace ab {
namespace {

using unchecked::load;

/// The most entries of a list that a scalar is compared with one by one.
constexpr size_t kMaxUnrolledEntries = 256;

void require_integers(const Value& x, std::string_view what) {
  if (is_float(x.dtype()))
    refuse(std::format("{} must be integers, not {}", what, describe(x.type())));
}

/// Fails the sample unless every element is true.
void require_all(const Value& condition, const std::string& message) {
  require(condition.rank() == 0 ? condition : sum(!condition) == 0, message);
}

/// A list of numbers or a vector, as `x` will search it.
class Table {
 public:
  /// A list of plain floats becomes a vector of `float_dtype`.
  Table(const Object& given, const Value& x, DType float_dtype, const std::string& what) {
    const DefaultFloatScope scope(float_dtype);
    if (given.get<List>() && x.rank() == 0 && given.list().size() <= kMaxUnrolledEntries) {
      entries_ = given.scalars(what);
      if (entries_.empty()) refuse(what + " must not be empty");
      return;
    }
    vector_ = given.value(what);
    if (vector_->rank() != 1) given.mismatch(what, "a list of numbers or a vector");
    require(size() > 0, what + " must not be empty");
  }

  Value size() const { return vector_ ? extent(*vector_, 0) : cast(entries_.size(), DType::I32); }
  /// The index must be in range.
  Value at(const Value& index) const {
    return vector_ ? load(*vector_, {index}) : choose(index, entries_);
  }

  /// The int32 count of leading entries for which `passes` holds. It must not hold for any later.
  Value count_leading(const std::function<Value(const Value&)>& passes) const {
    Value count = cast(0, DType::I32);
    for (const Value& entry : entries_) count = count + passes(entry);
    if (!vector_) return count;
    return fold(32, {count, size()}, [&](const Value&, const Values& range) {
      const Value middle = (range[0] + range[1]) >> 1, passed = passes(at(middle));
      const Value begin = where(passed, middle + 1, range[0]),
                  end = where(passed, range[1], middle);
      return Trip{begin < end, {begin, end}};
    })[0];
  }

  /// The int32 index of the last entry that equals `x`, or -1.
  Value find(const Value& x) const {
    Value index = cast(-1, DType::I32);
    for (size_t i = 0; i < entries_.size(); ++i) index = where(entries_[i] == x, i, index);
    if (!vector_) return index;
    const ir::Op* source = Tracer::current().builder.definition(vector_->ssa());
    if (source && source->data && is_integer(vector_->dtype()) && vector_->dtype() != DType::U64)
      return search_constant(*source, x);
    return fold(size(), {index}, [&](const Value& i, const Values& found) {
      return Trip{true, {where(at(i) == x, i, found[0])}};
    })[0];
  }

  void require_rising(const std::string& message) const {
    for (size_t i = 1; i < entries_.size(); ++i) require(entries_[i - 1] <= entries_[i], message);
    if (!vector_) return;
    require_all(generate({size() - 1}, [&](const Values& i) { return at(i[0]) <= at(i[0] + 1); }),
                message);
  }

 private:
  explicit Table(Value vector) : vector_(std::move(vector)) {}

  /// `find` by binary search, for a constant vector of integers, which is sorted while tracing.
  static Value search_constant(const ir::Op& constant, const Value& x) {
    const Type& type = constant.result().type();
    std::map<ir::Scalar, int32_t> last_indices;
    for (int32_t i = 0; i < type.shape[0]; ++i)
      last_indices[ir::read_scalar(type.dtype, constant.data->data(), i)] = i;
    const auto to_table = [](DType dtype, const auto& numbers) {
      const Type table_type{dtype, {static_cast<int32_t>(numbers.size())}};
      std::string bytes(table_type.bytes(), '\0');
      for (const auto [i, number] : std::views::enumerate(numbers))
        ir::write_scalar(dtype, bytes.data(), i, number);
      return Table(make_constant(table_type, std::move(bytes)));
    };
    const Table keys = to_table(type.dtype, std::views::keys(last_indices));
    const Value position =
        minimum(keys.count_leading([&](const Value& key) { return key < x; }), keys.size() - 1);
    return where(keys.at(position) == x,
                 to_table(DType::I32, std::views::values(last_indices)).at(position), -1);
  }

  Values entries_;
  std::optional<Value> vector_;
};

/// The dtype in which `x` is compared with plain floats.
DType get_comparison_dtype(const Value& x) {
  return get_arithmetic_dtype(get_fractional_dtype(x.dtype()));
}

void check_hash_arguments(const std::optional<Value>& buckets, const Value& seed,
                          std::string_view op) {
  require_integers(seed, std::format("'seed' of {}", op));
  if (!buckets) return;
  require_integers(*buckets, std::format("'buckets' of {}", op));
  require((*buckets > 0) & (*buckets <= int64_t{1} << 59),
          std::format("'buckets' of {} must be from 1 to 2^59", op));
}

}  // namespace

Object fill_missing(const Object& x, const Value& value) {
  if (x.is_none()) return value;
  const Value given = x.value("'x' of fill_missing");
  return is_float(given.dtype()) ? where(isnan(given), value, given) : given;
}

Value bucketize(const Value& x, const Object& boundaries, bool right) {
  const Table table(boundaries, x, get_comparison_dtype(x), "'boundaries' of bucketize");
  table.require_rising("'boundaries' of bucketize must rise");
  return map_elements({x}, [&](const Values& e) {
    // Negated, so that NaN comes after every boundary.
    const auto is_past = [&](const Value& boundary) {
      return !(right ? e[0] < boundary : e[0] <= boundary);
    };
    return cast(table.count_leading(is_past), DType::I64);
  });
}

Value bincount(const Value& x, const Value& minlength, std::optional<int> length) {
  if (x.rank() == 0) refuse("bincount takes a tensor, not a scalar");
  require_integers(x, "'x' of bincount");
  require_integers(minlength, "'minlength' of bincount");
  const int bins = length.value_or(info(x.dtype()).size == 1 ? 256 : kMaxBins);
  if (bins < 1 || bins > kMaxBins)
    refuse(std::format("'length' of bincount must be from 1 to {}", kMaxBins));
  if (info(x.dtype()).min < 0 || info(x.dtype()).max >= bins)
    require_all((x >= 0) & (x < bins), std::format("bincount takes values from 0 to {}", bins - 1));
  const Value counts = unchecked::count_bins(x, bins);
  const auto count = [&](const Value& bin) {
    return cast(at_clamped(counts, {0, bin}), DType::I64);
  };
  const auto used = [&] {
    return amax(
        generate({bins}, [&](const Values& i) { return where(count(i[0]) > 0, i[0] + 1, 0); }));
  };
  return generate({length ? Value(*length) : maximum(used(), minlength)},
                  [&](const Values& i) { return where(i[0] < bins, count(i[0]), 0); });
}

Value lookup(const Value& x, const Object& table, const Object& keys,
             const std::optional<Value>& fallback) {
  const Table entries(table, x, DType::F32, "'table' of lookup");
  Value index = x;
  if (keys.is_none()) {
    require_integers(x, "without 'keys', 'x' of lookup");
  } else {
    const Table known(keys, x, get_comparison_dtype(x), "'keys' of lookup");
    require(known.size() == entries.size(), "'keys' and 'table' of lookup must be equally long");
    index = map_elements({x}, [&](const Values& e) { return known.find(e[0]); });
  }
  const auto exists = [&](const Value& i) { return (i >= 0) & (i < entries.size()); };
  if (!fallback) require_all(exists(index), "lookup finds no entry, and has no 'default'");
  return map_elements({index}, [&](const Values& e) {
    const Value entry = entries.at(where(exists(e[0]), cast(e[0], DType::I32), 0));
    return fallback ? where(exists(e[0]), entry, *fallback) : entry;
  });
}

Value hash(const Value& x, const std::optional<Value>& buckets, const Value& seed) {
  require_integers(x, "'x' of hash");
  if (x.dtype() == DType::U8 && x.type().shape == Shape{kDynamic} && !is_version_1_spec()) {
    refuse(
        "hash would hash each byte of a uint8 vector of varying length, such as a text\n"
        "  help: hash_bytes(x) hashes the whole text; hash(astype(x, 'int64')) hashes each "
        "element");
  }
  check_hash_arguments(buckets, seed, "hash");
  return map_elements({x, seed}, [&](const Values& e) {
    const Value bits = xxh64::hash_word(cast(e[0], DType::I64), cast(e[1], DType::I64));
    return buckets ? xxh64::find_bucket(bits, cast(*buckets, DType::I64)) : bits;
  });
}

Value hash_bytes(const Value& data, const std::optional<Value>& buckets, const Value& seed) {
  if (data.dtype() != DType::U8 || data.rank() != 1)
    Object(data).mismatch("'data' of hash_bytes", "a text or a uint8 vector");
  check_hash_arguments(buckets, seed, "hash_bytes");
  const Value bits = xxh64::hash_vector(data, cast(seed, DType::I64));
  return buckets ? xxh64::find_bucket(bits, cast(*buckets, DType::I64)) : bits;
}

void register_records(Registry& registry) {
  registry.add({"fill_missing",
                {{"x"}, {"value"}},
                "x, with the value in place of None and of each NaN.",
                [](const Arguments& a) { return fill_missing(a[0].object, a[1].value()); }});
  registry.add(
      {"bucketize",
       {{"x"}, {"boundaries"}, {"right", false}},
       "How many of the rising boundaries are below x, or with right, at most x.",
       [](const Arguments& a) { return bucketize(a[0].value(), a[1].object, a[2].flag()); }});
  registry.add({"bincount",
                {{"x"}, {"minlength", 0}, {"length", Object()}},
                "Counts each value in a tensor of integers. length fixes the number of bins.",
                [](const Arguments& a) {
                  std::optional<int> length;
                  if (!a[2].object.is_none()) length = a[2].known_integer(1, kMaxBins);
                  return bincount(a[0].value(), a[1].scalar(), length);
                }});
  registry.add({"lookup",
                {{"x"}, {"table"}, {"keys", Object()}, {"default", Object()}},
                "The table's entry at index x or, with keys, beside the key that equals x. Where "
                "there is none, it gives the default or fails the sample.",
                [](const Arguments& a) {
                  return lookup(a[0].value(), a[1].object, a[2].object, a[3].scalar_if_given());
                }});
  registry.add(
      {"hash",
       {{"x"}, {"buckets", Object()}, {"seed", 0}},
       "XXH64 of each integer's 8 little-endian bytes, as int64. With buckets, the remainder "
       "of the unsigned hash. It is the same in every release. For text, use hash_bytes.",
       [](const Arguments& a) {
         return hash(a[0].value(), a[1].scalar_if_given(), a[2].value());
       }});
  registry.add(
      {"hash_bytes",
       {{"data"}, {"buckets", Object()}, {"seed", 0}},
       "XXH64 of a whole text or other uint8 vector, as one int64. With buckets, the remainder "
       "of the unsigned hash. It is the same in every release.",
       [](const Arguments& a) {
         const std::string* text = a[0].object.get<std::string>();
         const Value data =
             text ? make_constant({DType::U8, {static_cast<int32_t>(text->size())}}, *text)
                  : a[0].value();
         return hash_bytes(data, a[1].scalar_if_given(), a[2].scalar());
       }});
}

}  // namespace ab
