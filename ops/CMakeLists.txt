add_library(anabranch_ops STATIC
  array.cpp reduce.cpp
  batches.cpp combinators.cpp filters.cpp image_ops.cpp levels.cpp policies.cpp records.cpp
  callback.cpp color.cpp decode.cpp
  affine.cpp annotations.cpp box.cpp compress.cpp crop.cpp distort.cpp mapping.cpp resize.cpp
  flip_pairs.cpp taps.cpp warp.cpp
  image.cpp large_angle.cpp math.cpp ops.cpp plain_numbers.cpp random.cpp xxh64.cpp)
target_link_libraries(anabranch_ops PUBLIC anabranch_frontend)
