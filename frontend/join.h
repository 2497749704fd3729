#pragma once

#include <vector>

#include "frontend/tracer.h"

namespace ab {

/// The variables on one of the paths that meet. Null if no sample comes by that path.
struct Arrival {
  const Bindings* bindings;
  Loc loc;
};

/// Makes one object of those that several paths give. Each leaf on which they differ, or which is
/// out of scope where they meet, becomes a hole: a new value, for the caller to define.
class Joiner {
 public:
  Bindings join(const std::vector<Arrival>& arrivals);
  /// One object a path, or Absent. They must be of one form.
  Object join(const List& objects);

  /// What a path puts in each hole. Emits the casts and stand-ins into the current region. `exit`
  /// is the code of the way by which a sample leaves that path.
  ir::Values fillers(size_t path, const Value& exit = 0) const;

  ir::Values holes;
  /// The exit code of the samples whose variables are being joined.
  int64_t way = 0;

 private:
  std::shared_ptr<const Binding> join(const std::string& name, const std::vector<Arrival>& arrivals,
                                      const std::vector<std::shared_ptr<const Binding>>& bindings);
  Value join_flagged_values(const List& objects, size_t first);
  Value join_values(const List& objects, size_t first);
  Object join_compounds(const List& objects, size_t first);

  struct Sources {
    List by_path;
    int64_t way;
  };

  std::vector<Sources> sources_;  ///< by hole
  std::unordered_map<std::string, size_t> holes_by_sources_;
};

/// A value for a path on which it is never read.
ir::Value stand_in(const Type& type);

}  // namespace ab
