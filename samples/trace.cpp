// Traces a pipeline in C++ and runs it over a folder of images: sample_trace FOLDER

#include <cstdio>
#include <print>

#include "ops/ops.h"
#include "runtime/loader.h"
#include "runtime/sources/image_folder.h"

namespace {

using namespace ab;

/// Brightens each photograph a step at a time, until it is light enough.
NamedValues brighten(const Values& fields) {
  Variable image("image", resize(decode_image(fields[0]), {96, 96}));
  Variable steps("steps", 0);
  const Value target = parameter("target", 100.0);
  while_([&] { return mean(image.value()) < target; },
         [&] {
           image.set(cast(image.value() * 1.1 + 1, DType::U8));
           steps.set(steps.value() + 1);
         });
  return {{"image", image.value()}, {"steps", steps.value()}};
}

void run(const char* root) {
  const auto folder = std::make_shared<ImageFolder>(root);
  Loader loader(trace(folder->fields(), brighten), folder, {.batch_size = 8, .to_host = true});
  loader.set_parameters({{"target", 120}});
  for (const Batch& batch : loader) {
    for (size_t i = 0; i < batch.size(); ++i) {
      std::println("{}: {} steps", folder->describe(batch.ids[i]),
                   static_cast<int>(batch.columns.at("steps").values<int64_t>(i)[0]));
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(argc > 1 ? argv[1] : "samples/photos");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
