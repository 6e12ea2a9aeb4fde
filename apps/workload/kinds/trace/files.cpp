// Finds and opens the files of a trace.
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <zlib.h>

#include "apps/workload/kinds/trace/chakra.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::workload {
namespace {

[[noreturn]] void refuse(const std::filesystem::path& file, std::string_view why) {
    throw config::Error{fmt::format("{}: {}", config::printable(file.string()), why)};
}

}  // namespace

ProcessGroups read_process_groups(std::string_view json, const std::filesystem::path& file) {
    try {
        return nlohmann::json::parse(json).get<ProcessGroups>();
    } catch (const nlohmann::json::exception& error) {
        refuse(file,
               fmt::format(R"(expected JSON such as {{"1": [0, 1]}}: {})", config::printable(error.what())));
    }
}

std::vector<std::filesystem::path> chakra_files(const std::filesystem::path& path) {
    std::string prefix = path.string();
    for (const std::string_view ending : {".0.et", ".0.et.gz"}) {
        prefix.resize(prefix.size() - (prefix.ends_with(ending) ? ending.size() : 0));
    }
    const auto file_of = [&](std::size_t rank) -> std::optional<std::filesystem::path> {
        for (const std::string_view ending : {"et", "et.gz"}) {
            std::filesystem::path file = fmt::format("{}.{}.{}", prefix, rank, ending);
            if (std::error_code ignored; std::filesystem::is_regular_file(file, ignored)) {
                return file;
            }
        }
        return std::nullopt;
    };
    std::vector<std::filesystem::path> files;
    for (auto next = file_of(0); next && files.size() <= max_ranks; next = file_of(files.size())) {
        files.push_back(*next);
    }
    if (files.empty()) {
        refuse(prefix + ".0.et",
               "there is no such file. `file` is what the names PREFIX.RANK.et begin with, and an archive "
               "has to be unpacked first");
    }
    if (file_of(files.size() + 1)) {
        refuse(fmt::format("{}.{}.et", prefix, files.size()),
               "it is missing, and the next rank has its file");
    }
    return files;
}

std::string read_unpacked(const std::filesystem::path& file) {
    if (std::error_code error; !std::filesystem::is_regular_file(file, error)) {
        refuse(file, "cannot read it: " + (error ? error.message() : "it is not a plain file"));
    }
    const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream{gzopen(file.c_str(), "rb"), gzclose};
    if (!stream) {
        refuse(file, "cannot read it: " + std::generic_category().message(errno));
    }
    std::string content;
    std::string block(1U << 16, '\0');
    for (int count = 0;
         (count = gzread(stream.get(), block.data(), static_cast<unsigned>(block.size()))) > 0;) {
        if (content.append(block, 0, count).size() > max_trace_file_size.count) {
            refuse(file, fmt::format("it holds more than {}, the limit for such a file",
                                     config::spell(max_trace_file_size)));
        }
    }
    if (int error = Z_OK; gzerror(stream.get(), &error) != nullptr && error != Z_OK) {
        refuse(file, "its gzip stream is damaged, or ends too soon");
    }
    return content;
}

}  // namespace spindrift::apps::workload
