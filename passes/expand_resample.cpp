#include "passes/passes.h"
#include "passes/sweep.h"

namespace ab::passes {
namespace {

using namespace ir;

/// Mixes the taps along one axis of a Filter with these operands, for several channels at once.
/// `sample` gives the channels at an input position.
Values mix_taps(Builder& b, const Values& filter, int axis, size_t channels,
                const std::function<Values(const Value&)>& sample) {
  const Value* taps = &filter[1 + 4 * axis];
  return b.loop(taps[1], Values(channels, b.constant(DType::F32, from_float(0))),
                [&](const Values& args) {
                  const Value weight = b.load(taps[2], {args[0], taps[3]});
                  const Values inputs = sample(b.apply(Opcode::Add, {taps[0], args[0]}));
                  Values next{b.constant(DType::Bool, 1)};
                  for (size_t c = 0; c < channels; ++c)
                    next.push_back(b.apply(Opcode::Fma, {weight, inputs[c], args[c + 1]}));
                  return next;
                });
}

Values filter_in_loops(Builder& b, const Values& filter, const Values& channels) {
  return mix_taps(b, filter, 1, channels.size(), [&](const Value& column) {
    return mix_taps(b, filter, 0, channels.size(), [&](const Value& row) {
      Values inputs;
      for (const Value& c : channels)
        inputs.push_back(b.cast(b.load(filter[0], {row, column, c}), DType::F32));
      return inputs;
    });
  });
}

/// The pixel of a Resample at (y, x), or its element at (y, x, channel).
Values resampled(Builder& b, const Op& op, const Values& point) {
  Op filter{Opcode::Filter, {op.operands[0]}};
  for (const int axis : {0, 1}) {
    const Value *tables = &op.operands[1 + 3 * axis], &position = point[axis];
    const Values taps{b.load(tables[0], {position}), b.load(tables[1], {position}), tables[2],
                      position};
    filter.operands.insert(filter.operands.end(), taps.begin(), taps.end());
  }
  for (int c = 0; point.size() == 2 && c < op.result().type().shape[2]; ++c)
    filter.results.emplace_back(Type{DType::F32});
  Values sums =
      point.size() == 2 ? b.emit(filter) : filter_in_loops(b, filter.operands, {point[2]});
  const DType dtype = op.result().dtype();
  for (Value& sum : sums) sum = b.cast(is_float(dtype) ? sum : b.apply(Opcode::Rint, {sum}), dtype);
  return sums;
}

}  // namespace

Program expand_resample(const Program& program, Target target) {
  return rewrite(program, [&](Builder& b, const Op& op) -> std::optional<Values> {
    if (op.code != Opcode::Resample) return std::nullopt;
    const Type& type = op.result().type();
    const bool together =
        type.shape[2] <= kMaxUnrolled && info(type.dtype).size <= 4 && type.dtype != DType::U32;
    if (target == Target::Cpu && together) return std::nullopt;
    Values domain{b.extent(op.operands[1], 0), b.extent(op.operands[4], 0)};
    if (!together) domain.push_back(b.index(type.shape[2]));
    return Values{b.generate(domain, type.layout, together ? 2 : kUnstacked,
                             [&](const Values& point) { return resampled(b, op, point); })};
  });
}

Program expand_scattered_filters(const Program& program) {
  const ValueMap<Scalar> known = constants(program.body);
  ValueSet by_rows;
  walk(program.body, [&](const Op& op) {
    if (!has_domain(op.code)) return;
    if (const Op* filter = Sweep(op, known).filter) by_rows.insert(filter->result());
  });
  return rewrite(program, [&](Builder& b, const Op& op) -> std::optional<Values> {
    if (op.code != Opcode::Filter || by_rows.contains(op.result())) return std::nullopt;
    Values channels;
    for (size_t c = 0; c < op.results.size(); ++c) channels.push_back(b.index(c));
    return filter_in_loops(b, op.operands, channels);
  });
}

}  // namespace ab::passes
