// Ranks that take their tasks as the executor does: src/planning/schedule/runner.rs and src/engine/executor.
#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include "gpu.hpp"

class Job {
    // A send and its receive.
    struct Message {
        size_t from, to;
        const Action *send, *receive;
    };
    struct Posted {
        const Action* task;
        double time;
    };
    struct Rank {
        size_t number;
        std::vector<Action> list;
        size_t next = 0, capacity = 0;
        Window window;
        std::unique_ptr<Gpu> gpu;
        // While the cores work: the queue of their task, which the tasks behind it must not overtake.
        std::optional<unsigned> busy;
        // Messages from within the node. The thread that drives the rank copies them, and does nothing else meanwhile.
        std::deque<Message> inbox;
        bool is_copying_message = false;
        // When it last let MPI progress. It has heard of the sends that began before then.
        double polled = 0;
        bool is_polling = false;
    };

    const Cluster cluster;
    Platform platform;
    std::deque<Rank> ranks;
    std::deque<size_t> woken;
    // By sender, receiver and tag: the sends that have no receive yet, or the reverse.
    std::multimap<std::tuple<size_t, size_t, uint64_t>, Posted> unmatched;

    // A message leaves when both of its ends have started.
    void post(Rank& rank, const Action& task) {
        bool sends = task.verb == Verb::Send;
        size_t peer = task.numbers[0], from = sends ? rank.number : peer, to = sends ? peer : rank.number;
        auto key = std::make_tuple(from, to, task.numbers[1]);
        auto found = unmatched.lower_bound(key);
        if (found == unmatched.end() || found->first != key || found->second.task->verb == task.verb) {
            unmatched.emplace(key, Posted{&task, s4u::Engine::get_clock()});
            return;
        }
        Posted other = unmatched.extract(found).mapped();
        Message message{from, to, sends ? &task : other.task, sends ? other.task : &task};
        if (message.send->numbers[2] != message.receive->numbers[2])
            throw std::runtime_error("ranks " + std::to_string(from) + " and " + std::to_string(to) +
                                     " disagree on the size of a message");
        if (platform.node_of(from) != platform.node_of(to))
            return platform.transmit(from, to, task.numbers[2], [this, message] { deliver(message); });
        // MPI_Irecv itself copies a message that its rank has heard of. Any other waits for the next poll.
        if (!sends && other.time < rank.polled) return copy_message(rank, message);
        ranks[to].inbox.push_back(message);
        woken.push_back(to);
    }

    void copy_message(Rank& rank, const Message& message) {
        rank.is_copying_message = true;
        platform.on_one_core(rank.number, message.send->numbers[2] / cluster.message_rate, [this, &rank, message] {
            rank.is_copying_message = false;
            deliver(message);
        });
    }

    void deliver(const Message& message) {
        ranks[message.from].window.release(*message.send);
        ranks[message.to].window.release(*message.receive);
        woken.insert(woken.end(), {message.from, message.to});
    }

    void rest(Rank& rank) {
        rank.busy.reset();
        woken.push_back(rank.number);
    }

    // Says whether there was a task.
    bool start(Rank& rank, const Action* task) {
        if (!task) return false;
        if (task->is_product()) terms += task->terms();
        if (task->is_message()) post(rank, *task);
        else if (task->verb == Verb::Fence) rank.window.release(*task);
        else if (task->verb >= Verb::Upload) rank.gpu->start(*task);
        else {
            double seconds =
                task->is_product() ? 2 * task->terms() / cluster.flops : task->numbers[0] / cluster.copy_rate;
            rank.busy = task->queue;
            platform.on_all_cores(rank.number, seconds, [this, &rank, task] {
                rank.window.release(*task);
                rest(rank);
            });
        }
        return true;
    }

    // Starts a task or reads a line. False if the rank must wait.
    bool advance(Rank& rank) {
        auto start_one = [&](auto can_start) { return start(rank, rank.window.take(can_start)); };
        auto is_due = [&](const Action& it) { return !rank.window.is_put_off(it); };
        if (rank.busy)
            return start_one([&](const Action& it) {
                return it.queue != *rank.busy && it.verb <= Verb::Fence && (*rank.busy == PRODUCTS || is_due(it));
            });
        const Action* line = rank.next < rank.list.size() ? &rank.list[rank.next] : nullptr;
        bool is_full = rank.window.tasks > (!line || line->verb == Verb::Flush ? 0 : rank.capacity);
        bool is_unsettled = line && line->verb == Verb::Settle && !rank.window.is_idle(line->numbers[0]);
        if (!line || is_full || is_unsettled || (line->verb == Verb::Pause && rank.window.products > line->numbers[0]))
            return start_one(is_due) || start_one([](const Action&) { return true; });
        auto is_short = [&](const Action& it) { return it.verb != Verb::Multiply && is_due(it); };
        if (line->verb == Verb::Pause && start_one(is_short)) return true;
        rank.next++;
        if (line->verb <= Verb::Program) {
            rank.capacity = line->numbers[0];
            bool has_workers = cluster.threads > 1 && cluster.nodes > 1 && !cluster.gpus_per_node;
            rank.window.receives_last = has_workers && rank.capacity > 0 && line->verb == Verb::Window;
        }
        if (line->is_task() && rank.window.admit(*line)) start(rank, line);
        return true;
    }

    // A rank polls whenever its cores work or it has nothing to start. A poll copies all that has come.
    void drive(Rank& rank) {
        if (rank.is_copying_message) return;
        if (rank.is_polling) rank.polled = s4u::Engine::get_clock();
        if (!rank.is_polling || rank.inbox.empty()) {
            rank.is_polling = false;
            while (advance(rank))
                if (rank.is_copying_message) return;
            rank.is_polling = true;
        }
        if (!rank.inbox.empty()) {
            copy_message(rank, rank.inbox.front());
            rank.inbox.pop_front();
        } else if (!rank.busy && rank.gpu->stage([this, &rank] { rest(rank); })) {
            rank.busy = QUEUES;
        }
    }

public:
    // The multiply-adds of the products that have started. A half product counts as the whole that it stands for.
    double terms = 0;

    Job(const Cluster& given, std::vector<std::vector<Action>> lists) : cluster(given), platform(given) {
        for (size_t number = 0; number < lists.size(); number++) {
            Rank& rank = ranks.emplace_back();
            rank.number = number;
            rank.list = std::move(lists[number]);
            auto wake = [this, number] { woken.push_back(number); };
            rank.gpu = std::make_unique<Gpu>(number, cluster, platform, rank.window, wake);
            wake();
        }
        platform.after_each = [this] {
            for (; !woken.empty(); woken.pop_front()) drive(ranks[woken.front()]);
        };
    }

    // The seconds until the last rank has finished.
    double run(s4u::Engine& engine) {
        engine.seal_platform();
        platform.after_each();
        engine.run();
        for (const Rank& rank : ranks)
            if (rank.next < rank.list.size() || rank.window.tasks > 0)
                throw std::runtime_error("rank " + std::to_string(rank.number) + " waits for ever");
        if (!unmatched.empty())
            throw std::runtime_error("a message from rank " + std::to_string(std::get<0>(unmatched.begin()->first)) +
                                     " has only one end");
        return s4u::Engine::get_clock();
    }
};
