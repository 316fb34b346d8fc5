// Reads a list of actions in version 2, which docs/scaling.md describes.
#pragma once

#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <istream>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// The first five steer the window. The rest are tasks, and from Upload on they are the GPU's.
enum class Verb : uint8_t {
    Window, Program, Pause, Flush, Settle,
    Send, Receive, Fence, Copy, Multiply,
    Upload, Download, StagedUpload, StagedDownload, GpuCopy, GpuMultiply, GpuHalf,
};

// A product uses the queues up to its own, and a program all.
constexpr unsigned QUEUES = 26, PRODUCTS = 12;

struct Use {
    uint32_t buffer;
    char mode;
    bool on_device;
};

struct Action {
    Verb verb;
    uint8_t queue = QUEUES;
    uint8_t use_count = 0;
    std::array<Use, 3> uses{};
    std::array<uint64_t, 3> numbers{};

    const Use* begin() const { return uses.data(); }
    const Use* end() const { return uses.data() + use_count; }
    bool is_task() const { return verb >= Verb::Send; }
    bool is_message() const { return verb == Verb::Send || verb == Verb::Receive; }
    bool is_product() const { return verb == Verb::Multiply || verb >= Verb::GpuMultiply; }
    double terms() const { return double(numbers[0]) * double(numbers[1]) * double(numbers[2]); }
};

inline std::string_view next_word(std::string_view& line) {
    std::string_view word = line.substr(0, line.find(' '));
    line.remove_prefix(std::min(word.size() + 1, line.size()));
    return word;
}

inline uint64_t number(std::string_view word, uint64_t limit = UINT64_MAX) {
    uint64_t value = 0;
    auto [end, fault] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (fault != std::errc() || end != word.data() + word.size())
        throw std::runtime_error("'" + std::string(word) + "' stands where a number belongs");
    if (value >= limit) throw std::runtime_error(std::string(word) + " is not below " + std::to_string(limit));
    return value;
}

inline Action parse(std::string_view rest, size_t ranks) {
    // Each verb, with the count of its numbers.
    static const std::map<std::string_view, std::pair<Verb, int>> verbs = {
        {"window", {Verb::Window, 1}},
        {"program", {Verb::Program, 1}},
        {"settle", {Verb::Settle, 1}},
        {"pause", {Verb::Pause, 1}},
        {"flush", {Verb::Flush, 0}},
        {"send", {Verb::Send, 3}},
        {"receive", {Verb::Receive, 3}},
        {"fence", {Verb::Fence, 0}},
        {"copy", {Verb::Copy, 1}},
        {"multiply", {Verb::Multiply, 3}},
        {"upload", {Verb::Upload, 1}},
        {"download", {Verb::Download, 1}},
        {"staged-upload", {Verb::StagedUpload, 1}},
        {"staged-download", {Verb::StagedDownload, 1}},
        {"gpu-copy", {Verb::GpuCopy, 1}},
        {"gpu-multiply", {Verb::GpuMultiply, 3}},
        {"gpu-half", {Verb::GpuHalf, 3}},
    };
    auto verb = verbs.find(next_word(rest));
    if (verb == verbs.end()) throw std::runtime_error("the action is unknown");
    Action action{verb->second.first};
    for (int at = 0; at < verb->second.second; at++)
        action.numbers[at] = number(next_word(rest), action.is_message() && at == 0 ? ranks : UINT64_MAX);
    if (action.is_task()) {
        if (rest.substr(0, 1) != "q") throw std::runtime_error("the task has no queue");
        action.queue = number(next_word(rest).substr(1), QUEUES);
        while (action.use_count < action.uses.size() && rest.find_first_of("rpwRPW") == 0) {
            std::string_view word = next_word(rest);
            char mode = char(std::tolower(word[0]));
            action.uses[action.use_count++] = {uint32_t(number(word.substr(1), 1 << 24)), mode, mode != word[0]};
        }
    }
    if (!rest.empty()) throw std::runtime_error("'" + std::string(rest) + "' is left over");
    return action;
}

// The actions of each rank, from the lines that follow the heading.
inline std::vector<std::vector<Action>> read_list(std::istream& in, size_t ranks) {
    std::vector<std::vector<Action>> lists(ranks);
    for (std::string line; std::getline(in, line);) {
        try {
            std::string_view rest = line;
            size_t rank = number(next_word(rest), ranks);
            lists[rank].push_back(parse(rest, ranks));
        } catch (const std::runtime_error& fault) {
            throw std::runtime_error("in '" + line + "': " + fault.what());
        }
    }
    return lists;
}
