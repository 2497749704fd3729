#include "ops/image_ops.h"

#include "frontend/control.h"
#include "ops/image.h"
#include "ops/random.h"

namespace ab {

void ImageOps::add(const std::string& name, std::vector<Parameter> rest, std::string summary,
                   const Change& change) const {
  rest.insert(rest.begin(), {"image"});
  registry.add({name, std::move(rest), std::move(summary), [=](const Arguments& a) -> Object {
                  return map_images(a[0].object, name, [&](const Value& image) {
                    return change(image, {a.begin() + 1, a.end()});
                  });
                }});
}

void ImageOps::add_random(const std::string& name) const {
  const Callable op = registry.find(name);
  std::vector<Parameter> parameters = op->parameters;
  parameters.insert(parameters.end(), {{"p", 0.5}, {"key", Object()}});
  registry.add({"random_" + name, parameters, "Applies " + name + " with probability p.",
                [op](const Arguments& a) {
                  const Call call("random_" + op->name, a.back().text());
                  return if_(coin(a[a.size() - 2].scalar()),
                             {[&] { return op->trace({a.begin(), a.end() - 2}); }, here()},
                             {[&] { return a[0].object; }, here()}, here());
                }});
}

}  // namespace ab
