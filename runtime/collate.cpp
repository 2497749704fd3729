#include "runtime/collate.h"

#include <algorithm>
#include <format>
#include <mutex>
#include <optional>
#include <utility>

#include "frontend/control.h"
#include "frontend/tensor.h"
#include "frontend/tracer.h"
#include "passes/passes.h"

namespace ab {
namespace {

using Form = ir::Collate::Form;

/// No sample has this occurrence, so the batch's draws are unrelated to any sample's.
constexpr uint32_t kBatchOccurrence = UINT32_MAX;

/// The run-time parameter that holds an extent of a batch. No user's parameter can have this name.
std::string extent_name(const std::string& output, int axis) {
  return axis == 0 ? "batch size" : std::format("{} axis {}", output, axis);
}

/// A function of one sample that pads each of these fields to extents given as parameters.
ir::Program padding_program(const std::vector<ir::Field>& fields) {
  return trace(fields, [&](const Values& in) {
    NamedValues outputs;
    for (size_t f = 0; f < fields.size(); ++f) {
      const Value& tensor = in[f];
      const Type& type = fields[f].type;
      Values sizes = extents(tensor), own;
      for (int axis = 0; axis < type.rank(); ++axis) {
        if (type.shape[axis] != kDynamic) continue;
        own.push_back(sizes[axis]);
        sizes[axis] = parameter(extent_name(fields[f].name, axis + 1), 0);
      }
      const auto element = [&](const Values& i) {
        Value inside = true;
        for (int axis = 0; axis < type.rank(); ++axis)
          inside = inside & (i[axis] < extent(tensor, axis));
        // One trip or none, since an empty tensor has no element that is safe to read.
        return fold(cast(inside, DType::I32), {cast(0, type.dtype)},
                    [&](const Value&, const Values&) {
                      return Trip{false, {unchecked::load(tensor, i)}};
                    })[0];
      };
      outputs.emplace_back(fields[f].name, generate(sizes, element, type.layout));
      outputs.emplace_back(fields[f].name + ".extents", stack(own));
    }
    return outputs;
  });
}

/// Makes the extents of the fields parameters. The outputs are then known to be dense, and come
/// from the backend's pools rather than its heap.
ir::Program with_known_extents(const ir::Collate& collate) {
  const ir::Values& fields = collate.program.body.args;
  std::vector<ir::Parameter> parameters = collate.program.parameters;
  ir::Program program = ir::rewrite(
      passes::inline_calls(collate.program, [](const auto&...) { return true; }),
      [&](ir::Builder& b, const ir::Op& op) -> std::optional<ir::Values> {
        if (op.code != ir::Opcode::Extent) return std::nullopt;
        const auto field = std::ranges::find(fields, op.operands[0]);
        if (field == fields.end()) return std::nullopt;
        const std::string name = extent_name(collate.sources[field - fields.begin()].output,
                                             static_cast<int>(op.number));
        const size_t index =
            std::ranges::find(parameters, name, &ir::Parameter::name) - parameters.begin();
        if (index == parameters.size()) parameters.push_back({name, DType::I64, 0});
        return ir::Values{
            b.cast(b.emit(ir::Opcode::Parameter, {}, {DType::I64}, index), DType::I32)};
      });
  program.parameters = std::move(parameters);
  return program;
}

/// An executor, and the names of the parameters that it takes.
struct Part {
  Part(ir::Program program, const StageCompiler& compile)
      : parameters(program.parameters), executor(compile(std::move(program))) {}

  Outputs run(Inputs inputs) const {
    std::erase_if(inputs.parameters, [&](const auto& entry) {
      return !std::ranges::contains(parameters, entry.first, &ir::Parameter::name);
    });
    Outputs outputs = executor->run(inputs);
    for (const Failure& failure : outputs.failures)
      throw Error(std::format("collate fails: {}\n  at {}", failure.cause, failure.loc));
    if (outputs.size() < inputs.size()) throw Error("collate cannot drop a batch");
    return outputs;
  }

  std::vector<ir::Parameter> parameters;
  std::unique_ptr<Executor> executor;
};

class Collator {
 public:
  Collator(const ir::Program& first, const StageCompiler& compile)
      : results_(ir::result_fields(first)) {
    const ir::Collate& collate = *first.collate;
    ir::Program program = with_known_extents(collate);
    // What is an output as it came in is handed on without a copy.
    const ir::Values args = program.body.args;
    for (size_t i = program.outputs.size(); i-- > 0;) {
      const auto arg = std::ranges::find(args, program.body.yields[i]);
      if (arg == args.end()) continue;
      handed_on_[program.outputs[i].name] = collate.sources[arg - args.begin()];
      program.outputs.erase(program.outputs.begin() + i);
      program.body.yields.erase(program.body.yields.begin() + i);
    }
    program = passes::remove_dead_code(std::move(program));
    const ir::ValueSet used = ir::used_by(program.body);
    for (size_t i = args.size(); i-- > 0;) {
      if (used.contains(args[i])) {
        read_[program.inputs[i].name] = collate.sources[i];
        continue;
      }
      program.inputs.erase(program.inputs.begin() + i);
      program.body.args.erase(program.body.args.begin() + i);
    }
    program.is_whole_batch = true;
    batch_.emplace(std::move(program), compile);

    for (const ir::Field& output : first.outputs) {
      const auto pads = [&](const auto& entry) {
        return entry.second.output == output.name && entry.second.form >= Form::Padded;
      };
      if (std::ranges::any_of(read_, pads) || std::ranges::any_of(handed_on_, pads))
        padded_.push_back(output);
    }
    if (!padded_.empty()) padding_.emplace(padding_program(padded_), compile);
  }

  /// `key` is the batch as one sample, without fields.
  Outputs operator()(Outputs outputs, Inputs key) {
    const std::lock_guard lock(mutex_);
    const Columns samples = std::exchange(outputs.columns, {});
    const size_t size = outputs.size();
    if (size == 0) {
      for (const ir::Field& result : results_) outputs.columns[result.name] = {result.type};
      return outputs;
    }
    note_extents(samples, size, key);
    Columns padded;
    if (padding_)
      padded = padding_
                   ->run({.fields = samples,
                          .ids = std::vector<int64_t>(size),
                          .parameters = key.parameters})
                   .columns;
    const auto column = [&](const ir::Collate::Source& source) -> const Column& {
      if (source.form < Form::Padded) return samples.at(source.output);
      return padded.at(source.form == Form::Padded ? source.output : source.output + ".extents");
    };
    for (const auto& [name, source] : read_)
      key.fields[name] = as_one_sample(column(source), size, source.output);
    for (const auto& [name, whole] : batch_->run(std::move(key)).columns)
      outputs.columns[name] = as_samples(whole);
    for (const auto& [name, source] : handed_on_) outputs.columns[name] = column(source);
    return outputs;
  }

 private:
  static void note_extents(const Columns& samples, size_t size, Inputs& key) {
    key.parameters[extent_name("", 0)] = static_cast<double>(size);
    for (const auto& [name, column] : samples) {
      for (int axis = 0; axis < column.type.rank(); ++axis) {
        int32_t longest = column.type.shape[axis];
        for (const View& view : column.ragged) longest = std::max(longest, view.extents[axis]);
        key.parameters[extent_name(name, axis + 1)] = longest;
      }
    }
  }

  static Column as_one_sample(const Column& dense, size_t size, const std::string& name) {
    if (dense.type.bytes() / info(dense.type.dtype).size * size > kMaxElements) {
      throw Error(
          std::format("collate takes at most 2^30 elements of an output, but '{}' is {} times {}\n"
                      "  help: use a smaller batch",
                      name, size, describe(dense.type)));
    }
    Type type = dense.type;
    type.shape.insert(type.shape.begin(), static_cast<int32_t>(size));
    return {type, dense.data, {}, dense.on_device, dense.owner};
  }

  static Column as_samples(const Column& whole) {
    const View view = whole.row(0);
    Type type = whole.type;
    type.shape.assign(view.extents.begin(), view.extents.begin() + type.rank());
    return {ir::Collate::sample_type(type), view.data, {}, whole.on_device, whole.owner};
  }

  std::vector<ir::Field> results_, padded_;
  std::map<std::string, ir::Collate::Source> read_, handed_on_;  ///< by field, and by output
  std::optional<Part> padding_, batch_;
  /// Batches may be awaited on any thread.
  std::mutex mutex_;
};

class CollatingExecutor : public Executor {
 public:
  CollatingExecutor(ir::Program program, const StageCompiler& compile)
      : collator_(std::make_shared<Collator>(program, compile)) {
    program.collate.reset();
    first_ = compile(std::move(program));
  }

  std::future<Outputs> submit(const Inputs& inputs) override {
    const auto position =
        static_cast<int64_t>(inputs.position.value_or(inputs.size() > 0 ? inputs.ids[0] : 0));
    const Inputs key{.ids = {position},
                     .occurrences = {kBatchOccurrence},
                     .seed = inputs.seed,
                     .epoch = inputs.epoch,
                     .parameters = inputs.parameters};
    return and_then(first_->submit(inputs), [collator = collator_, key](Outputs samples) {
      return (*collator)(std::move(samples), key);
    });
  }

  Column to_host(const Column& column, size_t size) override {
    return first_->to_host(column, size);
  }
  Column to_device(const Column& column, size_t size) override {
    return first_->to_device(column, size);
  }

 private:
  std::shared_ptr<Collator> collator_;
  std::unique_ptr<Executor> first_;
};

}  // namespace

std::unique_ptr<Executor> compile_with_collate(ir::Program program, const StageCompiler& compile) {
  return std::make_unique<CollatingExecutor>(std::move(program), compile);
}

}  // namespace ab
