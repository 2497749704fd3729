#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/object.h"
#include "ir/builder.h"

namespace ab {

/// The most ops in a program with every call inlined.
inline constexpr int64_t kMaxProgramOps = 250'000;
/// The most steps that tracing may take, each try at a loop's body and each form of a function
/// included. A step is about one op.
inline constexpr int64_t kMaxTraceSteps = 2'000'000;

/// The newest version of the spec format. Version 1 differs only in that it accepts calls whose
/// meaning is ambiguous, such as a flip of keypoints without `flip_pairs`, and does not check plain
/// numbers for overflow and division by zero.
inline constexpr int64_t kSpecVersion = 2;

/// The place of a call in C++ source, when used as a default argument, or any other place.
struct Where {
  Where(std::source_location call = std::source_location::current())
      : loc(std::string(call.file_name()) + ':' + std::to_string(call.line())) {}
  Where(Loc place) : loc(std::move(place)) {}
  Loc loc;
};

/// What a variable holds at the point being traced.
struct Binding {
  Object object = {};
  Loc loc = {};            ///< where it was set
  std::string fault = {};  ///< why it cannot be read, if it cannot
};

/// By the number of their Variable. One that is unset has no entry.
using Bindings = std::map<uint64_t, std::shared_ptr<const Binding>>;

class Block;
class Variable;

/// A function traced for one signature.
struct Specialization {
  std::shared_ptr<const ir::Function> function;
  Object result;  ///< in terms of what its body yields
  bool returns;   ///< false if it drops every sample
  List pinned;    ///< keeps alive what the signature names by address
};

/// What a pipeline and the functions that it calls share while they are traced.
struct Session {
  std::vector<ir::Parameter> parameters;
  std::map<std::string, Specialization> specializations;
  std::map<std::string, int> function_names;  ///< how often each has been used
  int64_t steps = 0;
  int expression_depth = 0;
  bool collates = false;  ///< whether this is the collate stage
  int64_t spec_version = kSpecVersion;
};

/// The state behind the free functions of the tracing API, for the pipeline or for one function.
/// Every frontend drives this one builder. It is the current one for as long as it lives.
class Tracer {
 public:
  /// For a function, `identity` tells a call cycle and `name` shows it.
  Tracer(Session& session, Tracer* caller, std::string name = {}, std::string identity = {});
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  /// The trace running on this thread. Throws CompileError if there is none.
  static Tracer& current();
  /// Counts the ops built since the last call, and `more`, against the limits.
  void spend(int64_t more = 1);

  Session& session;
  Tracer* const caller;
  const std::string name, identity;
  ir::Builder builder;

  Bindings bindings;
  /// The variables that exist.
  std::map<uint64_t, std::string> variable_names;
  uint64_t variable_count = 0;

  /// What `break_`, `continue_` and `return_` refer to, and what they may leave.
  struct Context {
    Block* block = nullptr;
    bool in_loop = false;
    Variable* returned = nullptr;
    /// Variables with lower numbers cannot be set: the body being traced does not carry them.
    uint64_t first_settable = 0;
    /// The indices of the enclosing loops and stages, outermost first. Draws count by them.
    Values counters = {};
    /// Takes the first error of a try at a loop's body, which a later try may not meet.
    std::exception_ptr* doubt = nullptr;
  } context;

  /// For values made in an arm that has ended, where they were made.
  ir::ValueMap<Loc> homes;
  /// For each extent, the tensor that it was last read from.
  ir::ValueMap<ir::Value> measured;

  struct CallFrame {
    Value site = 0;
    std::map<std::string, uint64_t, std::less<>> ordinals = {};
  };
  std::vector<CallFrame> calls{1};
  /// Where the local functions being traced were called, innermost first.
  std::vector<Loc> local_calls;
  /// The text, followed by those places.
  std::string with_local_calls(std::string text) const;

 private:
  Tracer* outer_;
  int64_t counted_ = 0;
};

/// Throws CompileError at the place being traced, with the calls that led there.
[[noreturn]] void refuse(const std::string& cause);
/// The place being traced.
Where here();
/// Whether a spec of version 1 is being traced.
inline bool is_version_1_spec() { return Tracer::current().session.spec_version == 1; }

/// Gives a variable another value for as long as it lives.
template <class T>
class Scoped {
 public:
  Scoped(T& target, T value) : target_(target), outer_(std::exchange(target, std::move(value))) {}
  ~Scoped() { target_ = std::move(outer_); }
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;

 private:
  T& target_;
  T outer_;
};

/// Sets the place being traced for as long as it lives.
struct At : Scoped<Loc> {
  explicit At(const Where& where) : Scoped(Tracer::current().builder.loc, where.loc) {}
};

/// Marks the body of a stage or a fold for as long as it lives. Its indices count for draws, and it
/// cannot be left early.
struct Repeated : Scoped<Tracer::Context> {
  explicit Repeated(const ir::Values& indices);
};

/// One level of the call path from which draws get their sites. A call is told apart by its `key`
/// if it has one, else by its name and how many calls of that name came before it in its caller.
class Call {
 public:
  explicit Call(std::string_view name, std::string_view key = {});
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

 private:
  Tracer& tracer_;
};

/// The site of the innermost Call, and the counters folded into one. Both are int64.
Values draw_position();
/// 64 random bits, as int64, for the innermost Call. They differ by sample, trip and element.
Value random_bits();

/// A weak scalar that the caller may change between batches, through Inputs::parameters. It is a
/// bool, an integer or a float, as `fallback` is.
Value parameter(const std::string& name, const Value& fallback);

/// Throws CompileError if the region, with its calls inlined, is past the limits.
void check_size(const ir::Summary& summary);

using NamedValues = std::vector<std::pair<std::string, Value>>;

/// Traces a function of one sample. `body` gets a value for each field and returns the outputs.
ir::Program trace(const std::vector<ir::Field>& fields,
                  const std::function<NamedValues(const Values&)>& body, const Where& where = {});

}  // namespace ab
