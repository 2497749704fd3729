#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "frontend/compound.h"
#include "frontend/json.h"
#include "frontend/steps.h"

namespace ab {

inline constexpr size_t kMaxLibraries = 256;

class Libraries;

/// The functions, unions and imports of one JSON file.
class Library {
 public:
  Library(const Json& root, Libraries& all);

  /// The function that a dotted name stands for: "f", "alias.f" or "Union.tag". Nothing if this
  /// file does not define its first word. Throws CompileError if the rest is wrong.
  std::optional<Object> find(std::span<const std::string> path);
  std::vector<std::string> names() const;
  const Registry& registry() const;

 private:
  friend class Libraries;

  struct Definition {
    Loc loc;
    std::vector<std::string> parameters = {};
    std::vector<std::optional<Expression>> defaults = {};
    Steps steps = {};
    Term result = {};
    /// Made on first use, when defaults can be evaluated.
    std::optional<Object> function = {};
    bool in_progress = false;
  };

  void claim(const std::string& name, const Json& node) const;
  void add_function(const std::string& name, const Json& node);
  void add_union(const std::string& name, const Json& node);
  Object function(const std::string& name, Definition& definition);

  Libraries& all_;
  std::map<std::string, Definition> functions_;
  std::map<std::string, std::map<std::string, Object>> unions_;  ///< a constructor for each tag
  std::map<std::string, Library*> imports_;
};

/// A spec's own definitions, and every file that it imports, directly or not.
class Libraries {
 public:
  Libraries(const Json& spec, const Registry& ops);

  Library& main() { return *loaded_.front().library; }

  const Registry& registry;
  int defaults_in_progress = 0;

 private:
  struct Loaded {
    Json root;
    std::unique_ptr<Library> library;
    std::string name = {}, version = {};
    Loc imported_at = {};
  };

  void link(size_t index);
  Library& load(const Json& path);

  std::vector<Loaded> loaded_;
  std::map<std::filesystem::path, Library*> by_file_;
};

/// Refuses a file of a later format version. It comes first, so that a newer file is not blamed for
/// its new keys.
void check_version(const Json& root);

}  // namespace ab
