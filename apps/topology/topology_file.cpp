#include "apps/topology/topology_file.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "apps/input/dialects.hpp"
#include "apps/input/file_rows.hpp"

namespace spindrift::apps {
namespace {

/// Until `assemble`, nodes go by the file's numbers.
class Reader {
public:
    explicit Reader(config::TextLines lines) : lines_(std::move(lines)) {}

    Topology read(config::Remarks& remarks) {
        const Dialect& dialect = read_header();
        read_switches();
        read_links();
        check_connected();
        check_servers();
        if (!spare_links_.empty()) {
            remarks.warnings.push_back(lines_.remark(header_line_, spare_links_));
        }
        note_dialect(lines_, dialect,
                     fmt::format("{} hosts, {} switch{}, {} links", nodes_.size() - switch_count_,
                                 switch_count_ - nvswitch_count_,
                                 switch_count_ - nvswitch_count_ == 1 ? "" : "es", links_.size()),
                     remarks);
        return assemble();
    }

private:
    struct Node {
        bool is_switch = false;
        /// It stands for NVLink, and is no node of the fabric.
        bool is_nvswitch = false;
        /// Of a GPU, to all its NVSwitches.
        Rate nvlink_rate;
        std::vector<std::uint32_t> peers;
        /// That of a host's link, or of a switch's number.
        std::size_t line = 0;
    };

    static constexpr std::uint32_t unreached = std::numeric_limits<std::uint32_t>::max();

    const Dialect& read_header() {
        while (lines_.next() && !is_mostly_data(lines_)) {
        }
        if (lines_.fields().empty()) {
            lines_.error_at(
                0, "it is empty; a topology file begins with its counts of nodes, switches and links");
        }
        header_line_ = lines_.line_number();
        const Dialect& by_width = dialect_by_width(Dialect::File::topology, lines_);
        const auto last = by_width.column("fabric_rate");
        const bool has_gpus = last && !has_data(lines_, *last);
        const Dialect& dialect = has_gpus ? apps::dialect(Dialect::File::topology, "simai") : by_width;
        if (has_gpus) {
            nvswitch_count_ = lines_.integer(2, "the count of NVSwitches", Topology::max_hosts);
            const std::uint64_t gpus = lines_.integer(1, "the GPUs of a server", max_gpus_per_server);
            nvlink_.gpus_per_server =
                nvswitch_count_ > 0 ? std::max(static_cast<std::uint32_t>(gpus), 1U) : 1;
        }
        // The links give the ToRs and the rates, so what the header says of them is not needed.
        const std::uint64_t nodes = lines_.integer(
            0, "the count of nodes", Topology::max_hosts + Topology::max_switches + nvswitch_count_);
        switch_count_ = nvswitch_count_ + lines_.integer(*dialect.column("switches"), "the count of switches",
                                                         Topology::max_switches);
        link_count_ = lines_.integer(*dialect.column("links"), "the count of links", Topology::max_links);
        if (switch_count_ == nvswitch_count_ || nodes < switch_count_ + 2) {
            lines_.error("a fabric needs at least one switch and two hosts, and the nodes count both");
        }
        if (nodes - switch_count_ > Topology::max_hosts) {
            lines_.error(fmt::format("that makes {} hosts; the most is {}", nodes - switch_count_,
                                     Topology::max_hosts));
        }
        nodes_.resize(nodes);
        return dialect;
    }

    std::uint32_t read_node(std::size_t field) const {
        const std::uint64_t number = lines_.integer(field, "a node's number");
        if (number >= nodes_.size()) {
            lines_.error(fmt::format("there is no node {}: line {} counts {} nodes, numbered from 0", number,
                                     header_line_, nodes_.size()));
        }
        return static_cast<std::uint32_t>(number);
    }

    /// A link has a rate as its third field, which no list of switches has.
    bool is_link_line() const {
        return lines_.fields().size() > 2 &&
               (!lines_.is_number(2) ||
                lines_.number(2, "a node's number") >=
                    static_cast<double>(Topology::max_hosts + Topology::max_switches + nvswitch_count_));
    }

    /// The list may go over several lines.
    void read_switches() {
        std::uint64_t listed = 0;
        while (listed < switch_count_ && lines_.next() && !is_link_line()) {
            for (std::size_t field = 0; field < lines_.fields().size(); ++field, ++listed) {
                const std::uint32_t number = read_node(field);
                if (nodes_[number].is_switch) {
                    lines_.error(fmt::format("switch {} is listed twice", number));
                }
                nodes_[number] = {
                    .is_switch = true, .is_nvswitch = listed < nvswitch_count_, .line = lines_.line_number()};
            }
        }
        if (listed != switch_count_) {
            lines_.error_at(header_line_,
                            fmt::format("it counts {} switches, but {} are listed", switch_count_, listed));
        }
    }

    /// Published files end in notes, so text that does not look like a link is passed over after the last.
    void read_links() {
        SpareRows spare;
        std::size_t first_prose_line = 0;
        while (lines_.next()) {
            if (links_read_ == link_count_) {
                if (lines_.fields().size() >= 4 && lines_.is_number(0) && lines_.is_number(1)) {
                    spare.add(lines_);
                }
            } else if (!lines_.is_number(0)) {
                first_prose_line = first_prose_line == 0 ? lines_.line_number() : first_prose_line;
            } else if (first_prose_line != 0) {
                lines_.error_at(first_prose_line,
                                "expected a link (a b rate delay loss); a comment begins with #");
            } else {
                read_link();
                ++links_read_;
            }
        }
        spare_links_ = spare.describe(link_count_, "links");
        if (links_read_ < link_count_) {
            lines_.error_at(header_line_,
                            fmt::format("it counts {} links, but {} follow", link_count_, links_read_));
        }
    }

    void read_link() {
        const bool has_loss = lines_.fields().size() != 4;
        lines_.expect_fields(has_loss ? 5 : 4, "a b rate delay loss");
        const Link link{{read_node(0)},
                        {read_node(1)},
                        lines_.rate(2, "the rate"),
                        lines_.duration(3, "the delay", seconds(1)),
                        has_loss ? lines_.number(4, "the loss rate") : 0};
        if (link.delay > max_link_delay) {
            lines_.error(fmt::format("the delay must be at most {}, and a bare number is seconds",
                                     config::spell(max_link_delay)));
        }
        if (link.loss > 1) {
            lines_.error("the loss rate is a share, from 0 to 1");
        }
        if (link.a.node == link.b.node) {
            lines_.error(fmt::format("node {} is linked to itself", link.a.node));
        }
        if (!nodes_[link.a.node].is_switch && !nodes_[link.b.node].is_switch) {
            lines_.error(fmt::format("{} and {} are both hosts; is one missing from the list of switches?",
                                     link.a.node, link.b.node));
        }
        if (nodes_[link.a.node].is_nvswitch || nodes_[link.b.node].is_nvswitch) {
            add_nvlink(link);
            return;
        }
        add_peer(link.a.node, link.b.node);
        add_peer(link.b.node, link.a.node);
        links_.push_back(link);
    }

    void add_nvlink(const Link& link) {
        const auto [gpu, nvswitch] = nodes_[link.a.node].is_nvswitch ? std::pair{link.b.node, link.a.node}
                                                                     : std::pair{link.a.node, link.b.node};
        std::vector<std::uint32_t>& gpus = nodes_[nvswitch].peers;
        if (nodes_[gpu].is_switch ||
            (!gpus.empty() && gpus[0] / nvlink_.gpus_per_server != gpu / nvlink_.gpus_per_server)) {
            lines_.error(fmt::format(
                "NVSwitch {} can only be linked to the GPUs of one server, and a server has {} in a row",
                nvswitch, nvlink_.gpus_per_server));
        }
        gpus.push_back(gpu);
        nodes_[gpu].nvlink_rate.bits_per_second += std::min(link.rate, gbps(100'000)).bits_per_second;
        nodes_[gpu].nvlink_rate = std::min(nodes_[gpu].nvlink_rate, gbps(100'000));
        nvlink_.delay = std::max(nvlink_.delay, link.delay * 2);
    }

    void check_servers() {
        for (std::uint32_t gpu = 0; nvlink_.gpus_per_server > 1 && gpu < nodes_.size() - switch_count_;
             ++gpu) {
            nvlink_.rate = nodes_[gpu].nvlink_rate;
            if (nodes_[gpu].is_switch || nvlink_.rate == Rate{} || nvlink_.rate != nodes_[0].nvlink_rate) {
                lines_.error_at(nodes_[gpu].line,
                                fmt::format("the GPUs are the first nodes, and all have NVLink of one rate, "
                                            "which is not so for node {}",
                                            gpu));
            }
        }
    }

    void add_peer(std::uint32_t number, std::uint32_t peer) {
        Node& node = nodes_[number];
        if (!node.is_switch && (node.peers.size() == 2 || std::ranges::count(node.peers, peer) > 0)) {
            lines_.error(fmt::format(
                "host {} can have one link each to two switches, and line {} has linked it already", number,
                node.line));
        }
        if (node.peers.size() == Topology::max_ports) {
            lines_.error(fmt::format("switch {} has more than {} ports", number, Topology::max_ports));
        }
        node.line = node.is_switch ? node.line : lines_.line_number();
        node.peers.push_back(peer);
    }

    std::vector<std::uint32_t> hosts() const {
        std::vector<std::uint32_t> numbers;
        for (std::uint32_t number = 0; number < nodes_.size(); ++number) {
            if (!nodes_[number].is_switch) {
                numbers.push_back(number);
            }
        }
        return numbers;
    }

    /// For each node, the hops to the nearest of those in `queue`.
    std::vector<std::uint32_t> hops_from(std::vector<std::uint32_t> queue) const {
        std::vector<std::uint32_t> hops(nodes_.size(), unreached);
        for (const std::uint32_t number : queue) {
            hops[number] = 0;
        }
        for (std::size_t i = 0; i < queue.size(); ++i) {
            for (const std::uint32_t peer : nodes_[queue[i]].peers) {
                if (hops[peer] == unreached) {
                    hops[peer] = hops[queue[i]] + 1;
                    queue.push_back(peer);
                }
            }
        }
        return hops;
    }

    void check_connected() const {
        const std::vector<std::uint32_t> numbers = hosts();
        const std::string cause =
            spare_links_.empty() ? "" : fmt::format("; line {}: {}", header_line_, spare_links_);
        for (const std::uint32_t host : numbers) {
            if (nodes_[host].peers.empty()) {
                lines_.error_at(header_line_, fmt::format("host {} has no link{}", host, cause));
            }
        }
        const std::vector<std::uint32_t> hops = hops_from({numbers.front()});
        for (const bool is_switch : {false, true}) {
            for (std::uint32_t number = 0; number < nodes_.size(); ++number) {
                if (hops[number] == unreached && nodes_[number].is_switch == is_switch &&
                    !nodes_[number].is_nvswitch) {
                    lines_.error_at(nodes_[number].line, fmt::format("{} {} has no path to host {}{}",
                                                                     is_switch ? "switch" : "host", number,
                                                                     numbers.front(), cause));
                }
            }
        }
    }

    static std::string_view tier_name(std::uint32_t tier, std::uint32_t top) {
        if (tier == 1) {
            return "leaf";
        }
        if (top == 2) {
            return "spine";
        }
        return tier == top ? "core" : "agg";
    }

    void add_twins(Topology& topology) const {
        for (NodeId host = 0; host < topology.machine_count(); ++host) {
            if (const std::uint32_t number = topology.host_numbers[host]; nodes_[number].peers.size() == 2) {
                topology.nodes.push_back({topology.nodes[host].name});
                topology.host_numbers.push_back(number);
                topology.twin_owners.push_back(host);
            }
        }
    }

    Topology assemble() {
        Topology topology{.host_numbers = hosts(), .nvlink = nvlink_};
        const std::vector<std::uint32_t> tiers = hops_from(topology.host_numbers);
        topology.leaf_count = static_cast<std::uint32_t>(std::ranges::count(tiers, 1U));
        std::vector<std::uint32_t> order(nodes_.size());
        std::iota(order.begin(), order.end(), 0U);
        std::ranges::stable_sort(order, {}, [&](std::uint32_t number) { return tiers[number]; });
        order.resize(order.size() - nvswitch_count_);

        std::vector<NodeId> ids(nodes_.size());
        std::string_view previous;
        std::uint32_t index = 0;
        for (const std::uint32_t number : order) {
            const bool is_host = tiers[number] == 0;
            if (!is_host && previous == "host") {
                add_twins(topology);
            }
            const std::string_view name = is_host ? "host" : tier_name(tiers[number], tiers[order.back()]);
            index = name == previous ? index + 1 : 0;
            previous = name;
            ids[number] = topology.node_count();
            topology.nodes.push_back({fmt::format("{}{}", name, is_host ? number : index)});
        }
        for (Link& link : links_) {
            if (nodes_[link.a.node].is_switch) {
                std::swap(link.a, link.b);
            }
            // Two hosts that have the same two leaves have them at the same ports.
            const Node& lower = nodes_[link.a.node];
            const bool is_second = !lower.is_switch && link.b.node != std::ranges::min(lower.peers);
            link.a.node = is_second ? *topology.twin_of(ids[link.a.node]) : ids[link.a.node];
            link.b.node = ids[link.b.node];
        }
        topology.connect(std::move(links_));
        return topology;
    }

    config::TextLines lines_;
    std::size_t header_line_ = 0;
    std::uint64_t switch_count_ = 0;
    /// They are among `switch_count_`.
    std::uint64_t nvswitch_count_ = 0;
    workload::NvLinkSettings nvlink_;
    std::uint64_t link_count_ = 0;
    std::uint64_t links_read_ = 0;
    std::vector<Node> nodes_;
    std::vector<Link> links_;
    /// What there is to say of the links beyond the count.
    std::string spare_links_;
};

}  // namespace

Topology read_topology(config::TextLines lines, config::Remarks& remarks) {
    return is_htsim_topology(lines) ? read_htsim_topology(std::move(lines), remarks)
                                    : Reader{std::move(lines)}.read(remarks);
}

}  // namespace spindrift::apps
