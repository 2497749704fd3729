#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/error.h"
#include "ir/type.h"

namespace ab::ir {

/// An SSA value. Copies are the same value; each construction from a type is a new one.
class Value {
 public:
  Value() = default;
  explicit Value(Type type, std::string name = {})
      : data_(std::make_shared<Data>(Data{std::move(type), std::move(name)})) {}

  const Type& type() const { return data_->type; }
  DType dtype() const { return type().dtype; }
  bool is_tensor() const { return !type().is_scalar(); }
  /// What the user called it, if anything. Only for people to read.
  const std::string& name() const { return data_->name; }
  /// The first name that a value is given stays.
  void suggest_name(const std::string& name) const {
    if (data_->name.empty()) data_->name = name;
  }
  explicit operator bool() const { return data_ != nullptr; }
  bool operator==(const Value&) const = default;

  struct Hash {
    size_t operator()(const Value& value) const {
      return std::hash<const void*>()(value.data_.get());
    }
  };

 private:
  struct Data {
    Type type;
    std::string name;
  };
  std::shared_ptr<Data> data_;
};

/// A scalar of any dtype: an integer's value, or the bits of a uint64, of a float64, or of any
/// other float as a float32.
using Scalar = int64_t;

using Values = std::vector<Value>;
using ValueSet = std::unordered_set<Value, Value::Hash>;
template <class T>
using ValueMap = std::unordered_map<Value, T, Value::Hash>;

/// The primitives. `number` and `text` are the fields of `Op`.
enum class Opcode : uint8_t {
  Const,  ///< `number` is the value, or the bits of a float
  // Scalar arithmetic, total on its operands. ir/arithmetic.h defines each.
  Add,
  Sub,
  Mul,
  Div,
  FloorDiv,
  Mod,
  Min,
  Max,
  Fma,
  Neg,
  Abs,
  Floor,
  Rint,
  Sqrt,
  And,
  Or,
  Xor,
  Shl,
  Shr,
  Eq,
  Ne,
  Lt,
  Le,
  Select,
  Cast,
  Bitcast,
  /// (site: i64, counter: i64) -> 64 random bits from these and the sample's key.
  Random,
  /// The program's run-time parameter of index `number`.
  Parameter,
  /// A tensor that stands in on a path where it is never read.
  Undefined,
  /// A tensor of fixed extents whose elements are `data`. Backends upload it once.
  ConstTensor,
  /// (tensor) -> its extent along axis `number`.
  Extent,
  /// (tensor, indices...) -> an element. Whoever builds it ensures that the indices are in range.
  Load,
  /// (image, first_y, count_y, weights_y, y, first_x, count_x, weights_x, x) -> f32 for each
  /// channel:
  /// the sums of a Resample at (y, x), given the entries there of its tables of firsts and counts.
  Filter,
  /// (extents...) { indices -> element } -> tensor. Unless `number` is kUnstacked, the result has
  /// one more axis at that position, and the body yields every element along it.
  Generate,
  /// (image[h,w,c], first_y[oh], count_y[oh], weights_y[t,oh], first_x, count_x, weights_x) ->
  /// image[oh,ow,c]. Float fma chains from zero, down the columns and then along the rows; integer
  /// results are rounded to even and saturated once. Every tap must lie inside the image.
  Resample,
  /// (extents...) { indices -> integers } -> scalar. Exact, so the order is free. A sum is i64.
  ReduceSum,
  ReduceMin,
  ReduceMax,
  /// (extents...) { indices -> k bins, each in range } -> i32[k, number] of counts.
  Histogram,
  /// (i32 tensor) -> inclusive running sums along its last axis.
  Scan,
  /// (bool). When false, fails the sample with the message `text`, or drops it if `number` is
  /// kDrop.
  Check,
  /// (field of file bytes) -> image, made by the host function named `text`. If that fails, so does
  /// the sample, unless `number` is kMayBeEmpty: then the tensor's dynamic extents are 0.
  /// With four more results (top, left, height, width), the tensor is the part from (top, left) on
  /// of an image of that size.
  Extern,
  /// (scalars and tensors...) -> what the user's function named `text` returns for them, which may
  /// fail the sample. Equal ones are not shared.
  Callback,
  /// (i32) { arm } ... -> what the chosen arm yields. An index out of range takes the last arm.
  /// `text` is kIf or kCases for a branch that was written, and empty for one that follows an exit.
  Switch,
  /// (trips: i32, initial...) { trip, carried... -> go on: bool, carried... } -> carried...
  Loop,
  /// (arguments...) -> what the body of `callee` yields for them.
  Call,
};

inline constexpr int64_t kUnstacked = -1;
inline constexpr int64_t kDrop = 1;
inline constexpr int64_t kMayBeEmpty = 1;
inline constexpr const char *kIf = "if", *kCases = "cases";
/// Of regions, with every call inlined. Clang refuses blocks nested much deeper.
inline constexpr int kMaxNesting = 200;

enum class OpClass : uint8_t {
  Scalar,   ///< total: may run where it was not asked for
  Read,     ///< reads memory: stays below whatever keeps it in range
  Stage,    ///< works on a whole tensor
  Failing,  ///< may fail the sample: never removed, moved or speculated
  Control,
  Call,
};

struct OpcodeInfo {
  std::string_view name;
  OpClass kind;
  int arity;  ///< -1 where it varies
};

const OpcodeInfo& info(Opcode code);
std::optional<Opcode> find_opcode(std::string_view name);
inline bool is_arithmetic(Opcode code) { return code >= Opcode::Add && code <= Opcode::Bitcast; }
inline bool is_comparison(Opcode code) { return code >= Opcode::Eq && code <= Opcode::Le; }
inline bool is_reduction(Opcode code) {
  return code >= Opcode::ReduceSum && code <= Opcode::ReduceMax;
}
/// Whether the operands are the extents of a domain, with a body that runs at each of its points.
inline bool has_domain(Opcode code) {
  return code == Opcode::Generate || code == Opcode::Histogram || is_reduction(code);
}

struct Op;
struct Function;

/// Ops in order. They may use any value defined earlier in this region or an enclosing one.
struct Region {
  Values args;
  std::list<Op> ops;
  Values yields;
};

struct Op {
  Opcode code = Opcode::Const;
  Values operands = {};
  Values results = {};
  int64_t number = 0;
  std::string text = {};
  std::vector<Region> regions = {};
  Loc loc = {};
  std::shared_ptr<const Function> callee = {};
  std::shared_ptr<const std::string> data = {};

  const Value& result() const { return results.front(); }
  const Region& body() const { return regions.front(); }
  OpClass kind() const { return info(code).kind; }
};

/// What a region amounts to with every call inlined.
struct Summary {
  int64_t ops = 0;  ///< saturates
  int depth = 0;
  bool can_fail = false;
  bool has_tensors = false;
};
Summary summarize(const Region& region);

/// A region that uses nothing from outside. It lives for as long as some op calls it.
struct Function {
  Function(std::string unique_name, Region region)
      : name(std::move(unique_name)), body(std::move(region)), summary(summarize(body)) {}

  std::string name;
  Region body;
  Summary summary;
};

/// A scalar that is the same for a whole batch, and may change between batches.
struct Parameter {
  std::string name;
  DType dtype;
  Scalar fallback;
};

struct Field {
  std::string name;
  Type type;
};

struct Collate;

/// A function of one sample. `inputs` describe the body's arguments and `outputs` its yields. No
/// pass changes either, so every device returns the same types.
struct Program {
  std::vector<Field> inputs, outputs;
  Region body;
  std::vector<Parameter> parameters = {};
  /// A last stage, if there is one. Passes and backends ignore it: `compile` runs it.
  std::shared_ptr<const Collate> collate = {};
  /// Whether its one sample is a whole batch, so that each stage should use the whole device.
  bool is_whole_batch = false;
};

/// A function of a batch. The first axis of each of its fields and outputs counts the samples.
struct Collate {
  enum class Form : uint8_t {
    Dense,
    Ragged,   ///< cannot be read, only be an output again
    Padded,   ///< with zeros, to the longest in the batch
    Extents,  ///< int32[batch, axes whose extents are not fixed]
  };
  struct Source {
    std::string output;  ///< of the first stage
    Form form;
  };

  /// Without the first axis.
  static Type sample_type(Type batch);

  Program program;
  std::vector<Source> sources;  ///< of each field
};

/// What a sample has at the very end: the outputs of the collate stage, if there is one.
std::vector<Field> result_fields(const Program& program);

/// Visits every op, each before those nested in it. It does not follow calls.
void walk(const Region& region, const std::function<void(const Op&)>& visit);
/// Whether `test` holds for the op or any nested in it.
bool contains(const Op& op, const std::function<bool(const Op&)>& test);
bool can_fail(const Op& op);
/// The functions that the region reaches, each after those that it calls.
std::vector<const Function*> functions(const Region& region);
/// The result of every Const in the region and the functions that it reaches.
ValueMap<Scalar> constants(const Region& region);
/// How a place inside a function is shown for one call of it.
Loc called_from(const Loc& inside, const Loc& call);
/// The values that the op and its regions take from outside, in order of first use.
Values captures(const Op& op);
/// The values that the region's ops capture or that it yields.
ValueSet used_by(const Region& region);
/// The indices of a Load without the axis that `generate` stacks: arguments for its body.
Values domain_indices(const Op& generate, const Op& load);

}  // namespace ab::ir
