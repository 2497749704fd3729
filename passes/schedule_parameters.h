#pragma once

#include <string_view>

namespace ab {

/// The tunable parameters of a CUDA schedule. They change speed, and never a result.
/// `bench/gpu_tune.py` times alternatives to the defaults.
struct ScheduleParameters {
  /// The block size of a kernel that shares each sample among several blocks.
  int tile_threads = 256;
  /// The block size of a kernel in which one block sweeps a whole image.
  int image_threads = 512;
  /// The threads that must fit on a multiprocessor, which limits their registers: for tiled
  /// kernels without and with a Filter, and for kernels with one block for each sample.
  int tile_resident_threads = 512;
  int filter_resident_threads = 1024;
  int block_resident_threads = 512;
  /// The points that a thread of a tiled kernel computes, without and with a Filter.
  int tile_points = 16;
  int filter_points = 32;
  /// The unroll factors of the loops along a row, over runs, in a reduction, and over the
  /// horizontal taps of a Filter.
  int row_unroll = 1;
  int run_unroll = 1;
  int reduction_unroll = 2;
  int tap_unroll = 1;
  /// The most threads in a grid, for each multiprocessor. Blocks loop over any further work.
  int grid_threads = 4096;

  /// The defaults, with the overrides in `text`, such as "tile_threads=128,row_unroll=2".
  /// Throws Error for an unknown name or an invalid value.
  static ScheduleParameters parse(std::string_view text);
  /// Parses the environment variable ANABRANCH_SCHEDULE.
  static ScheduleParameters read_environment();
};

}  // namespace ab
