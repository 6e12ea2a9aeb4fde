#include "apps/control/packet_tracer.hpp"

#include <atomic>
#include <mutex>

#include <fmt/core.h>
#include <pcap/pcap.h>

#include "apps/cli/log.hpp"
#include "apps/control/frame_text.hpp"
#include "common/config/text.hpp"
#include "common/net/packet_trace.hpp"
#include "common/wire/path_tag.hpp"
#include "rnic_emu/device/device.hpp"

namespace spindrift::apps {
namespace {

/// What a switch leaves as it is. A buffer alone would not do, since the next packet may get it.
struct Identity {
    explicit Identity(Packet packet) : buffer(packet.mbuf()) {
        wire::Frame frame;
        if (wire::parse_past_path_tag(packet.data(), packet.length(), frame) != wire::ParseError::none) {
            return;
        }
        source = frame.is_ip() ? frame.source() : wire::IpAddress{};
        number = frame.is_roce
                     ? std::uint64_t{frame.bth().destination_qpn()} << 32 | frame.bth().psn().value()
                     : frame.type().get();
        qpn = frame.is_roce ? std::optional{frame.bth().destination_qpn()} : std::nullopt;
    }

    bool operator==(const Identity&) const = default;

    const rte_mbuf* buffer;
    wire::IpAddress source{};
    std::uint64_t number = 0;
    std::optional<std::uint32_t> qpn;
};

std::string list_of(const Counts& counts) {
    std::string text;
    for (const Count& count : counts) {
        text += fmt::format("{}{} +{}", text.empty() ? "" : ", ", count.name, count.value);
    }
    return text;
}

}  // namespace

/// The lcores of a node share it.
struct PacketTracer::Record {
    struct Entry {
        Identity identity;
        Time began;
        std::string text;
        std::vector<std::pair<std::string, std::string>> stages;
        bool has_ended = false;
    };

    explicit Record(Request wanted) : request(std::move(wanted)) {
        const std::unique_ptr<pcap_t, void (*)(pcap_t*)> compiler{pcap_open_dead(DLT_EN10MB, UINT16_MAX),
                                                                  pcap_close};
        if (pcap_compile(compiler.get(), &filter, request.filter.c_str(), 1, PCAP_NETMASK_UNKNOWN) != 0) {
            throw config::Error{fmt::format("the filter {} is not one that tcpdump takes: {}",
                                            config::quote(request.filter), pcap_geterr(compiler.get()))};
        }
    }
    Record(const Record&) = delete;
    Record& operator=(const Record&) = delete;
    ~Record() { pcap_freecode(&filter); }

    /// These two need the lock.
    void end(Entry& entry, std::string stage, std::string text) {
        entry.stages.emplace_back(std::move(stage), std::move(text));
        entry.has_ended = true;
        --open;
    }
    Entry* find(Packet packet) {
        const Identity identity{packet};
        const auto found = std::ranges::find_if(
            entries, [&](const Entry& each) { return !each.has_ended && each.identity == identity; });
        return found != entries.end() ? &*found : nullptr;
    }

    Request request;
    bpf_program filter{};
    std::atomic<bool> is_full = false;
    std::atomic<std::size_t> open = 0;
    mutable std::mutex lock;
    std::vector<Entry> entries;
};

class PacketTracer::Tap final : public PacketTrace {
public:
    /// An RNIC's engine calls its one port 0.
    Tap(Record& record, const LiveNode& node, std::size_t first_port)
        : record_(record), node_(node), first_port_(first_port) {}

    bool wants(PortId port, Packet packet) const override {
        const Request& request = record_.request;
        if (record_.is_full || (request.port && request.port != first_port_ + port)) {
            return false;
        }
        const std::uint32_t tag =
            wire::has_path_tag(packet.data(), packet.length()) ? sizeof(wire::PathTag) : 0;
        const pcap_pkthdr lengths{
            {}, static_cast<std::uint32_t>(packet.stored().size()) - tag, packet.length() - tag};
        return pcap_offline_filter(&record_.filter, &lengths,
                                   reinterpret_cast<u_char*>(packet.data() + tag)) != 0 &&
               (!request.qpn || Identity{packet}.qpn == request.qpn);
    }

    std::string_view name_of(PortId port) const override { return node_.ports[first_port_ + port].name; }

    Id begin(Time now, PortId port, Packet packet) override { return add(now, "receive", port, packet); }

    void note(Id id, std::string_view stage, std::string text) override {
        const std::scoped_lock held{record_.lock};
        record_.entries[id].stages.emplace_back(stage, std::move(text));
    }

    void conclude(Id id, const Counts& counted, const Counts& dropped, bool is_consumed) override {
        const std::scoped_lock held{record_.lock};
        Record::Entry& entry = record_.entries[id];
        if (entry.has_ended) {
            return;
        }
        if (!dropped.empty()) {
            record_.end(entry, "drop", fmt::format("{}: {}", dropped.front().name, dropped.front().help));
        } else if (is_consumed) {
            record_.end(entry, "take", counted.empty() ? "it changed no counter" : list_of(counted));
        } else if (!counted.empty()) {
            entry.stages.emplace_back("count", list_of(counted));
        }
    }

    void on_dropped(Packet packet, std::string_view reason, std::string_view help) override {
        if (record_.open > 0) {
            const std::scoped_lock held{record_.lock};
            if (Record::Entry* entry = record_.find(packet)) {
                record_.end(*entry, "drop", fmt::format("{}: {}", reason, help));
            }
        }
    }

    void on_sent(Time now, PortId port, Packet packet, bool is_own) override {
        if (is_own && wants(port, packet)) {
            const Id id = add(now, "send", port, packet);
            const std::scoped_lock held{record_.lock};
            record_.entries[id].has_ended = true;
            --record_.open;
        } else if (!is_own && record_.open > 0) {
            const std::scoped_lock held{record_.lock};
            if (Record::Entry* entry = record_.find(packet)) {
                const std::string text = frame_text(packet);
                record_.end(*entry, "send",
                            fmt::format("{}, after {:.1f} us{}", name_of(port),
                                        std::max((now - entry->began).microseconds(), 0.0),
                                        text == entry->text ? "" : ", as " + text));
            }
        }
    }

private:
    Id add(Time now, std::string_view stage, PortId port, Packet packet) {
        const std::string text = frame_text(packet);
        const std::scoped_lock held{record_.lock};
        record_.entries.push_back({Identity{packet},
                                   now,
                                   text,
                                   {{std::string{stage}, fmt::format("{}: {}", name_of(port), text)}}});
        ++record_.open;
        record_.is_full = record_.entries.size() >= record_.request.count;
        return record_.entries.size() - 1;
    }

    Record& record_;
    const LiveNode& node_;
    std::size_t first_port_;
};

PacketTracer::PacketTracer(Driver& driver, const LiveNode& node, Request request)
    : driver_(driver),
      node_(node),
      deadline_(driver.now() + request.wait),
      record_(std::make_unique<Record>(std::move(request))) {
    for (std::size_t index = 0; index < node.shards.size() + node.hosts.size(); ++index) {
        taps_.push_back(
            std::make_unique<Tap>(*record_, node, node.hosts.empty() ? 0 : node.hosts[index].port));
    }
    attach(true);
}

PacketTracer::~PacketTracer() {
    try {
        attach(false);
    } catch (const std::exception& error) {
        // Its lcore has failed, and drives no engine any more.
        log::debug(error.what());
    }
}

void PacketTracer::attach(bool is_on) {
    for (std::size_t index = 0; index < taps_.size(); ++index) {
        PacketTrace* const tap = is_on ? taps_[index].get() : nullptr;
        if (node_.hosts.empty()) {
            driver_.call(node_.shards[index].node, [&](Time) { node_.shards[index].engine->set_trace(tap); });
        } else {
            driver_.call(node_.hosts[index].node,
                         [&](Time) { node_.hosts[index].engine->device().set_trace(tap); });
        }
    }
}

bool PacketTracer::try_to_end() {
    if (driver_.now() >= std::min(deadline_, asked_at_ + seconds(1)) ||
        (record_->is_full && record_->open == 0)) {
        attach(false);
        taps_.clear();
    }
    return taps_.empty();
}

View PacketTracer::view() const {
    View view{{"packet", "time_us", "stage", "what"}};
    const std::scoped_lock held{record_->lock};
    // Several lcores can each take one more.
    for (std::size_t index = 0; index < std::min(record_->entries.size(), record_->request.count); ++index) {
        const Record::Entry& entry = record_->entries[index];
        const auto add_row = [&](const std::string& stage, const std::string& text) {
            view.rows.push_back({std::uint64_t{index + 1},
                                 (entry.began - record_->entries.front().began).microseconds(), stage, text});
        };
        for (const auto& [stage, text] : entry.stages) {
            add_row(stage, text);
        }
        if (!entry.has_ended) {
            add_row("wait", "it had not left when the trace ended");
        }
    }
    return view;
}

}  // namespace spindrift::apps
