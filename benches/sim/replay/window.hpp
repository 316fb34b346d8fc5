// The tasks that a rank has read but not started, and which of them are ready: src/planning/schedule/window.rs.
#pragma once

#include <deque>

#include "list.hpp"

class Window {
    struct Uses {
        uint64_t admitted = 0, ended = 0, ticket = 0;
        char mode = 'r';
    };
    struct Entry {
        const Action* task;
        std::array<uint64_t, 3> tickets;
    };
    std::vector<Uses> buffers;
    std::array<std::deque<Entry>, QUEUES> queues;

    bool is_ready(const Entry& entry) const {
        for (int at = 0; at < entry.task->use_count; at++)
            if (buffers[entry.task->uses[at].buffer].ended < entry.tickets[at]) return false;
        return true;
    }

public:
    size_t tasks = 0, products = 0;
    bool receives_last = false;

    bool is_put_off(const Action& task) const { return receives_last && task.verb == Verb::Receive; }

    // True if the task should start at once, and has not been kept. A product on the cores is always kept.
    bool admit(const Action& task) {
        Entry entry{&task, {}};
        for (int at = 0; at < task.use_count; at++) {
            const Use& use = task.uses[at];
            if (use.buffer >= buffers.size()) buffers.resize(use.buffer + 1);
            Uses& uses = buffers[use.buffer];
            if (uses.mode != use.mode || use.mode == 'w') uses.ticket = uses.admitted;
            entry.tickets[at] = uses.ticket;
            uses.mode = use.mode;
            uses.admitted++;
        }
        bool is_kept = task.verb == Verb::Multiply || is_put_off(task);
        if (queues[task.queue].empty() && !is_kept && is_ready(entry)) return true;
        queues[task.queue].push_back(entry);
        tasks++;
        products += task.is_product();
        return false;
    }

    // Removes the most urgent of the ready tasks that the caller can start, if there is one.
    template <class Test> const Action* take(Test can_start) {
        for (auto& queue : queues) {
            if (queue.empty() || !is_ready(queue.front()) || !can_start(*queue.front().task)) continue;
            const Action* task = queue.front().task;
            queue.pop_front();
            tasks--;
            products -= task->is_product();
            return task;
        }
        return nullptr;
    }

    bool is_idle(uint64_t buffer) const { return buffer >= buffers.size() || buffers[buffer].admitted == buffers[buffer].ended; }

    void release(const Use& use) { buffers[use.buffer].ended++; }

    void release(const Action& task) {
        for (const Use& use : task) release(use);
    }
};
