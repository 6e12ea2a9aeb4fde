#include "common/wire/cm.hpp"

#include <algorithm>

namespace spindrift::wire {
namespace {

struct MadHeader {
    std::uint8_t base_version = 1;
    std::uint8_t management_class = 7;
    std::uint8_t class_version = 2;
    std::uint8_t method = 3;  // Send
    Be32 status{0};
    Be64 transaction_id{0};
    Be16 attribute{0};
    Be16 reserved{0};
    Be32 attribute_modifier{0};
};

constexpr std::size_t body_length = mad_length - sizeof(MadHeader);

/// A field's place in a message's body, as the specification's tables give it.
struct Field {
    std::size_t byte;
    std::size_t bit;
    std::size_t width;

    std::size_t first_bit() const { return byte * 8 + bit; }
};

class Encoder {
public:
    explicit Encoder(std::byte* body) : body_(body) {}

    template <typename T>
    void operator()(Field field, const T& value) {
        for (std::size_t i = 0; i < field.width; ++i) {
            const std::size_t at = field.first_bit() + i;
            const std::uint64_t bit = static_cast<std::uint64_t>(value) >> (field.width - 1 - i) & 1;
            body_[at / 8] |= static_cast<std::byte>(bit << (7 - at % 8));
        }
    }
    void operator()(Field field, const Psn& psn) { (*this)(field, psn.value()); }
    void operator()(Field field, const IpAddress& gid) { store(body_ + field.byte, gid); }
    void mtu(Field field, std::uint32_t bytes) { (*this)(field, std::bit_width(bytes / 256)); }
    void constant(Field field, std::uint64_t value) { (*this)(field, value); }
    void scattered(std::initializer_list<std::size_t> bytes, std::uint32_t value) {
        std::size_t left = bytes.size();
        for (const std::size_t byte : bytes) {
            body_[byte] = static_cast<std::byte>(value >> 8 * --left);
        }
    }

private:
    std::byte* body_;
};

class Decoder {
public:
    explicit Decoder(const std::byte* body) : body_(body) {}

    template <typename T>
    void operator()(Field field, T& value) const {
        value = static_cast<T>(read(field));
    }
    void operator()(Field field, IpAddress& gid) const { gid = load<IpAddress>(body_ + field.byte); }
    void mtu(Field field, std::uint32_t& bytes) const {
        const std::uint64_t code = read(field);
        bytes = code >= 1 && code <= 5 ? 128U << code : 0;
    }
    void constant(Field /*field*/, std::uint64_t /*value*/) const {}
    void scattered(std::initializer_list<std::size_t> bytes, std::uint32_t& value) const {
        for (const std::size_t byte : bytes) {
            value = value << 8 | static_cast<std::uint32_t>(body_[byte]);
        }
    }

private:
    std::uint64_t read(Field field) const {
        std::uint64_t value = 0;
        for (std::size_t at = field.first_bit(); at < field.first_bit() + field.width; ++at) {
            value = value << 1 | (static_cast<std::uint64_t>(body_[at / 8]) >> (7 - at % 8) & 1);
        }
        return value;
    }

    const std::byte* body_;
};

void lay_out_request(auto& field, auto& message) {
    field({5, 0, 24}, message.vendor);
    field({8, 0, 64}, message.service_id);
    field({16, 0, 64}, message.ca_guid);
    field({32, 0, 24}, message.qpn);
    field({35, 0, 8}, message.responder_resources);
    field({39, 0, 8}, message.initiator_depth);
    field({43, 0, 5}, message.response_timeout_code);
    field({43, 5, 2}, message.transport);
    field({44, 0, 24}, message.starting_psn);
    field.constant({47, 0, 5}, message.response_timeout_code);  // how long we take to answer a reply
    field({47, 5, 3}, message.retry_count);
    field.constant({48, 0, 16}, Bth::default_partition.get());
    field.mtu({50, 0, 4}, message.path_mtu);
    field({50, 5, 3}, message.rnr_retry_count);
    field({51, 0, 4}, message.max_cm_retries);
    field.constant({52, 0, 32}, 0xffffffff);  // RoCE has no LIDs: both are the permissive one
    field({56, 0, 128}, message.local_gid);
    field({72, 0, 128}, message.remote_gid);
    field({88, 0, 20}, message.flow_label);
    field({92, 0, 8}, message.traffic_class);
    field({93, 0, 8}, message.hop_limit);
    field({95, 0, 5}, message.ack_timeout_code);
}

void lay_out_lookup_reply(auto& field, auto& message) {
    field({0, 0, 32}, message.remote_id);
    field({4, 0, 8}, message.lookup_status);
    field({8, 0, 24}, message.qpn);
    field({12, 0, 64}, message.service_id);
    field({20, 0, 32}, message.queue_key);
}

/// One description of each message serves to write it and to read it.
void lay_out(auto field, auto& message) {
    if (message.kind == CmKind::lookup_reply) {
        lay_out_lookup_reply(field, message);
        return;
    }
    field({0, 0, 32}, message.local_id);
    if (message.kind == CmKind::lookup_request) {
        field.constant({4, 0, 16}, Bth::default_partition.get());
        field({8, 0, 64}, message.service_id);
        return;
    }
    if (message.kind == CmKind::request) {
        lay_out_request(field, message);
        return;
    }
    field({4, 0, 32}, message.remote_id);
    switch (message.kind) {
        case CmKind::receipt:
            field({8, 0, 2}, message.answered);
            field({9, 0, 5}, message.response_timeout_code);
            break;
        case CmKind::reject:
            field({8, 0, 2}, message.answered);
            field({10, 0, 16}, message.reject_reason);
            // One who gives up knows no id of its peer's, so the connection is found by this.
            if (message.reject_reason == RejectReason::timeout) {
                field.constant({9, 0, 7}, sizeof message.ca_guid);
                field({12, 0, 64}, message.ca_guid);
            }
            break;
        case CmKind::reply:
            field({12, 0, 24}, message.qpn);
            field.scattered({15, 19, 23}, message.vendor);
            field({20, 0, 24}, message.starting_psn);
            field({24, 0, 8}, message.responder_resources);
            field({25, 0, 8}, message.initiator_depth);
            field({27, 0, 3}, message.rnr_retry_count);
            field({28, 0, 64}, message.ca_guid);
            break;
        case CmKind::disconnect_request:
            field({8, 0, 24}, message.qpn);
            break;
        default:
            break;
    }
}

}  // namespace

std::size_t private_data_length(CmKind kind) {
    switch (kind) {
        case CmKind::request:
            return 92;
        case CmKind::receipt:
            return 222;
        case CmKind::reject:
            return 148;
        case CmKind::reply:
            return 196;
        case CmKind::disconnect_request:
            return 220;
        case CmKind::ready_to_use:
        case CmKind::disconnect_reply:
            return 224;
        case CmKind::lookup_request:
            return 216;
        case CmKind::lookup_reply:
            return 136;
    }
    return 0;
}

void encode(const CmMessage& message, std::span<std::byte, mad_length> mad) {
    store(mad.data(), MadHeader{.transaction_id = Be64{message.transaction_id},
                                .attribute = Be16{static_cast<std::uint16_t>(message.kind)},
                                .attribute_modifier = Be32{message.vendor_options}});
    const auto body = mad.last<body_length>();
    std::ranges::fill(body, std::byte{0});
    lay_out(Encoder{body.data()}, message);
    const auto private_data = body.last(private_data_length(message.kind));
    std::copy_n(message.private_data.begin(), private_data.size(), private_data.begin());
}

std::optional<CmMessage> decode_cm(std::span<const std::byte> mad) {
    if (mad.size() != mad_length) {
        return std::nullopt;
    }
    constexpr MadHeader expected;
    const auto& header = view_as<MadHeader>(mad.data());
    CmMessage message{.kind = static_cast<CmKind>(header.attribute.get()),
                      .transaction_id = header.transaction_id.get(),
                      .vendor_options = header.attribute_modifier.get()};
    const std::size_t private_length = private_data_length(message.kind);
    if (std::memcmp(&header, &expected, offsetof(MadHeader, status)) != 0 || private_length == 0) {
        return std::nullopt;
    }
    lay_out(Decoder{mad.last<body_length>().data()}, message);
    std::ranges::copy(mad.last(private_length), message.private_data.begin());
    return message;
}

std::optional<CmMessage> decode_cm(const Frame& frame) {
    if (frame.bth().opcode != Opcode::ud_send_only || frame.bth().destination_qpn() != management_qpn ||
        frame.extension<Deth>().queue_key.get() != management_queue_key) {
        return std::nullopt;
    }
    return decode_cm(std::span{frame.payload(), frame.payload_length()});
}

IpCmHeader IpCmHeader::make(const IpAddress& source, std::uint16_t source_port,
                            const IpAddress& destination) {
    IpCmHeader header{0, static_cast<std::uint8_t>(source.is_v4() ? 0x40 : 0x60), Be16{source_port}, source,
                      destination};
    if (source.is_v4()) {
        std::fill_n(header.source.octets.begin(), 12, 0);
        std::fill_n(header.destination.octets.begin(), 12, 0);
    }
    return header;
}

}  // namespace spindrift::wire
