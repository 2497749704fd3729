#include "runtime/preview/preview.h"

#include <algorithm>
#include <cctype>
#include <format>

#include "ir/files.h"
#include "ir/formatting.h"
#include "ops/ops.h"
#include "runtime/batch_maker.h"
#include "runtime/preview/witness.h"

namespace ab::preview {
namespace {

std::vector<int64_t> chosen_ids(const Source& source, const Request& request) {
  std::vector<int64_t> ids = request.replay ? std::vector{*request.replay} : request.ids;
  const size_t count = ids.empty() ? request.count : ids.size();
  if (count == 0 || count > kMaxSamples)
    throw Error(std::format("a preview shows from 1 to {} samples, not {}", kMaxSamples, count));
  if (!ids.empty()) return ids;
  const size_t size =
      source.size() == kStream ? source.reach(request.epoch, 0, count) : source.size();
  for (size_t i = 0, shown = std::min(count, size); i < shown; ++i) ids.push_back(i * size / shown);
  return ids;
}

/// The pipeline with probes, ready to run.
class Observer {
 public:
  Observer(const Spec& spec, const Source& source, const Request& request)
      : source_(source), request_(request) {
    ir::Program program;
    {
      Probing probing;
      program = spec.trace(with_sample_id(source.fields()), builtin_ops());
      probes_ = std::move(probing.probes);
    }
    collates = std::exchange(program.collate, nullptr) != nullptr;
    bind_parameters(program.parameters, {.parameters = request.parameters});
    remove_unused_fields(program);
    fields_ = program.inputs;
    std::erase_if(fields_, [](const ir::Field& field) { return field.name == kSampleId; });
    Options options = request.execution;
    for (size_t i = 0; i < probes_.size(); ++i) {
      options.callbacks[Probing::callback_name(i)] = [this, i](std::span<const HostTensor> args) {
        witness_->see(probes_[i], args);
        return HostTensor::of<uint8_t>({DType::Bool}, {0});
      };
    }
    executor_ = compile(std::move(program), options);
  }

  Story follow(int64_t id) {
    witness_.emplace(request_);
    const std::string mishap = run(id), name = source_.describe(id);
    Story story = witness_->finish();
    story.heading = std::format("sample {}", id);
    if (name != story.heading) story.heading += ": " + name;
    story.mishap = mishap;
    if (!mishap.empty()) story.after = {};
    return story;
  }

  bool collates;

 private:
  void show_fields(const Columns& columns) {
    for (const auto& entry : columns) require_on_host(entry.second);
    for (const auto& [name, column] : columns) {
      const auto present = columns.find(name + '?');
      if (name.ends_with('?') ||
          (present != columns.end() && !*static_cast<const bool*>(present->second.row(0).data)))
        continue;
      const View view = column.row(0);
      HostTensor value{column.type, view.data};
      std::copy_n(view.extents.begin(), value.type.rank(), value.type.shape.begin());
      witness_->see_field({name, column.type}, value);
    }
  }

  /// Gives the sample's mishap, if any.
  std::string run(int64_t id) {
    const size_t position = id;
    const size_t size = source_.size() == kStream
                            ? source_.reach(request_.epoch, position, position + 1)
                            : source_.size();
    if (position >= size) throw Error(std::format("there is no sample {} among {}", id, size));
    Samples read = source_.read({&id, 1}, fields_);
    std::vector<Failure> failures = read.failures;
    if (failures.empty()) {
      show_fields(read.columns);
      read.columns[kSampleId] = Column::of({DType::I64}, std::vector{id});
      const Outputs outputs = executor_->run({std::move(read.columns),
                                              {id},
                                              {request_.occurrence},
                                              request_.seed,
                                              request_.epoch,
                                              request_.parameters});
      if (outputs.size() == 1) return "";
      failures = outputs.failures;
    }
    return failures.empty() ? "dropped" : "failed: " + source_.explain(id, failures[0]);
  }

  const Source& source_;
  const Request& request_;
  std::vector<Probe> probes_;
  std::vector<ir::Field> fields_;
  std::optional<Witness> witness_;
  std::unique_ptr<Executor> executor_;
};

/// Adds the expressions of a spec, by their places. A step with "at" comes from other code.
void add_code(const Json& node, std::map<Loc, std::string>& code) {
  if (node.is_string()) code.emplace(node.loc(), node.string());
  if (node.is_array()) {
    for (const Json& item : node.items()) add_code(item, code);
  } else if (node.is_object() && !node.find("at")) {
    for (const auto& member : node.members()) add_code(member.second, code);
  }
}

auto writer_for(const std::filesystem::path& file) {
  std::string ending = file.extension();
  for (char& c : ending) c = std::tolower(static_cast<unsigned char>(c));
  if (ending != ".png" && ending != ".html" && ending != ".htm")
    throw Error(std::format("{}: a preview's name ends in .png or .html", file.string()));
  return ending == ".png" ? to_png : to_page;
}

}  // namespace

std::string Event::line() const {
  const std::string drawn = join_formatted(details, "; ");
  return (place.empty() ? "" : place + ": ") + (is_turn && !code.empty() ? code + "  -> " : "") +
         text + (text.empty() || drawn.empty() ? drawn : "  <- " + drawn);
}

Preview make_preview(const Spec& spec, const Source& source, Request request) {
  if (request.title.empty()) request.title = spec.root().loc();
  add_code(spec.root(), request.code);
  const std::vector<int64_t> ids = chosen_ids(source, request);
  Observer observer(spec, source, request);
  Preview preview{request.title, std::format("seed {}, epoch {}", request.seed, request.epoch),
                  request.replay.has_value()};
  if (request.occurrence > 0)
    preview.subtitle += std::format(", occurrence {}", request.occurrence);
  for (const auto& [name, value] : request.parameters)
    preview.subtitle += std::format(", {} = {}", name, format_float(value));
  if (observer.collates) preview.subtitle += "; before the collate stage";
  for (const int64_t id : ids) preview.stories.push_back(observer.follow(id));
  return preview;
}

std::string to_text(const Preview& preview) {
  std::string text = std::format("{} ({})\n", preview.title, preview.subtitle);
  for (const Story& story : preview.stories) {
    text +=
        std::format("\n{}\n  in: {}\n", story.heading, join_formatted(story.before.values, "; "));
    for (const Event& event : story.events) text += "  " + event.line() + '\n';
    text += story.mishap.empty()
                ? std::format("  out: {}\n", join_formatted(story.after.values, "; "))
                : "  " + story.mishap + '\n';
  }
  return text;
}

void check_name(const std::filesystem::path& file) { writer_for(file); }

void save(const Preview& preview, const std::filesystem::path& file) {
  replace_file(file, writer_for(file)(preview));
}

}  // namespace ab::preview
