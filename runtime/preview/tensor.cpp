#include "runtime/preview/tensor.h"

#include <format>

#include "frontend/value.h"
#include "ir/evaluate.h"
#include "ir/formatting.h"

namespace ab::preview {
namespace {

std::string element_text(const HostTensor& tensor, int64_t index) {
  const DType dtype = tensor.type.dtype;
  if (is_float(dtype)) return std::format("{:.4g}", element(tensor, index));
  const ir::Scalar number = ir::read_scalar(dtype, tensor.data, index);
  if (dtype == DType::U64) return std::to_string(static_cast<uint64_t>(number));
  return dtype != DType::Bool ? std::to_string(number) : number ? "True" : "False";
}

}  // namespace

int64_t element_count(const HostTensor& tensor) {
  return tensor.type.bytes() / info(tensor.type.dtype).size;
}

double element(const HostTensor& tensor, int64_t index) {
  const DType dtype = tensor.type.dtype;
  if (dtype == DType::U8) return static_cast<const uint8_t*>(tensor.data)[index];
  const ir::Scalar bits = ir::read_scalar(dtype, tensor.data, index);
  return ir::to_double(dtype, bits);
}

bool same_elements(const HostTensor& a, const HostTensor& b) {
  if (a.type.shape != b.type.shape) return false;
  for (int64_t i = 0, count = element_count(a); i < count; ++i) {
    if (element(a, i) != element(b, i)) return false;
  }
  return true;
}

HostTensor owned(const HostTensor& tensor) {
  const std::span<const std::byte> bytes = tensor.values<std::byte>();
  const auto copy = std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {tensor.type, copy->data(), copy};
}

std::string in_brief(const HostTensor& tensor) {
  constexpr int kLongestShown = 8;
  if (tensor.type.is_scalar()) return element_text(tensor, 0);
  if (tensor.type.rank() > 1 || element_count(tensor) > kLongestShown) return describe(tensor.type);
  std::vector<std::string> numbers;
  for (int64_t i = 0; i < element_count(tensor); ++i) numbers.push_back(element_text(tensor, i));
  return std::format("[{}]", join_formatted(numbers, ", "));
}

}  // namespace ab::preview
