#include "ir/interpreter.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "ir/arithmetic.h"
#include "ir/evaluate.h"
#include "ir/output_types.h"
#include "ir/sample_result.h"

namespace ab::ir {
namespace {

struct Slot {
  Scalar scalar = 0;
  View view = {};
  std::shared_ptr<std::vector<std::byte>> storage = {};
};

struct Node;

/// A region whose values have been resolved to slots.
struct Block {
  std::vector<Slot*> args, yields;
  std::vector<Node> nodes;
};

struct Node {
  const Op* op;
  std::vector<Slot*> operands, results;
  std::vector<Block> blocks = {};
  const Block* callee = nullptr;
};

struct SampleFailed {
  Loc loc;
  std::string cause;
  bool dropped = false;
};

void* allocate(Slot& slot, const Type& type, const Extents& extents) {
  if (std::ranges::min(extents) < 0) throw InternalError("negative extent");
  slot.storage = std::make_shared<std::vector<std::byte>>(byte_size(type, extents));
  slot.view = {slot.storage->data(), extents};
  return slot.storage->data();
}

template <class Indices>
Scalar element(const Slot& tensor, DType dtype, const Indices& indices, int rank) {
  int64_t offset = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (indices[axis] < 0 || indices[axis] >= tensor.view.extents[axis]) {
      throw InternalError("a load is out of range");
    }
    offset = offset * tensor.view.extents[axis] + indices[axis];
  }
  return read_scalar(dtype, tensor.view.data, offset);
}

class Interpreter : public Executor {
 public:
  Interpreter(Program program, Host host, const OutputTypes* output_types = nullptr)
      : program_(std::move(program)),
        output_types_(output_types ? *output_types : OutputTypes(program_)),
        host_(std::move(host)),
        body_(resolve(program_.body)) {}

  std::future<Outputs> submit(const Inputs& inputs) override {
    const std::vector<const Column*> fields = bind_fields(program_.inputs, inputs);
    parameters_ = bind_parameters(program_.parameters, inputs);
    Outputs outputs;
    std::vector<std::vector<Slot>> results(body_.yields.size());
    for (size_t row = 0; row < inputs.size(); ++row) {
      key_ = inputs.key(row);
      for (size_t i = 0; i < fields.size(); ++i) {
        require_on_host(*fields[i]);
        set_argument(i, fields[i]->row(row));
      }
      try {
        execute(body_);
        for (size_t i = 0; i < results.size(); ++i) results[i].push_back(*body_.yields[i]);
        outputs.rows.push_back(static_cast<int32_t>(row));
      } catch (const SampleFailed& failed) {
        if (!failed.dropped) outputs.failures.push_back({row, failed.loc, failed.cause});
      }
    }
    const std::vector<Type> types = output_types_.resolve(parameters_);
    for (const auto& [output, type, slots] : std::views::zip(program_.outputs, types, results))
      outputs.columns[output.name] = collect(type, slots);
    std::promise<Outputs> done;
    done.set_value(std::move(outputs));
    return done.get_future();
  }

  std::vector<Scalar> scalars(std::span<const View> args, uint64_t key,
                              std::span<const Scalar> parameters) {
    key_ = key;
    parameters_.assign(parameters.begin(), parameters.end());
    for (const auto& [index, arg] : std::views::enumerate(args)) set_argument(index, arg);
    execute(body_);
    std::vector<Scalar> results;
    results.reserve(body_.yields.size());
    for (const Slot* result : body_.yields) results.push_back(result->scalar);
    return results;
  }

 private:
  void set_argument(size_t index, const View& view) {
    const Type& type = program_.inputs[index].type;
    *body_.args[index] = {type.is_scalar() ? read_scalar(type.dtype, view.data, 0) : 0, view};
  }

  static Column collect(const Type& type, const std::vector<Slot>& rows) {
    const auto size = [&](const Slot& row) {
      return type.is_static() ? type.bytes() : byte_size(type, row.view.extents);
    };
    int64_t total = 0;
    for (const Slot& row : rows) total += size(row);
    const auto bytes = std::make_shared<std::vector<std::byte>>(total);
    Column column{type, type.is_static() ? bytes->data() : nullptr, {}, false, bytes};
    std::byte* next = bytes->data();
    for (const Slot& row : rows) {
      if (type.is_scalar()) write_scalar(type.dtype, next, 0, row.scalar);
      if (!type.is_scalar() && row.view.data) std::memcpy(next, row.view.data, size(row));
      if (!type.is_static()) column.ragged.push_back({next, row.view.extents});
      next += size(row);
    }
    return column;
  }

  std::vector<Slot*> resolve(const Values& values) {
    std::vector<Slot*> slots;
    slots.reserve(values.size());
    for (const Value& value : values) slots.push_back(&slots_[value]);
    return slots;
  }

  Block resolve(const Region& region) {
    Block block{resolve(region.args), resolve(region.yields), {}};
    for (const Op& op : region.ops) {
      Node node{&op, resolve(op.operands), resolve(op.results)};
      if (op.code == Opcode::Extern) find_extern(host_.externs, op);
      if (op.code == Opcode::Callback) find_callback(host_.callbacks, op);
      for (const Region& inner : op.regions) node.blocks.push_back(resolve(inner));
      if (op.callee && !functions_.contains(op.callee.get()))
        functions_[op.callee.get()] = resolve(op.callee->body);
      if (op.callee) node.callee = &functions_.at(op.callee.get());
      block.nodes.push_back(std::move(node));
    }
    return block;
  }

  void execute(const Block& block) {
    for (const Node& node : block.nodes) execute(node);
  }

  void execute(const Node& node) {
    const Op& op = *node.op;
    std::array<Scalar, kMaxRank + 1> in{};
    for (size_t i = 0; i < std::min(in.size(), node.operands.size()); ++i) {
      in[i] = node.operands[i]->scalar;
    }
    const auto give = [&](Scalar value) { node.results[0]->scalar = value; };
    // clang-format off
    switch (op.code) {
      case Opcode::Const: return give(op.number);
      case Opcode::Random: return give(draw(in[0], in[1]));
      case Opcode::Parameter: return give(parameters_[op.number]);
      case Opcode::Undefined: return;
      case Opcode::ConstTensor: node.results[0]->view = Column{op.result().type(), op.data->data()}.row(0); return;
      case Opcode::Call: return call(node);
      case Opcode::Extent: return give(node.operands[0]->view.extents[op.number]);
      case Opcode::Load:
        return give(element(*node.operands[0], op.result().dtype(), &in[1], op.operands.size() - 1));
      case Opcode::Filter: return filter(node);
      case Opcode::Generate: return generate(node);
      case Opcode::Resample: return resample(node);
      case Opcode::ReduceSum: return reduce(node, Opcode::Add, 0);
      case Opcode::ReduceMin: return reduce(node, Opcode::Min, info(op.result().dtype()).max);
      case Opcode::ReduceMax: return reduce(node, Opcode::Max, info(op.result().dtype()).min);
      case Opcode::Histogram: return histogram(node);
      case Opcode::Scan: return scan(node);
      case Opcode::Extern: return call_extern(node);
      case Opcode::Callback: return call_back(node);
      case Opcode::Switch: return branch(node);
      case Opcode::Loop: return loop(node);
      case Opcode::Check:
        if (!in[0]) throw SampleFailed{op.loc, op.text, op.number == kDrop};
        return;
      default:
        return give(evaluate(op.code, op.operands.back().dtype(), op.result().dtype(), in[0], in[1], in[2]));
    }
    // clang-format on
  }

  Scalar draw(Scalar site, Scalar counter) const {
    const Scalar bits = math::random(key_, site, counter);
    return host_.on_draw ? host_.on_draw(bits) : bits;
  }

  /// Runs the body of a stage at each point of its domain, in row-major order.
  template <class Visit>
  void for_each_point(const Node& node, const Visit& visit, size_t axis = 0) {
    const Block& body = node.blocks[0];
    if (axis == node.operands.size()) {
      execute(body);
      return visit(body.yields);
    }
    for (Scalar i = 0; i < node.operands[axis]->scalar; ++i) {
      body.args[axis]->scalar = i;
      for_each_point(node, visit, axis + 1);
    }
  }

  void generate(const Node& node) {
    const Type& type = node.op->result().type();
    const int64_t stacked = node.op->number, depth = std::ssize(node.blocks[0].yields);
    Extents extents{};
    int64_t inner = 1;
    for (int axis = 0, next = 0; axis < type.rank(); ++axis) {
      extents[axis] = axis == stacked ? depth : node.operands[next++]->scalar;
      if (axis > stacked) inner *= extents[axis];
    }
    void* data = allocate(*node.results[0], type, extents);
    int64_t point = 0;
    for_each_point(node, [&](const std::vector<Slot*>& yields) {
      for (int64_t k = 0; k < depth; ++k) {
        write_scalar(type.dtype, data, (point / inner * depth + k) * inner + point % inner,
                     yields[k]->scalar);
      }
      ++point;
    });
  }

  struct Taps {
    Scalar first, count;
    const Slot* weights;
    Scalar position;
  };

  static float filtered(const Node& node, const Taps& rows, const Taps& columns, Scalar channel) {
    const auto mix = [](const Taps& taps, const auto& sample) {
      float sum = 0;
      for (Scalar tap = 0; tap < taps.count; ++tap) {
        const Scalar weight = element(*taps.weights, DType::F32, std::array{tap, taps.position}, 2);
        sum = math::fma(to_float(weight), sample(taps.first + tap), sum);
      }
      return sum;
    };
    const DType dtype = node.op->operands[0].dtype();
    return mix(columns, [&](Scalar column) {
      return mix(rows, [&](Scalar row) {
        const Scalar pixel = element(*node.operands[0], dtype, std::array{row, column, channel}, 3);
        return to_float(evaluate(Opcode::Cast, dtype, DType::F32, pixel));
      });
    });
  }

  static void filter(const Node& node) {
    const auto taps = [](Slot* const* in) {
      return Taps{in[0]->scalar, in[1]->scalar, in[2], in[3]->scalar};
    };
    for (size_t c = 0; c < node.results.size(); ++c)
      node.results[c]->scalar =
          from_float(filtered(node, taps(&node.operands[1]), taps(&node.operands[5]), c));
  }

  void resample(const Node& node) {
    const Type& type = node.op->result().type();
    const auto& in = node.operands;
    const Extents extents{in[1]->view.extents[0], in[4]->view.extents[0], in[0]->view.extents[2]};
    void* data = allocate(*node.results[0], type, extents);
    const auto taps = [](Slot* const* tables, Scalar position) {
      return Taps{element(*tables[0], DType::I32, std::array{position}, 1),
                  element(*tables[1], DType::I32, std::array{position}, 1), tables[2], position};
    };
    for (int64_t i = 0; i < byte_size(type, extents) / info(type.dtype).size; ++i) {
      const Scalar pixel = i / extents[2];
      const float sum = filtered(node, taps(&in[1], pixel / extents[1]),
                                 taps(&in[4], pixel % extents[1]), i % extents[2]);
      const Scalar rounded = from_float(is_float(type.dtype) ? sum : math::rint(sum));
      write_scalar(type.dtype, data, i, evaluate(Opcode::Cast, DType::F32, type.dtype, rounded));
    }
  }

  void reduce(const Node& node, Opcode combine, Scalar total) {
    for_each_point(node, [&](const std::vector<Slot*>& yields) {
      for (const Slot* term : yields) {
        total = evaluate(combine, DType::I64, DType::I64, total, term->scalar);
      }
    });
    node.results[0]->scalar = total;
  }

  void histogram(const Node& node) {
    const Type& type = node.op->result().type();
    const int32_t bins = type.shape[1];
    auto* counts = static_cast<int32_t*>(allocate(*node.results[0], type, {type.shape[0], bins}));
    for_each_point(node, [&](const std::vector<Slot*>& yields) {
      for (size_t k = 0; k < yields.size(); ++k) {
        const Scalar bin = yields[k]->scalar;
        if (bin < 0 || bin >= bins) throw InternalError("a histogram bin is out of range");
        ++counts[k * bins + bin];
      }
    });
  }

  static void scan(const Node& node) {
    const Type& type = node.op->result().type();
    const View& source = node.operands[0]->view;
    const auto* in = static_cast<const int32_t*>(source.data);
    auto* out = static_cast<int32_t*>(allocate(*node.results[0], type, source.extents));
    for (int64_t i = 0; i < byte_size(type, source.extents) / 4; ++i) {
      out[i] = i % source.extents[type.rank() - 1] == 0 ? in[i] : math::add(out[i - 1], in[i]);
    }
  }

  void call_extern(const Node& node) {
    const Extern& function = find_extern(host_.externs, *node.op);
    const View& file = node.operands[0]->view;
    bool may_be_empty = node.op->number == kMayBeEmpty;
    const SampleResult<void> decoded = catch_sample_error([&] {
      try {
        const Extents extents = function.measure(file);
        function.fill(file, Window::whole(extents),
                      allocate(*node.results[0], node.op->result().type(), extents));
      } catch (const ExternArgumentError&) {
        may_be_empty = false;
        throw;
      }
    });
    if (!decoded) {
      if (!may_be_empty) throw SampleFailed{node.op->loc, decoded.error()};
      *node.results[0] = {};
    }
    for (size_t i = 3; i < node.results.size(); ++i)
      node.results[i]->scalar = node.results[0]->view.extents[i - 3];
  }

  void call_back(const Node& node) {
    std::vector<View> args;
    std::vector<Scalar> scalars(node.operands.size());
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Value& operand = node.op->operands[i];
      args.push_back(operand.is_tensor() ? node.operands[i]->view : View{&scalars[i]});
      if (!operand.is_tensor())
        write_scalar(operand.dtype(), &scalars[i], 0, node.operands[i]->scalar);
    }
    const SampleResult<Answer> answer = invoke_callback(host_.callbacks, *node.op, args);
    if (!answer) throw SampleFailed{node.op->loc, answer.error()};
    const Type& type = node.op->result().type();
    Slot& result = *node.results[0];
    std::ranges::copy(answer->bytes,
                      static_cast<std::byte*>(allocate(result, type, answer->extents)));
    if (type.is_scalar()) result.scalar = read_scalar(type.dtype, result.view.data, 0);
  }

  void call(const Node& node) {
    const Block& body = *node.callee;
    for (const auto& [arg, operand] : std::views::zip(body.args, node.operands)) *arg = *operand;
    try {
      execute(body);
    } catch (SampleFailed& failed) {
      failed.loc = called_from(failed.loc, node.op->loc);
      throw;
    }
    for (const auto& [result, yielded] : std::views::zip(node.results, body.yields))
      *result = *yielded;
  }

  void branch(const Node& node) {
    const auto index = static_cast<size_t>(node.operands[0]->scalar);
    const Block& arm = node.blocks[std::min(index, node.blocks.size() - 1)];
    execute(arm);
    for (const auto& [result, yielded] : std::views::zip(node.results, arm.yields))
      *result = *yielded;
  }

  void loop(const Node& node) {
    const Block& body = node.blocks[0];
    const size_t carried = node.results.size();
    for (size_t i = 0; i < carried; ++i) *node.results[i] = *node.operands[i + 1];
    for (Scalar trip = 0; trip < node.operands[0]->scalar; ++trip) {
      body.args[0]->scalar = trip;
      for (size_t i = 0; i < carried; ++i) *body.args[i + 1] = *node.results[i];
      execute(body);
      for (size_t i = 0; i < carried; ++i) *node.results[i] = *body.yields[i + 1];
      if (!body.yields[0]->scalar) break;
    }
  }

  Program program_;
  OutputTypes output_types_;
  Host host_;
  ValueMap<Slot> slots_;
  std::unordered_map<const Function*, Block> functions_;
  Block body_;
  std::vector<Scalar> parameters_;
  uint64_t key_ = 0;
};

}  // namespace

std::unique_ptr<Executor> make_interpreter(Program program, Host host,
                                           const OutputTypes* output_types) {
  return std::make_unique<Interpreter>(std::move(program), std::move(host), output_types);
}

ScalarFunction make_scalar_function(Program program) {
  return std::bind_front(&Interpreter::scalars,
                         std::make_shared<Interpreter>(std::move(program), Host()));
}

}  // namespace ab::ir
