#include "common/config/read_file.hpp"

#include <array>
#include <cstdio>
#include <cstring>

#include <fmt/core.h>

#include "common/config/document.hpp"
#include "common/config/text.hpp"

namespace spindrift::config {

std::optional<std::string> read_file(const std::filesystem::path& file, Bytes max_size) {
    std::string text;
    // A pipe or a device has no size to ask for, so the limit is checked while reading too.
    std::error_code no_size;
    if (const std::uintmax_t size = std::filesystem::file_size(file, no_size); !no_size) {
        if (size > max_size.count) {
            return std::nullopt;
        }
        text.reserve(size);
    }
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream{std::fopen(file.c_str(), "rb"), std::fclose};
    std::array<char, 65536> block{};
    while (stream && std::feof(stream.get()) == 0 && std::ferror(stream.get()) == 0) {
        text.append(block.data(), std::fread(block.data(), 1, block.size(), stream.get()));
        if (text.size() > max_size.count) {
            return std::nullopt;
        }
    }
    if (!stream || std::ferror(stream.get()) != 0) {
        throw Error{fmt::format("{}: cannot read it: {}", printable(file.string()), std::strerror(errno))};
    }
    return text;
}

}  // namespace spindrift::config
