#include "ir/callback.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "ir/formatting.h"

namespace ab {
namespace {

std::string in_words(const Type& type) {
  std::vector<std::string> extents;
  for (const int32_t extent : type.shape)
    extents.push_back(extent == kDynamic ? "None" : std::to_string(extent));
  return std::format("{} of shape [{}]", info(type.dtype).name, join_formatted(extents, ", "));
}

}  // namespace

const Callback& find_callback(const Callbacks& callbacks, const ir::Op& op) {
  const auto entry = callbacks.find(op.text);
  if (entry == callbacks.end() || !entry->second) {
    throw CompileError(op.loc, "no function was given for the host callback '" + op.text +
                                   "'\n  help: only a Python or C++ program can give one");
  }
  return entry->second;
}

SampleResult<Answer> invoke_callback(const Callbacks& callbacks, const ir::Op& op,
                                     std::span<const View> args) {
  std::vector<HostTensor> typed;
  for (const auto& [operand, arg] : std::views::zip(op.operands, args)) {
    Shape& shape = typed.emplace_back(HostTensor{operand.type(), arg.data}).type.shape;
    std::copy_n(arg.extents.begin(), shape.size(), shape.begin());
  }
  SampleResult<HostTensor> returned =
      catch_sample_error([&] { return find_callback(callbacks, op)(typed); });
  if (!returned) return std::unexpected(std::move(returned).error());
  HostTensor& result = *returned;
  const Type& declared = op.result().type();
  result.type.layout = declared.layout;
  double elements = 1;
  for (const int32_t extent : result.type.shape) elements *= std::max(extent, 1);
  if (!declared.accepts(result.type) || elements > kMaxElements ||
      std::ranges::any_of(result.type.shape, [](int32_t extent) { return extent < 0; })) {
    return std::unexpected(
        std::format("the host callback '{}' returned {}, but it is declared to give {}{}", op.text,
                    in_words(result.type), in_words(declared),
                    elements > kMaxElements ? ", with at most 2^30 elements" : ""));
  }
  const auto* bytes = static_cast<const std::byte*>(result.data);
  Answer answer{{}, {bytes, bytes + result.type.bytes()}};
  std::ranges::copy(result.type.shape, answer.extents.begin());
  if (declared.dtype == DType::Bool) {
    for (std::byte& flag : answer.bytes) flag = std::byte{flag != std::byte{}};
  }
  return answer;
}

}  // namespace ab
