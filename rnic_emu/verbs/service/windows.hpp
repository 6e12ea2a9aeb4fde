// One opened device's memory windows. To the device each is a region, whose key changes with each binding.
#pragma once

#include "rnic_emu/verbs/service/regions.hpp"

namespace spindrift::rnic::verbs {

class Windows {
public:
    Windows(Device& device, const Regions& regions) : device_(device), regions_(regions) {}

    /// The caller has checked that the domain is the program's.
    std::errc add(const AllocateWindow& command, Key& key);
    std::errc remove(Key key);
    void clear();

    /// For a request on a QP of that domain. False if it breaks a rule of IBA 10.6.7.2.
    bool bind(Key key, const SendSlot::Window& wanted, Qpn qpn, PdId pd);
    /// Only one of type 2 can be invalidated.
    bool unbind(Key key, PdId pd);
    bool is_any_bound_to(Key region) const { return bound_regions_.contains(region); }

private:
    struct Entry {
        PdId pd;
        bool is_for_one_qp;
        Key key;
        /// 0 while it grants nothing.
        Key region = 0;
    };

    void enter(Entry& entry, const RegionInit& init, Key region);

    Device& device_;
    const Regions& regions_;
    /// By their keys without the low byte.
    std::map<Key, Entry> entries_;
    std::multiset<Key> bound_regions_;
};

}  // namespace spindrift::rnic::verbs
