#pragma once

#include <cstdint>
#include <expected>
#include <string>

struct jpeg_decompress_struct;

// Replaces libjpeg-turbo's entropy decoder through a struct that only its private jpegint.h
// declares.
namespace ab::decode {

/// Decodes the next MCU into `blocks`, or skips it if `blocks` is null.
using McuDecoder = int (*)(jpeg_decompress_struct* info, int16_t (**blocks)[64]);

/// The version of libjpeg-turbo if `set_mcu_decoder` works in this process, or else the reason why
/// it does not: this build had no jpegint.h, or that header belongs to another version.
const std::expected<std::string, std::string>& get_mcu_hook_status();

/// Makes the started decompression `info` call `decoder` for each MCU. Returns false, and changes
/// nothing, if `get_mcu_hook_status` gives an error.
bool set_mcu_decoder(jpeg_decompress_struct& info, McuDecoder decoder);

}  // namespace ab::decode
