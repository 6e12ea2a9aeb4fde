#include "common/driver/driver.hpp"

#include "common/capture/capture.hpp"
#include "common/config/document.hpp"

namespace spindrift {

Driver::Driver(bool may_wait)
    : captures_(std::make_unique<capture::CaptureSet>(may_wait ? capture::WhenFull::write
                                                               : capture::WhenFull::skip)) {}

Driver::~Driver() = default;

DeviceProperties Driver::device(std::size_t /*outlet*/) const {
    throw std::logic_error{"this driver has no devices"};
}

void Driver::defer(NodeId /*node*/, const Job& /*job*/) {
    throw std::logic_error{"under this driver, nodes reach each other by frames only"};
}

std::vector<std::string> Driver::capture_problems() {
    return captures_->finish();
}

std::vector<capture::Capture*> Driver::open(std::span<const std::filesystem::path> files) {
    try {
        return captures_->open(files);
    } catch (const std::runtime_error& error) {
        throw config::Error{error.what()};
    }
}

}  // namespace spindrift
