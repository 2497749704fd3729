add_library(anabranch_frontend STATIC
  collate.cpp float_sum.cpp promotion.cpp uint64_arithmetic.cpp
  compound.cpp control.cpp expression.cpp flow.cpp function.cpp join.cpp json.cpp library.cpp
  loop.cpp object.cpp probe.cpp registry.cpp role.cpp scope.cpp spec.cpp steps.cpp suggest.cpp tensor.cpp tracer.cpp
  python_arithmetic.cpp subscript.cpp value.cpp)
target_link_libraries(anabranch_frontend PUBLIC anabranch_ir nlohmann_json::nlohmann_json)
