#include "switch/config/group_config.hpp"

#include <array>
#include <charconv>

#include "switch/config/validate.hpp"

namespace spindrift {
namespace {

struct VirtualAddress {
    std::uint64_t value = 0;
};

}  // namespace

/// TOML's integers are signed, so the upper half of the address space is spelt as a string.
template <>
struct config::Format<VirtualAddress> {
    static std::string expected() {
        return R"(an integer, or a string of hex digits such as "0xffff800000000000")";
    }

    static VirtualAddress read(const Value& value) {
        const auto* text = std::get_if<std::string>(&value.scalar);
        if (text == nullptr) {
            return {Format<std::uint64_t>::read(value)};
        }
        if (text->starts_with("0x")) {
            VirtualAddress address;
            const char* const end = text->data() + text->size();
            if (std::from_chars(text->data() + 2, end, address.value, 16) ==
                std::from_chars_result{end, {}}) {
                return address;
            }
        }
        throw BadValue{};
    }

    static Scalar write(VirtualAddress address) {
        if (address.value <= INT64_MAX) {
            return static_cast<std::int64_t>(address.value);
        }
        std::array<char, 16> digits{};
        return "0x" +
               std::string{digits.data(), std::to_chars(digits.begin(), digits.end(), address.value, 16).ptr};
    }
};

void describe(config::Section& section, GroupMember& member) {
    section.key("address", member.address, "The host's address.", {.required = true});
    switching::describe_queue_pair(section, member);
}

namespace switching {
namespace {

/// Our RNICs keep the lower numbers for management.
constexpr wire::Qpn min_own_qpn = 16;

bool has_route(const Settings& settings, const wire::IpAddress& address) {
    const Route* best = nullptr;
    for (const Route& route : settings.routes) {
        if (route.prefix.contains(address) &&
            (best == nullptr || route.prefix.length > best->prefix.length)) {
            best = &route;
        }
    }
    return (best != nullptr && !best->ports.empty()) || interface_of(settings, {.address = address});
}

}  // namespace

void describe_identity(config::Section& section, MulticastGroup& group) {
    section.key("address", group.address,
                "The peer of every member's QP: a unicast address that no host has.", {.required = true});
    section.key("psn", group.psn, "The first PSN of every member, in both directions.",
                {.min = 0, .max = wire::Psn::mask});
}

void describe_queue_pair(config::Section& section, GroupMember& member) {
    section.key("qpn", member.qpn, "Its RC queue pair. An emulated RNIC's is at least 16.",
                {.required = true, .min = 2, .max = 0xfffffe});
    VirtualAddress va{member.va};
    section.key("va", va, "A WRITE to the group lands at this plus the remote address that its sender gave.");
    member.va = va.value;
    section.key("rkey", member.rkey, "The key of the memory there.");
}

void describe(config::Section& section, GroupConfig& group) {
    describe_identity(section, group);
    section.table_list("members", group.members, members_help, 2, max_group_members);
    section.key("ports", group.ports,
                "The fabric ports of the group's tree at this switch. An RNIC ignores it.",
                {.unset = "the first port of the route to each member that is not below the switch"});
    section.key(
        "complete", group.is_complete,
        "`members` lists the whole group, so this switch may build a new tree when a link fails. An RNIC "
        "ignores it.");
}

void describe(config::Section& section, CepheusSettings& cepheus) {
    section.key(
        "prefix", cepheus.prefixes,
        "Where hosts may register groups. The gateway answers ARP and neighbour solicitations for the "
        "prefixes that are given.",
        {.unset = default_group_prefix});
    section.key("max_groups", cepheus.max_groups, "The most groups, declared and registered.",
                {.min = 0, .max = CepheusSettings::most_groups});
    section.key("idle_timeout", cepheus.idle_timeout,
                "A registered group that has been silent this long gives way to a new one.",
                {.min = microseconds(1), .max = seconds(1'000'000)});
    section.key(
        "cnp_window", cepheus.cnp_window,
        "Only the most congested branch's CNPs reach the sender. Each branch's count of them is halved "
        "this often.",
        {.min = microseconds(1), .max = seconds(1)});
}

void check_declared(std::span<const MulticastGroup> groups, const config::Document& document) {
    std::vector<DeclaredGroup> declared;
    declared.reserve(groups.size());
    for (const MulticastGroup& group : groups) {
        declared.push_back({group, {}});
    }
    if (const auto problem = check_groups(declared)) {
        document.error({"multicast", groups[problem->index].name, problem->key}, problem->message);
    }
}

void check_own_member(const MulticastGroup& group, const GroupMember& member,
                      const config::Document& document) {
    if (member.qpn < min_own_qpn) {
        document.error({"multicast", group.name, "members"},
                       to_string(member.address) + " is an emulated RNIC, whose qpn is at least " +
                           std::to_string(min_own_qpn));
    }
}

void check_routes_to_members(const Settings& settings, const config::Document& document) {
    for (const DeclaredGroup& group : settings.groups) {
        for (const GroupMember& member : group.members) {
            if (group.ports.empty() && !has_route(settings, member.address)) {
                document.error({"multicast", group.name, "members"},
                               "the switch has no route to " + to_string(member.address) +
                                   "; add one, or give the group `ports`");
            }
        }
    }
}

}  // namespace switching
}  // namespace spindrift
