// Makes a rank's nodes into a graph. As in ASTRA-sim, a rank has one CPU and one GPU, and both kinds of
// dependency count. As in NCCL, the collectives of one group run one at a time.
#include "apps/workload/kinds/trace/chakra.hpp"

#include <numeric>
#include <set>
#include <unordered_map>

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <protozero/exception.hpp>
#include <protozero/varint.hpp>

#include "apps/workload/kinds/trace/chakra_message.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::workload {
namespace {

using namespace graph;

enum Processor : std::uint8_t { cpu, gpu, memory, network };

/// By `comm_type`. The last is a barrier.
constexpr std::array collectives{
    Collective::allreduce,      Collective::reduce,    Collective::allgather, Collective::gather,
    Collective::scatter,        Collective::broadcast, Collective::alltoall,  Collective::reduce_scatter,
    Collective::reduce_scatter, Collective::allreduce};

class Reader {
public:
    Reader(std::size_t ranks, ProcessGroups groups) : named_(std::move(groups)) {
        trace_.ranks.resize(ranks);
    }

    void read(RankId rank, const std::filesystem::path& file, std::string_view content) {
        rank_ = rank;
        file_ = config::printable(file.string());
        const std::vector<ChakraNode> nodes = decode(content);
        Dag& dag = trace_.ranks[rank];
        std::unordered_map<std::uint64_t, NodeIndex> index_of;
        for (const ChakraNode& node : nodes) {
            if (!index_of.emplace(node.id, dag.add(convert(node))).second) {
                refuse(node, "an earlier node has the same id");
            }
        }
        const auto follow = [&](std::vector<std::uint64_t> ChakraNode::* list) {
            for (const ChakraNode& node : nodes) {
                for (const std::uint64_t id : node.*list) {
                    if (const auto before = index_of.find(id); before != index_of.end()) {
                        dag.require(index_of[node.id], before->second);
                    } else {
                        ++passed_over_
                            ["dependencies name nodes that are not in their file, and count as met"];
                    }
                }
            }
        };
        follow(&ChakraNode::data_dependencies);
        std::vector<Dag::Edge> of_data = dag.edges;
        follow(&ChakraNode::control_dependencies);
        // PyTorch's name the calling operator, which may well end later.
        if (dag.sort().size() < dag.nodes.size()) {
            passed_over_
                ["control dependencies are left out, as in Chakra's own feeder, since some go in a circle"] +=
                dag.edges.size() - of_data.size();
            dag.edges = std::move(of_data);
        }
        line_up_collectives(dag);
    }

    Trace finish() {
        for (const auto& [what, count] : passed_over_) {
            trace_.passed_over.push_back(fmt::format("{} {}", count, what));
        }
        return std::move(trace_);
    }

private:
    [[noreturn]] void refuse(const ChakraNode& node, std::string_view why) const {
        throw config::Error{
            fmt::format("{}: node {} {}: {}", file_, node.id, config::quote(node.name.substr(0, 60)), why)};
    }

    /// In the order of their ids. Each message has its length in front, and the first is about the whole
    /// file.
    std::vector<ChakraNode> decode(std::string_view content) {
        std::vector<ChakraNode> nodes;
        const char* start = content.begin();
        try {
            do {
                const char* body = start;
                const std::uint64_t length = protozero::decode_varint(&body, content.end());
                if (length > static_cast<std::uint64_t>(content.end() - body)) {
                    throw protozero::end_of_buffer_exception{};
                }
                if (start != content.begin()) {
                    note_groups(nodes.emplace_back(std::string_view{body, length}));
                }
                if (++nodes_ > max_trace_nodes) {
                    throw config::Error{
                        fmt::format("{}: a trace has at most {} nodes", file_, max_trace_nodes)};
                }
                start = body + length;
            } while (start != content.end());
        } catch (const protozero::exception& error) {
            throw config::Error{
                fmt::format("{}: byte {}: this is cut short, or is not Chakra's protobuf ({})", file_,
                            start - content.begin(), error.what())};
        }
        std::ranges::stable_sort(nodes, {}, &ChakraNode::id);
        return nodes;
    }

    /// PyTorch writes a list of groups as JSON, inside the text of a list of its own.
    void note_groups(const ChakraNode& node) {
        const std::size_t first = node.input_values.find("[{");
        const std::size_t last = node.input_values.rfind("}]");
        if (node.type != ChakraNode::metadata || first >= last || last == std::string_view::npos) {
            return;
        }
        try {
            for (const auto& group :
                 nlohmann::json::parse(node.input_values.substr(first, last + 2 - first))) {
                named_.emplace(group.at("pg_name").get<std::string>(),
                               group.at("ranks").get<std::vector<std::uint64_t>>());
            }
        } catch (const nlohmann::json::exception&) {
            ++passed_over_["metadata nodes have JSON that lists no process groups"];
        }
    }

    Node convert(const ChakraNode& from) {
        if (from.type > ChakraNode::collective) {
            refuse(from, fmt::format("there is no node type {}", from.type));
        }
        if (from.duration_us > static_cast<std::uint64_t>(longest_node / microseconds(1))) {
            refuse(from, "it lasts more than an hour");
        }
        const bool is_on_cpu = from.number("is_cpu_op").value_or(0) != 0;
        Node node{.kind = from.type > ChakraNode::metadata ? Node::Kind::compute : Node::Kind::nothing,
                  .name = from.name.empty() ? fmt::format("node {}", from.id)
                                            : config::printable(from.name.substr(0, 60)),
                  .unit = is_on_cpu ? cpu : (from.type < ChakraNode::compute ? memory : gpu),
                  .bytes = from.number("comm_size").value_or(0),
                  .length = microseconds(static_cast<std::int64_t>(from.duration_us))};
        if (node.bytes > max_message_size.count) {
            refuse(from, fmt::format("its comm_size is negative, or more than {}",
                                     config::spell(max_message_size)));
        }
        if (from.type > ChakraNode::compute) {
            node.unit = is_on_cpu ? cpu : network;
            from.type == ChakraNode::collective ? make_collective(from, node) : make_transfer(from, node);
        } else if (from.duration_us == 0 && from.number("num_ops").value_or(0) > 0) {
            ++passed_over_["compute nodes have `num_ops` but no duration, and take no time"];
        }
        return node;
    }

    void make_transfer(const ChakraNode& from, Node& node) {
        const bool sends = from.type == ChakraNode::send;
        // A rank of 0 may be left out, as protobuf does with every zero.
        const std::uint64_t peer = from.number(sends ? "comm_dst" : "comm_src").value_or(0);
        if (peer >= trace_.ranks.size()) {
            ++passed_over_
                ["sends and receives name ranks that have no file, and only take their recorded time"];
            return;
        }
        node.kind = sends ? Node::Kind::send : Node::Kind::receive;
        node.peer = static_cast<RankId>(peer);
        // Above the tags of the collectives.
        node.tag = tags_.emplace(from.number("comm_tag").value_or(0), 1U << 31 | tags_.size()).first->second;
        node.unit = 0;
    }

    void make_collective(const ChakraNode& from, Node& node) {
        const auto type = from.number("comm_type");
        if (!type) {
            ++passed_over_["collective nodes have no `comm_type`, and only take their recorded time"];
            return;
        }
        if (*type >= collectives.size()) {
            refuse(from, fmt::format("there is no comm_type {}", *type));
        }
        const std::uint32_t group = group_of(from);
        const std::size_t members = trace_.groups[group].size();
        if (members == 1) {
            ++passed_over_
                ["collectives have no other rank with a file in their group, and only take their recorded "
                 "time"];
            return;
        }
        node.kind = Node::Kind::collective;
        node.collective = collectives[*type];
        node.unit = group;
        // Chakra gives each rank's input, and not the whole buffer.
        node.bytes *=
            node.collective == Collective::allgather || node.collective == Collective::gather ? members : 1;
        if (node.bytes > max_message_size.count) {
            refuse(from,
                   fmt::format("all its ranks together have more than {}", config::spell(max_message_size)));
        }
    }

    std::uint32_t group_of(const ChakraNode& node) {
        const auto number = node.number("pg_name");
        const std::string given = number ? std::to_string(*number) : std::string{node.group_name};
        const std::string name = given.empty() ? "0" : given;
        const auto listed = named_.find(name);
        if (listed == named_.end() && name != "0") {
            refuse(node, fmt::format("nothing says who is in its group {}; the workload's `groups_file` can",
                                     config::quote(name.substr(0, 60))));
        }
        // PyTorch lists no ranks for the group of all.
        const bool has_all = listed == named_.end() || listed->second.empty();
        const auto [entry, is_new] = group_numbers_.emplace(name, trace_.groups.size());
        if (is_new) {
            std::set<RankId> members;
            for (std::size_t index = 0; index < (has_all ? trace_.ranks.size() : listed->second.size());
                 ++index) {
                if (const std::uint64_t member = has_all ? index : listed->second[index];
                    member < trace_.ranks.size()) {
                    members.insert(static_cast<RankId>(member));
                }
            }
            trace_.groups.emplace_back(members.begin(), members.end());
        }
        if (!std::ranges::binary_search(trace_.groups[entry->second], rank_) ||
            entry->second >= Group::max_streams) {
            refuse(node, entry->second < Group::max_streams
                             ? fmt::format("rank {} is not in its group {}", rank_,
                                           config::quote(name.substr(0, 60)))
                             : fmt::format("a trace has at most {} groups", Group::max_streams));
        }
        return entry->second;
    }

    void line_up_collectives(Dag& dag) {
        const std::vector<NodeIndex> order = dag.sort();
        if (order.size() < dag.nodes.size()) {
            throw config::Error{
                fmt::format("{}: node {} waits for itself", file_, config::quote(dag.in_circle(order).name))};
        }
        std::map<std::uint32_t, NodeIndex> last_of_group;
        std::map<std::uint32_t, std::size_t> places;
        for (const NodeIndex index : order) {
            if (dag.nodes[index].kind == Node::Kind::collective) {
                check_agreement(dag.nodes[index], places[dag.nodes[index].unit]++);
                if (const auto [last, is_first] = last_of_group.emplace(dag.nodes[index].unit, index);
                    !is_first) {
                    dag.require(index, std::exchange(last->second, index));
                }
            }
        }
        dag.sort();
    }

    /// Two kinds can exchange the same messages, and would run as if nothing were wrong.
    void check_agreement(const Node& node, std::size_t place) {
        const auto& [rank, first] = firsts_.try_emplace({node.unit, place}, rank_, node).first->second;
        if (first.collective != node.collective) {
            throw config::Error{
                fmt::format("{}: node {} is another kind of collective than {}, which rank {} runs with it",
                            file_, config::quote(node.name), config::quote(first.name), rank)};
        }
    }

    Trace trace_;
    /// By group and place in it: the first rank that has this collective, and its node.
    std::map<std::pair<std::uint32_t, std::size_t>, std::pair<RankId, Node>> firsts_;
    ProcessGroups named_;
    std::map<std::string, std::uint32_t> group_numbers_;
    std::map<std::uint64_t, Tag> tags_;
    std::map<std::string_view, std::uint64_t> passed_over_;
    std::size_t nodes_ = 0;
    RankId rank_ = 0;
    std::string file_;
};

}  // namespace

Trace read_chakra(std::span<const std::filesystem::path> files, ProcessGroups groups,
                  const std::function<std::string(const std::filesystem::path&)>& load) {
    Reader reader{files.size(), std::move(groups)};
    for (RankId rank = 0; rank < files.size(); ++rank) {
        reader.read(rank, files[rank], load(files[rank]));
    }
    return reader.finish();
}

}  // namespace spindrift::apps::workload
