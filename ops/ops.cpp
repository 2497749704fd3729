#include "ops/ops.h"

#include "ops/plain_numbers.h"
#include "ops/reduce.h"

namespace ab {

const Registry& builtin_ops() {
  static const Registry kRegistry = [] {
    Registry registry;
    // These follow NumPy or run the caller's functions. The rest compute in float32.
    for (const auto add_family :
         {register_compounds, register_array, register_plain_numbers, register_reductions,
          register_callback, register_math, register_combinators, register_records})
      add_family(registry);
    for (const std::string& name : registry.names()) {
      OpDefinition op = *registry.find(name);
      op.keeps_default_float = true;
      registry.add(std::move(op));
    }
    register_color(registry);
    register_decode(registry);
    register_annotations(registry);
    register_compress(registry);
    register_crops(registry);
    register_resizes(registry);
    register_affine_warps(registry);
    register_distortions(registry);
    register_random(registry);
    register_batches(registry);
    register_filters(registry);
    register_levels(registry);
    register_policies(registry);
    return registry;
  }();
  return kRegistry;
}

}  // namespace ab
