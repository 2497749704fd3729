#include "frontend/json.h"

#include <format>
#include <nlohmann/json.hpp>
#include <set>

#include "frontend/suggest.h"
#include "ir/files.h"
#include "ir/formatting.h"

namespace ab {

struct Json::Document {
  std::filesystem::path file;
  nlohmann::json root;
};

namespace {

/// Reads the text once without building anything, to refuse what a tree would hide or choke on.
class Screen : public nlohmann::json::json_sax_t {
 public:
  explicit Screen(std::string file) : file_(std::move(file)) {}

  bool null() override { return item(); }
  bool boolean(bool) override { return item(); }
  bool number_integer(number_integer_t) override { return item(); }
  bool number_unsigned(number_unsigned_t) override { return item(); }
  bool number_float(number_float_t, const string_t&) override { return item(); }
  bool string(string_t&) override { return item(); }
  bool binary(binary_t&) override { return item(); }
  bool start_object(size_t) override { return open(false); }
  bool start_array(size_t) override { return open(true); }
  bool end_object() override { return levels_.pop_back(), true; }
  bool end_array() override { return levels_.pop_back(), true; }

  bool key(string_t& key) override {
    levels_.back().key = key;
    if (levels_.back().keys.insert(key).second) return true;
    std::string path;
    for (const Level& level : levels_) {
      path += level.is_array ? std::format("[{}]", level.items - 1)
                             : (path.empty() ? "" : ".") + level.key;
    }
    throw CompileError(file_ + ": " + path, "this key is given twice");
  }

  bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();  // "[json.exception.NAME] cause"
    throw CompileError(
        file_, std::format("not valid UTF-8 JSON: {}", message.substr(message.find("] ") + 2)));
  }

 private:
  struct Level {
    bool is_array;
    size_t items = 0;
    std::string key = {};
    std::set<std::string> keys = {};
  };

  bool item() {
    if (!levels_.empty()) ++levels_.back().items;
    return true;
  }

  bool open(bool is_array) {
    if (levels_.size() == kMaxSpecNesting) {
      throw CompileError(file_, std::format("the JSON nests more than {} deep", kMaxSpecNesting));
    }
    item();
    levels_.push_back({is_array});
    return true;
  }

  std::string file_;
  std::vector<Level> levels_;
};

}  // namespace

Json Json::parse(std::string_view text, const std::filesystem::path& file) {
  if (text.size() > kMaxSpecBytes) {
    throw CompileError(file, std::format("a spec may be at most {} MiB", kMaxSpecBytes >> 20));
  }
  Screen screen(file);
  nlohmann::json::sax_parse(text, &screen, nlohmann::json::input_format_t::json, true, true);
  const auto document = std::make_shared<const Document>(
      Document{file, nlohmann::json::parse(text, nullptr, true, true)});
  return {document, document->root, ""};
}

Json Json::read(const std::filesystem::path& file) {
  return parse(read_file(file, kMaxSpecBytes), file);
}

Loc Json::loc() const {
  if (!origin_.empty()) return origin_;
  return document_->file.string() + (path_.empty() ? "" : ": ") + path_;
}

void Json::fail(const std::string& cause) const { throw CompileError(loc(), cause); }

void Json::expect(bool holds, std::string_view kind) const {
  if (holds) return;
  fail(std::format("expected {}, not {}", kind,
                   node_->is_structured() ? std::format("an {}", node_->type_name()) : dump()));
}

bool Json::is_string() const { return node_->is_string(); }

bool Json::is_array() const { return node_->is_array(); }

bool Json::is_object() const { return node_->is_object(); }

std::string Json::dump() const { return node_->dump(); }

std::string Json::string() const {
  expect(is_string(), "a string");
  return node_->get<std::string>();
}

int64_t Json::integer(int64_t min, int64_t max) const {
  // JSON has one kind of number, so 64.0 is as whole as 64.
  const long double value = node_->is_number() ? node_->get<long double>() : 0.5;
  expect(value >= min && value <= max && value == static_cast<int64_t>(value),
         std::format("a whole number from {} to {}", min, max));
  return static_cast<int64_t>(value);
}

std::filesystem::path Json::path() const { return folder() / string(); }

std::filesystem::path Json::folder() const { return document_->file.parent_path(); }

std::vector<Json> Json::items() const {
  expect(is_array(), "an array");
  std::vector<Json> result;
  for (const nlohmann::json& item : *node_) {
    result.push_back({document_, item, std::format("{}[{}]", path_, result.size()), origin_});
  }
  return result;
}

std::vector<std::pair<std::string, Json>> Json::members() const {
  expect(node_->is_object(), "an object");
  std::vector<std::pair<std::string, Json>> result;
  for (const auto& member : node_->items()) result.emplace_back(member.key(), at(member.key()));
  return result;
}

std::optional<Json> Json::find(const std::string& key) const {
  expect(node_->is_object(), "an object");
  if (!node_->contains(key)) return std::nullopt;
  return Json(document_, node_->at(key), path_.empty() ? key : path_ + '.' + key, origin_);
}

Json Json::at(const std::string& key) const {
  std::optional<Json> member = find(key);
  if (!member) fail(std::format("'{}' is missing", key));
  return *std::move(member);
}

void Json::allow_only(const std::vector<std::string>& keys) const {
  for (const auto& [key, member] : members()) {
    if (key == "comment" || std::ranges::contains(keys, key)) continue;
    member.fail(std::format("unknown key; the keys here are {}{}", join_formatted(keys, ", "),
                            suggest(key, keys)));
  }
}

}  // namespace ab
