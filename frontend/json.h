#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "ir/error.h"

namespace ab {

inline constexpr size_t kMaxSpecBytes = size_t{64} << 20;
inline constexpr int kMaxSpecNesting = 200;

/// A part of a JSON file that knows its path. Every accessor throws CompileError with the file, the
/// path and the cause when the part is not what was asked for.
class Json {
 public:
  /// Refuses repeated keys. `file` names the text in messages and anchors relative paths.
  static Json parse(std::string_view text, const std::filesystem::path& file);
  static Json read(const std::filesystem::path& file);

  /// "spec.json: steps[2].to"
  Loc loc() const;
  /// The same part, with another place for it and all inside it.
  Json placed_at(Loc origin) const { return {document_, *node_, path_, std::move(origin)}; }
  [[noreturn]] void fail(const std::string& cause) const;

  bool is_string() const;
  bool is_array() const;
  bool is_object() const;
  /// The JSON text of this part.
  std::string dump() const;

  std::string string() const;
  int64_t integer(int64_t min, int64_t max) const;
  /// A string, taken relative to the folder of the file.
  std::filesystem::path path() const;
  std::filesystem::path folder() const;
  std::vector<Json> items() const;
  /// In order of their keys.
  std::vector<std::pair<std::string, Json>> members() const;
  std::optional<Json> find(const std::string& key) const;
  Json at(const std::string& key) const;
  /// Refuses an object with any other key than these and "comment".
  void allow_only(const std::vector<std::string>& keys) const;

 private:
  struct Document;
  Json(std::shared_ptr<const Document> document, const nlohmann::json& node, std::string path,
       Loc origin = {})
      : document_(std::move(document)),
        node_(&node),
        path_(std::move(path)),
        origin_(std::move(origin)) {}
  void expect(bool holds, std::string_view kind) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* node_;
  std::string path_;
  Loc origin_;
};

}  // namespace ab
