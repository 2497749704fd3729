#include <algorithm>
#include <array>

#include "ir/interpreter.h"
#include "passes/bounds.h"
#include "passes/passes.h"

namespace ab::passes {
namespace {

using namespace ir;
using enum Opcode;

/// The rows and the columns of an image.
using Area = std::array<Range, 2>;

/// Writes the program that finds the part of each decoded image that is read.
class WindowFinder {
 public:
  explicit WindowFinder(const Program& program)
      : program_(program),
        bounds_(program, b_, [this](const Value& value, int axis) { return input(value, axis); }) {
    find_uses(program.body);
    windows.program.parameters = program.parameters;
    Region& body = windows.program.body;
    for (size_t i = 0; i < 2 * windows.images.size(); ++i) body.args.emplace_back(Type{DType::I32});
    body.args.insert(body.args.end(), program.body.args.begin(), program.body.args.end());
    const Builder::Inside inside(b_, body, RegionKind::Once);
    for (const Value& image : windows.images) {
      const Area area = demand(image);
      for (const int axis : {0, 1}) {
        // At least one pixel, inside the image, even for a sample that fails before it reads any.
        const Value last = b_.apply(Sub, {header(image, axis), b_.index(1)});
        const auto clip = [&](const Value& x, const Value& least) {
          return b_.apply(Max, {b_.apply(Min, {x, last}), least});
        };
        const Value low = clip(area[axis].low, b_.index(0));
        body.yields.push_back(low);
        body.yields.push_back(b_.apply(Add, {clip(area[axis].high, low), b_.index(1)}));
      }
    }
    windows.program.outputs.assign(body.yields.size(), {"edge", {DType::I32}});
  }

  bool is_needed_whole(const Value& image) const {
    return std::ranges::any_of(uses_.at(image), [](const Use& use) {
      return !use.op || (use.op->kind() != OpClass::Read && use.op->code != Resample);
    });
  }

  Windows windows;

 private:
  struct Use {
    const Op* op;                                    ///< null where a region yields the tensor
    std::vector<std::pair<const Op*, size_t>> arms;  ///< those around it, with their switches
  };

  void find_uses(const Region& region) {
    const auto note = [&](const Values& values, const Op* op) {
      for (const Value& value : values) {
        if (uses_.contains(value)) uses_.at(value).push_back({op, arms_});
      }
    };
    for (const Op& op : region.ops) {
      if (op.code != Extent) note(op.operands, &op);
      for (size_t i = 0; i < op.regions.size(); ++i) {
        if (op.code == Switch) arms_.emplace_back(&op, i);
        find_uses(op.regions[i]);
        if (op.code == Switch) arms_.pop_back();
      }
      if (op.code == Extern) windows.images.push_back(op.result());
      // One that may be empty turns out to be so only once its pixels have been read.
      if (op.code == Extern && op.number != kMayBeEmpty) as_in_header_.insert(op.result());
      if (op.code == Extern || op.code == Resample) uses_[op.result()] = {};
    }
    note(region.yields, nullptr);
  }

  Value header(const Value& image, int axis) const {
    return windows.program.body
        .args[2 * (std::ranges::find(windows.images, image) - windows.images.begin()) + axis];
  }

  Value input(const Value& value, int axis) {
    if (as_in_header_.contains(value)) return header(value, axis);
    if (!std::ranges::contains(program_.body.args, value)) return {};
    return axis < 0 ? value : b_.extent(value, axis);
  }

  /// Whether a sample may get to this use.
  Value reaches(const Use& use) {
    Value possible = b_.constant(DType::Bool, 1);
    for (const auto& [branch, arm] : use.arms) {
      const Range selector = bounds_.of(branch->operands[0]);
      if (!selector.is_exact()) continue;
      const Value last = b_.index(std::ssize(branch->regions) - 1);
      const Value taken = b_.apply(Select, {b_.apply(Lt, {selector.low, b_.index(0)}), last,
                                            b_.apply(Min, {selector.low, last})});
      possible = b_.apply(And, {possible, b_.apply(Eq, {taken, b_.index(arm)})});
    }
    return possible;
  }

  /// Covers every pixel of a decoded or resampled image that matters.
  Area demand(const Value& image) {
    const Range none{b_.index(INT32_MAX), b_.index(0)}, every{none.high, none.low};
    if (is_needed_whole(image)) return {every, every};
    Area all{none, none};
    for (const Use& use : uses_.at(image)) {
      const Area area = read_by(*use.op);
      const Value counts = reaches(use);
      for (const int axis : {0, 1}) {
        all[axis] = {
            b_.apply(Min, {all[axis].low, b_.apply(Select, {counts, area[axis].low, none.low})}),
            b_.apply(Max,
                     {all[axis].high, b_.apply(Select, {counts, area[axis].high, none.high})})};
      }
    }
    return all;
  }

  Area read_by(const Op& op) {
    const auto range = [&](int operand) { return bounds_.of(op.operands[operand]); };
    if (op.code == Load) return {range(1), range(2)};
    if (op.code == Resample) return taps(op);
    return {reach(range(1), range(2)), reach(range(5), range(6))};
  }

  Range reach(const Range& first, const Range& count) {
    const Range tap{b_.index(0),
                    b_.apply(Sub, {b_.apply(Max, {count.high, b_.index(1)}), b_.index(1)})};
    return bounds_.apply(Add, {first, tap}, DType::I32);
  }

  Area taps(const Op& resample) {
    Area area = demand(resample.result());
    for (const int axis : {0, 1}) {
      const Value last =
          b_.apply(Sub, {b_.apply(Max, {bounds_.extent(resample.result(), axis).high, b_.index(1)}),
                         b_.index(1)});
      const Value high = b_.apply(Max, {b_.apply(Min, {area[axis].high, last}), b_.index(0)});
      const Range positions{b_.apply(Min, {b_.apply(Max, {area[axis].low, b_.index(0)}), high}),
                            high};
      const Range first = bounds_.element(resample.operands[1 + 3 * axis], {positions});
      area[axis] = reach(first, bounds_.element(resample.operands[2 + 3 * axis], {positions}));
    }
    return area;
  }

  const Program& program_;
  Builder b_{true};
  Bounds bounds_;
  ValueMap<std::vector<Use>> uses_;
  ValueSet as_in_header_;  ///< the images whose extents are known beforehand
  std::vector<std::pair<const Op*, size_t>> arms_;
};

/// Keeps as arguments, after the headers, only the fields that the windows depend on.
void drop_unused_fields(Windows& windows) {
  Program& program = windows.program;
  const ValueSet used = used_by(program.body);
  const size_t headers = 2 * windows.images.size();
  const Values fields(program.body.args.begin() + headers, program.body.args.end());
  program.body.args.resize(headers);
  for (size_t i = 0; i < fields.size(); ++i) {
    if (!used.contains(fields[i])) continue;
    windows.fields.push_back(i);
    program.body.args.push_back(fields[i]);
  }
  for (const Value& arg : program.body.args) program.inputs.push_back({"input", arg.type()});
}

/// The images for which a window is likely to save something, by trying a few sizes and draws.
ValueSet worth_cropping(const Windows& windows) {
  bool open_ended = !windows.fields.empty();
  walk(windows.program.body, [&](const Op& op) { open_ended |= op.code == Opcode::Parameter; });
  if (open_ended) return {windows.images.begin(), windows.images.end()};
  const ScalarFunction find = make_scalar_function(windows.program);
  ValueSet found;
  for (uint64_t key = 0; key < 64; ++key) {
    const std::array<int32_t, 2> size{key % 2 == 0 ? 3000 : 8000, 4000};
    std::vector<View> headers(2 * windows.images.size());
    for (size_t i = 0; i < headers.size(); ++i) headers[i] = {&size[i % 2]};
    const std::vector<Scalar> edges = find(headers, key, {});
    for (size_t i = 0; i < windows.images.size(); ++i) {
      const Scalar* edge = &edges[4 * i];
      if ((edge[1] - edge[0]) * (edge[3] - edge[2]) < Scalar{size[0]} * size[1] * 9 / 10)
        found.insert(windows.images[i]);
    }
  }
  return found;
}

/// Makes an op read from the window of a decoded image what it read from the whole.
Values shifted(Builder& b, Op op, const Op& decoder) {
  const Value& image = decoder.result();
  for (const int axis : {0, 1}) {
    const Value& origin = decoder.results[1 + axis];
    if (op.kind() == OpClass::Read) {
      Value& index = op.operands[1 + (op.code == Load ? 1 : 4) * axis];
      index = b.apply(Sub, {index, origin});
      continue;
    }
    // Results that nothing reads may have had taps outside the window. Any taps will do for them.
    const Value first = op.operands[1 + 3 * axis], count = op.operands[2 + 3 * axis];
    const Value size = b.extent(image, axis), positions = b.extent(first, 0);
    const auto fitting = [&](const Values& i) { return b.apply(Min, {b.load(count, i), size}); };
    op.operands[1 + 3 * axis] =
        b.generate({positions}, Layout::Plain, kUnstacked, [&](const Values& i) {
          const Value moved = b.apply(Max, {b.apply(Sub, {b.load(first, i), origin}), b.index(0)});
          return Values{b.apply(Min, {moved, b.apply(Sub, {size, fitting(i)})})};
        });
    op.operands[2 + 3 * axis] = b.generate({positions}, Layout::Plain, kUnstacked,
                                           [&](const Values& i) { return Values{fitting(i)}; });
  }
  return b.emit(std::move(op));
}

}  // namespace

Program push_down_crops(Program program, std::optional<Windows>* found) {
  bool decodes = false;
  walk(program.body, [&](const Op& op) { decodes |= op.code == Extern; });
  if (!decodes) return program;
  WindowFinder finder(program);
  Windows windows = finder.windows;
  windows.program = remove_dead_code(simplify(windows.program));
  drop_unused_fields(windows);
  ValueSet cropped = worth_cropping(windows);
  std::erase_if(cropped, [&](const Value& image) { return finder.is_needed_whole(image); });
  if (cropped.empty()) return program;
  *found = std::move(windows);

  bool rewriting = false;  // what the rule emits is offered to it again
  return rewrite(program, [&](Builder& b, const Op& op) -> std::optional<Values> {
    const Values& subject = op.code == Extern ? op.results : op.operands;
    if (rewriting || subject.empty() || !cropped.contains(subject[0])) return std::nullopt;
    if (op.code == Extent) return Values{b.definition(subject[0])->results[3 + op.number]};
    rewriting = true;
    Op changed = op;
    for (int i = 0; op.code == Extern && i < 4; ++i) changed.results.emplace_back(Type{DType::I32});
    Values results = op.code == Extern ? b.emit(std::move(changed))
                                       : shifted(b, std::move(changed), *b.definition(subject[0]));
    rewriting = false;
    return results;
  });
}

}  // namespace ab::passes
