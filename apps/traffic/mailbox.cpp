#include "apps/traffic/mailbox.hpp"

#include <utility>

namespace spindrift::apps::workload {

void Mailbox::read(std::uint32_t box, Reader reader) {
    boxes_[box].reader = std::move(reader);
    for (const Letter& letter : std::exchange(boxes_[box].unread, {})) {
        take(letter);
    }
}

void Mailbox::read_next() {
    const Letter letter = queue_.top().letter;
    queue_.pop();
    Box& box = boxes_[letter.box];
    if (!box.reader) {
        box.unread.push_back(letter);
        return;
    }
    reading_ = letter.at;
    box.reader(letter);
    reading_ = Time::never();
}

}  // namespace spindrift::apps::workload
