#include "tests/simulator/shared_memory.h"

#include <bit>
#include <format>

#include "tests/simulator/error.h"

namespace ab::sim {

SharedMemory::SharedMemory(std::vector<SharedVariable> variables)
    : variables_(std::move(variables)) {
  for (const SharedVariable& variable : variables_) {
    lines_.resize((variable.offset + variable.bytes) / kLineBytes + 1);
    for (size_t at = 0; at < variable.bytes; at += kLineBytes) {
      lines_[(variable.offset + at) / kLineBytes].valid = first_bytes(variable.bytes - at);
    }
  }
}

void SharedMemory::begin_block() {
  for (Line& line : lines_) line.initialised = 0;
  pass_barrier();
}

std::byte* SharedMemory::touch(const Touch& touch, int warp) {
  const size_t index = touch.line / kLineBytes;
  if (const uint64_t outside = touch.bytes & ~(index < lines_.size() ? lines_[index].valid : 0)) {
    throw Fault(cudaErrorIllegalAddress, "out-of-bounds {} at {}", describe(touch.access),
                locate(touch.line, outside));
  }
  Line& line = lines_[index];
  if (line.phase != phase_) {
    line.phase = phase_;
    for (Users& users : line.users) users.bytes = users.warps = 0;
  }

  const uint32_t self = 1U << warp;
  for (const Access access : {Access::Read, Access::Write, Access::Atomic}) {
    const Users& users = line.users[static_cast<int>(access)];
    if (!conflicts(access, touch.access) || (users.bytes & touch.bytes) == 0) continue;
    for (uint32_t others = users.warps & ~self; others != 0; others &= others - 1) {
      const int other = std::countr_zero(others);
      if (const uint64_t common = users.bytes_by_warp[other] & touch.bytes) {
        throw Fault(cudaErrorLaunchFailure,
                    "race: no barrier separates the {} at {} from the {} by warp {}",
                    describe(touch.access), locate(touch.line, common), describe(access), other);
      }
    }
  }
  Users& users = line.users[static_cast<int>(touch.access)];
  users.bytes_by_warp[warp] = touch.bytes | (users.warps & self ? users.bytes_by_warp[warp] : 0);
  users.bytes |= touch.bytes;
  users.warps |= self;

  if (touch.reads && (touch.bytes & ~line.initialised)) {
    throw Fault(cudaErrorLaunchFailure, "uninitialised read at {}",
                locate(touch.line, touch.bytes & ~line.initialised));
  }
  if (touch.writes) line.initialised |= touch.bytes;
  return line.data.data();
}

std::string SharedMemory::locate(uint64_t line, uint64_t bytes) const {
  const int64_t address = static_cast<int32_t>(line + std::countr_zero(bytes));
  if (variables_.empty()) return std::format("shared address {}", address);
  const SharedVariable* nearest = &variables_.front();
  for (const SharedVariable& variable : variables_) {
    if (static_cast<int64_t>(variable.offset - kLineBytes) <= address) nearest = &variable;
  }
  return std::format("offset {} of shared variable {} ({} bytes)",
                     address - static_cast<int64_t>(nearest->offset), nearest->name,
                     nearest->bytes);
}

}  // namespace ab::sim
