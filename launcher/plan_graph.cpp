#include "launcher/plan_graph.h"

#include <algorithm>
#include <array>
#include <format>

#include "frontend/value.h"
#include "ir/formatting.h"
#include "launcher/branch_fates.h"
#include "passes/lower.h"

namespace ab::launcher {
namespace {

using Lines = std::vector<std::string>;

/// A DOT string that shows the lines as they are, flush left. Graphviz limits a string's length, so
/// each line is one of its own.
std::string dot_label(Lines lines) {
  constexpr size_t kMostLines = 60, kLongestLine = 160;
  if (const size_t count = lines.size(); count > kMostLines) {
    lines.resize(kMostLines);
    lines.push_back(std::format("and {} more lines", count - kMostLines));
  }
  for (std::string& line : lines) {
    std::string text;
    for (const unsigned char c : line) {
      const bool continues_character = (c & 0xC0) == 0x80;
      if (text.size() >= kLongestLine && !continues_character) {
        text += "...";
        break;
      }
      if (c == '"' || c == '\\') text += '\\';
      text += c < ' ' ? ' ' : static_cast<char>(c);
      if (c == '&') text += "amp;";
    }
    line = '"' + text + "\\l\"";
  }
  return join_formatted(lines, " + ");
}

std::string size_text(std::optional<int64_t> bytes) {
  if (!bytes) return "sized for each sample";
  return *bytes < 10240 ? std::format("{} B", *bytes) : std::format("{:.0f} KiB", *bytes / 1024.0);
}

std::string sized(const Type& type) {
  return std::format("{}, {}", describe(type),
                     size_text(type.is_static() ? std::optional(type.bytes()) : std::nullopt));
}

class GraphWriter {
 public:
  GraphWriter(const Plan& plan, Branches branches, const std::string& file)
      : plan_(plan), branches_(branches), prefix_(file + ": ") {}

  std::string write(const RemovedBranches& removed) {
    box("host", host(), "shape=box, fillcolor=gray92");
    graph(0);
    box("outputs", outputs(), "shape=box, fillcolor=gray92");
    for (int index = 0; index < std::ssize(plan_.nodes); ++index) edges_to(index);
    edge(plan_.nodes.size() - 1, "outputs");
    note("pools", pools());
    Lines fates{"branches and loops that need no node"};
    for (const RemovedBranches::Fate& fate : removed.fates) {
      fates.push_back(place(fate.loc) +
                      (fate.count > 1 ? std::format(" ({} of them)", fate.count) : ""));
      fates.push_back("    " + fate.reason);
    }
    note("removed", fates);
    return std::format(
        "digraph plan {{\n  fontname=\"Helvetica\"; fontsize=11; ranksep=0.35\n"
        "  node [fontname=\"Helvetica\", fontsize=11, style=filled]\n"
        "  edge [fontname=\"Helvetica\", fontsize=10]\n{}}}\n",
        text_);
  }

 private:
  std::string place(const Loc& loc) const {
    return loc.substr(loc.starts_with(prefix_) ? prefix_.size() : 0);
  }

  template <class Name>
  void box(const Name& name, const Lines& lines, std::string_view style) {
    text_ += std::format("  {} [{}, label={}]\n", name, style, dot_label(lines));
  }

  template <class From, class To>
  void edge(const From& from, const To& to, std::string_view label = {}, bool dashed = false) {
    text_ += std::format("  {} -> {} [label=\" {}\", style={}]\n", from, to, label,
                         dashed ? "dashed" : "solid");
  }

  /// Under the graph, unless it has only its heading.
  void note(const char* name, const Lines& lines) {
    if (lines.size() < 2) return;
    box(name, lines, "shape=note, fillcolor=white");
    text_ += std::format("  outputs -> {} [style=invis]\n", name);
  }

  Lines host() const {
    Lines lines{"host: read the fields"};
    for (const ir::Op* call : plan_.externs) {
      lines.push_back(std::format("{}{}  ({})", call->text,
                                  call->results.size() > 1 ? ", only the window that is read" : "",
                                  place(call->loc)));
    }
    return lines;
  }

  Lines outputs() const {
    Lines lines{"outputs of a sample"};
    for (const ir::Field& output : plan_.program->outputs)
      lines.push_back(output.name + ": " + sized(output.type));
    return lines;
  }

  Lines pools() const {
    Lines lines{"scratch memory of a sample"};
    for (const Pool& pool : plan_.memory.pools)
      lines.push_back(
          std::format("pool {}: {} x {}", lines.size() - 1, pool.slots, size_text(pool.bytes)));
    return lines;
  }

  void graph(int number) {
    static constexpr std::array kStreamColors{"#cfe3fa", "#d3f0cf", "#fde3c4", "#ebd7f5",
                                              "#fbf5c0", "#cdf0ee", "#f9d3da"};
    for (int index = 0; index < std::ssize(plan_.nodes); ++index) {
      const Node& node = plan_.nodes[index];
      if (node.graph != number) continue;
      Lines lines = node.split ? split(node) : kernel(node);
      if (node.filters) lines.emplace_back("then leave the dropped samples out");
      if (plan_.target == Target::Cuda)
        lines[0] = std::format("node {}, stream {}: {}", index, node.stream, lines[0]);
      box(index, lines,
          std::format("shape=box, {}fillcolor=\"{}\"",
                      node.split ? "style=\"filled,rounded,bold\", " : "",
                      kStreamColors.at(node.stream % kStreamColors.size())));
      if (!node.starts_loop()) continue;
      text_ += std::format("  subgraph cluster_{} {{\n  labeljust=l; label={}\n", node.repeats,
                           dot_label({"a trip of " + place(node.split->loc)}));
      graph(node.repeats);
      text_ += "  }\n";
    }
  }

  Lines split(const Node& node) const {
    if (node.repeats != 0 && !node.starts_loop()) return {"keep the samples that go on"};
    return {std::format("{}  ({})", node.repeats ? "loop over a shrinking list" : "split the batch",
                        place(node.split->loc)),
            why_split(*node.split, branches_)};
  }

  Lines kernel(const Node& node) const {
    Lines lines{plan_.target == Target::Cpu ? "one function, on every core"
                : node.mapping == Mapping::Tiles
                    ? std::format("kernel, {} blocks a sample", node.tiles)
                : node.mapping == Mapping::Block ? "kernel, a block a sample"
                                                 : "kernel, a thread a sample"};
    for (const Step& step : node.steps) {
      if (step.part == Step::Part::Merge)
        lines.push_back(std::format("merge the arms  ({})", place(step.op->loc)));
      if (step.part == Step::Part::Whole || step.part == Step::Part::Fill)
        add(*step.op, node, "", lines);
    }
    return lines;
  }

  /// Stages, control flow and callbacks; scalar arithmetic is left out.
  void add(const ir::Op& op, const Node& node, const std::string& indent, Lines& lines) const {
    const auto line = [&](const std::string& text) {
      lines.push_back(std::format("{}{}  ({})", indent, text, place(op.loc)));
    };
    if (op.code == ir::Opcode::Callback) line("host callback " + op.text);
    if (op.kind() == ir::OpClass::Stage) line(stage(op));
    if (op.kind() != ir::OpClass::Control) return;
    line((op.code == ir::Opcode::Loop ? "loop: " : "branch: ") +
         why_inside(op, node, plan_.target, branches_));
    for (const ir::Region& region : op.regions) {
      for (const ir::Op& inner : region.ops) add(inner, node, indent + "    ", lines);
    }
  }

  std::string stage(const ir::Op& op) const {
    const ir::Value& result = op.result();
    const std::string text = std::format("{}{}{}", result.name(),
                                         result.name().empty() ? "" : " = ", info(op.code).name);
    if (!result.is_tensor()) return text;
    const Placement& at = plan_.memory.placements.at(result);
    return std::format("{} {}, in {}", text, sized(result.type()),
                       at.output ? "the output" : std::format("pool {}", at.pool));
  }

  /// A dashed edge is a wait for another stream.
  void edges_to(int index) {
    const Node& node = plan_.nodes[index];
    if (node.after.empty() && node.graph == 0) edge("host", index);
    for (const int other : node.after) {
      const Node& before = plan_.nodes[other];
      const int arm = node.list - before.first_list;
      const bool opens_arm = !before.repeats && arm >= 0 && arm < before.lists_written();
      if (before.split && !before.repeats && !opens_arm) continue;  // drawn below, for each arm
      edge(other, index,
           opens_arm        ? std::format("arm {}", arm)
           : before.repeats ? "when none is left"
                            : "",
           std::ranges::contains(node.waits, other));
    }
    for (int other = 0; other < std::ssize(plan_.nodes); ++other) {
      const Node& split = plan_.nodes[other];
      if (node.after.empty() && node.graph != 0 && split.repeats == node.graph)
        edge(other, index, split.starts_loop() ? "first trip" : "next trip");
      const auto merges = [&](const Step& step) {
        return step.part == Step::Part::Merge && step.op == split.split;
      };
      if (std::ranges::none_of(node.steps, merges)) continue;
      for (int arm = 0; arm < split.lists_written(); ++arm) {
        if (!std::ranges::contains(plan_.nodes, split.first_list + arm, &Node::list))
          edge(other, index, std::format("arm {}: no work", arm));
      }
    }
  }

  const Plan& plan_;
  Branches branches_;
  std::string prefix_, text_;
};

}  // namespace

std::string plan_graph(const ir::Program& program, Target target, Branches branches,
                       const std::string& file) {
  RemovedBranches removed;
  const Plan plan =
      lower(program, target, branches,
            [&](std::string_view pass, const ir::Program& now, double) { removed.see(pass, now); });
  return GraphWriter(plan, branches, file).write(removed);
}

}  // namespace ab::launcher
