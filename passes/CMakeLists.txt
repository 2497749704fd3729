add_library(anabranch_passes STATIC
  bounds.cpp cost.cpp count_arms.cpp cse.cpp dead_code.cpp expand_resample.cpp fuse.cpp if_convert.cpp inline_calls.cpp
  lower.cpp lower_branches.cpp merge_branches.cpp
  own_outputs.cpp partition.cpp plan.cpp plan_memory.cpp push_down_crops.cpp schedule_parameters.cpp
  schedule_streams.cpp
  simplify.cpp sink.cpp sweep.cpp value_range.cpp unroll_channels.cpp)
target_link_libraries(anabranch_passes PUBLIC anabranch_ir)
