// GOAL (Hoefler et al., ICPP 2009), as LogGOPSim's txt2bin reads it.
#include <charconv>
#include <unordered_map>

#include <fmt/core.h>

#include "apps/workload/kinds/trace/trace.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::workload {
namespace {

using namespace graph;

/// A send that is no longer than this ends at once in LogGOPSim, and a longer one once it has got across.
constexpr std::uint64_t longest_eager = 65535;

/// Takes out the block comments, and makes a field of each colon and brace. Lines keep their numbers.
std::string separated(std::string_view text, const std::filesystem::path& file) {
    std::string result;
    for (std::size_t at = 0; at < text.size();) {
        const std::string_view rest = text.substr(at);
        if (rest.starts_with("//") || rest.starts_with('#')) {
            at += std::min(rest.find_first_of("\r\n"), rest.size());
        } else if (rest.starts_with("/*")) {
            const std::size_t end = rest.find("*/", 2);
            if (end == std::string_view::npos) {
                config::TextLines::from_text({}, file).error_at(std::ranges::count(result, '\n') + 1,
                                                                "this comment has no end");
            }
            result += ' ' + std::string(std::ranges::count(rest.substr(0, end), '\n'), '\n');
            at += end + 2;
        } else {
            const bool stands_alone = rest[0] == ':' || rest[0] == '{' || rest[0] == '}';
            result += stands_alone ? std::string{' ', rest[0], ' '} : std::string(1, rest[0]);
            ++at;
        }
    }
    return result;
}

class Reader {
public:
    explicit Reader(config::TextLines lines) : lines_(std::move(lines)) {}

    Trace read() {
        while (lines_.next() && !is_word(0, "num_ranks") && !is_word(0, "rank")) {
        }
        if (!is_word(0, "num_ranks")) {
            lines_.error("expected `num_ranks N`, which a GOAL file begins with");
        }
        lines_.expect_fields(2, "num_ranks N");
        trace_.ranks.resize(lines_.integer(1, "the count of ranks", max_ranks));
        if (trace_.ranks.empty()) {
            lines_.error("it needs at least one rank");
        }
        is_read_.resize(trace_.ranks.size());
        while (lines_.next()) {
            read_rank();
        }
        return std::move(trace_);
    }

private:
    bool is_word(std::size_t field, std::string_view word) const {
        return field < lines_.fields().size() && config::equal_ignoring_case(lines_.fields()[field], word);
    }

    RankId rank_in(std::size_t field) const {
        const std::uint64_t rank = lines_.integer(field, "a rank");
        if (rank >= trace_.ranks.size()) {
            lines_.error(fmt::format("there is no rank {}: num_ranks is {}", rank, trace_.ranks.size()));
        }
        return static_cast<RankId>(rank);
    }

    std::uint64_t size_in(std::size_t field) const {
        const std::string& text = lines_.fields()[field];
        std::uint64_t bytes = 0;
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), bytes);
        if (error != std::errc{} || !config::equal_ignoring_case(end, "b") ||
            bytes > max_message_size.count) {
            lines_.error(fmt::format("the size must be bytes such as 1024b, up to {}, not {}",
                                     config::spell(max_message_size), config::quote(text.substr(0, 60))));
        }
        return std::max<std::uint64_t>(bytes, 1);
    }

    void read_rank() {
        if (!is_word(0, "rank")) {
            lines_.error("expected `rank R {`");
        }
        const RankId rank = rank_in(1);
        const std::size_t first_line = lines_.line_number();
        if (is_read_[rank]) {
            lines_.error(fmt::format("rank {} is there twice", rank));
        }
        is_read_[rank] = true;
        std::size_t brace = 2;
        if (lines_.fields().size() == 2) {
            brace = 0;
            lines_.next();
        }
        const bool is_empty = is_word(brace + 1, "}");
        if (!is_word(brace, "{") || lines_.fields().size() > brace + (is_empty ? 2 : 1)) {
            lines_.error("expected `rank R {`, and then one statement a line");
        }
        Dag& dag = trace_.ranks[rank];
        labels_ = {};
        while (!is_empty && lines_.next() && !is_word(0, "}")) {
            is_word(1, "requires") || is_word(1, "irequires") ? read_dependency(dag) : read_operation(dag);
        }
        if (lines_.fields().empty()) {
            lines_.error_at(first_line, fmt::format("rank {} has no closing brace", rank));
        }
        if (!is_empty) {
            lines_.expect_fields(1, "}");
        }
        if (const auto order = dag.sort(); order.size() < dag.nodes.size()) {
            lines_.error_at(first_line, fmt::format("in rank {}, {} waits for itself", rank,
                                                    config::quote(dag.in_circle(order).name)));
        }
    }

    NodeIndex labelled(std::size_t field) const {
        const auto found = labels_.find(lines_.fields()[field]);
        if (found == labels_.end()) {
            lines_.error(fmt::format("this rank has no label {} above here",
                                     config::quote(lines_.fields()[field].substr(0, 60))));
        }
        return found->second;
    }

    void read_dependency(Dag& dag) const {
        lines_.expect_fields(3, "A requires B");
        dag.require(labelled(0), labelled(2), is_word(1, "irequires"));
    }

    void read_operation(Dag& dag) {
        if (++nodes_ > max_trace_nodes) {
            lines_.error(fmt::format("a trace has at most {} operations", max_trace_nodes));
        }
        const bool has_label = is_word(1, ":");
        Node node{.name = has_label ? lines_.fields()[0].substr(0, 60)
                                    : fmt::format("line {}", lines_.line_number()),
                  .tag = 0};
        if (has_label && !labels_.emplace(lines_.fields()[0], dag.nodes.size()).second) {
            lines_.error(fmt::format("this rank has the label {} already", config::quote(node.name)));
        }
        std::size_t field = has_label ? 2 : 0;
        if (is_word(field, "calc")) {
            node.kind = Node::Kind::compute;
            node.length = nanoseconds(static_cast<std::int64_t>(
                lines_.integer(field + 1, "the time in ns", longest_node.nanoseconds())));
            field += 2;
        } else if (is_word(field, "send") && is_word(field + 2, "to")) {
            node.bytes = size_in(field + 1);
            node.kind = node.bytes <= longest_eager ? Node::Kind::hand_off : Node::Kind::send;
            node.peer = rank_in(field + 3);
            field += 4;
        } else if (is_word(field, "recv") && is_word(field + 2, "from")) {
            node.kind = Node::Kind::receive;
            node.bytes = size_in(field + 1);
            node.peer = is_word(field + 3, "-1") ? any_rank : rank_in(field + 3);
            field += 4;
        } else {
            lines_.error(
                "expected `send SIZEb to RANK`, `recv SIZEb from RANK`, `calc TIME`, `A requires B` or `}`");
        }
        read_options(field, node);
        trace_.has_wildcards |= node.peer == any_rank || !node.tag;
        dag.add(std::move(node));
    }

    /// A send or a receive takes no time of its `cpu`. Each `nic` is a QP of its own on the host's NIC.
    void read_options(std::size_t field, Node& node) const {
        for (; field < lines_.fields().size(); field += 2) {
            if (is_word(field, "tag")) {
                const bool is_any = node.kind == Node::Kind::receive && is_word(field + 1, "-1");
                node.tag =
                    is_any
                        ? std::nullopt
                        : std::optional{static_cast<Tag>(lines_.integer(field + 1, "the tag", UINT32_MAX))};
            } else if (is_word(field, "cpu") || is_word(field, "nic")) {
                const auto unit =
                    static_cast<std::uint32_t>(lines_.integer(field + 1, "its number", UINT8_MAX));
                node.unit = is_word(field, "cpu") == (node.kind == Node::Kind::compute) ? unit : node.unit;
            } else {
                lines_.error(fmt::format("expected `tag`, `cpu` or `nic`, not {}",
                                         config::quote(lines_.fields()[field].substr(0, 60))));
            }
        }
    }

    config::TextLines lines_;
    Trace trace_;
    std::vector<bool> is_read_;
    std::unordered_map<std::string, NodeIndex> labels_;
    std::size_t nodes_ = 0;
};

}  // namespace

Trace read_goal(std::string_view text, const std::filesystem::path& file) {
    return Reader{config::TextLines::from_text(separated(text, file), file)}.read();
}

}  // namespace spindrift::apps::workload
