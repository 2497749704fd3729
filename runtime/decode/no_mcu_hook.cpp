// Built instead of mcu_hook.cpp where libjpeg-turbo is installed without jpegint.h.

#include "runtime/decode/mcu_hook.h"

namespace ab::decode {

const std::expected<std::string, std::string>& get_mcu_hook_status() {
  static const std::expected<std::string, std::string> status =
      std::unexpected("this build had no jpegint.h");
  return status;
}

bool set_mcu_decoder(jpeg_decompress_struct& /*info*/, McuDecoder /*decoder*/) { return false; }

}  // namespace ab::decode
