// A rank's streams and its rings for staging: queue.rs, tracks.rs and ring.rs in src/system/backend/cuda.
#pragma once

#include "platform.hpp"
#include "window.hpp"

class Gpu {
    // A point in each stream: how much had been queued there by then.
    using Marks = std::array<size_t, TRACKS>;
    struct Order {
        double seconds;
        Marks after;
    };
    struct Stream {
        std::deque<Order> waiting;
        size_t queued = 0, passed = 0;
        bool is_running = false;
        // Buffers on the host, each with the mark at which the stream is done with it.
        std::deque<std::pair<size_t, Use>> held;
    };
    struct Ring {
        std::deque<const Action*> waiting;
        double staged_bytes = 0;
        size_t mark = 0;
    };

    const size_t rank;
    const Cluster& cluster;
    Platform& platform;
    Window& window;
    const std::function<void()> wake;
    std::array<Stream, TRACKS> streams;
    std::array<Ring, 2> rings;
    Track last_staged = DOWN;
    // For each buffer that only the GPU sees, its last use in each stream.
    std::unordered_map<uint32_t, Marks> uses;

    size_t queue(Track track, const Action& task, double seconds) {
        Order order{seconds, {}};
        for (const Use& use : task)
            for (int other = 0; use.on_device && other < TRACKS; other++)
                order.after[other] = std::max(order.after[other], uses[use.buffer][other]);
        streams[track].waiting.push_back(order);
        run(track);
        return ++streams[track].queued;
    }

    // The GPU keeps the uses of its own buffers in order, so the window gets those back at once.
    void hand_over(Track track, const Action& task, size_t mark) {
        for (const Use& use : task) {
            if (use.on_device) uses[use.buffer][track] = std::max(uses[use.buffer][track], mark);
            if (use.on_device || streams[track].passed >= mark) window.release(use);
            else streams[track].held.emplace_back(mark, use);
        }
    }

    void run(Track track) {
        Stream& stream = streams[track];
        if (stream.is_running || stream.waiting.empty()) return;
        for (int other = 0; other < TRACKS; other++)
            if (streams[other].passed < stream.waiting.front().after[other]) return;
        stream.is_running = true;
        platform.on_card(rank, track, stream.waiting.front().seconds, [this, &stream] {
            stream.waiting.pop_front();
            stream.is_running = false;
            stream.passed++;
            for (; !stream.held.empty() && stream.held.front().first <= stream.passed; stream.held.pop_front())
                window.release(stream.held.front().second);
            for (Track next : {UP, DOWN, COMPUTE, STAGED_UP}) run(next);
            wake();
        });
    }

public:
    Gpu(size_t rank, const Cluster& cluster, Platform& platform, Window& window, std::function<void()> wake)
        : rank(rank), cluster(cluster), platform(platform), window(window), wake(wake) {}

    void start(const Action& task) {
        auto on = [&](Track track, double seconds) { hand_over(track, task, queue(track, task, seconds)); };
        double bytes = task.numbers[0];
        switch (task.verb) {
        case Verb::StagedUpload: return rings[UP].waiting.push_back(&task);
        case Verb::StagedDownload: return rings[DOWN].waiting.push_back(&task);
        case Verb::Upload: return on(UP, bytes / cluster.gpu_link_rate);
        case Verb::Download: return on(DOWN, bytes / cluster.gpu_link_rate);
        case Verb::GpuCopy: return on(COMPUTE, 2 * bytes / cluster.gpu_memory_rate);
        case Verb::GpuHalf: return on(COMPUTE, task.terms() * (1 + 1.0 / task.numbers[0]) / cluster.gpu_flops);
        default: return on(COMPUTE, 2 * task.terms() / cluster.gpu_flops);
        }
    }

    // Starts to pass a ringful through the cores and the link at once, if the link is done with that ring's last.
    // Says whether it has. `then` runs when the cores are free again.
    bool stage(std::function<void()> then) {
        for (Track way : {Track(1 - last_staged), last_staged}) {
            Ring& ring = rings[way];
            Track track = way == UP ? STAGED_UP : DOWN;
            if (ring.waiting.empty() || streams[track].passed < ring.mark) continue;
            const Action& task = *ring.waiting.front();
            double bytes = std::min(cluster.ring_bytes, task.numbers[0] - ring.staged_bytes);
            ring.staged_bytes += bytes;
            ring.mark = queue(track, task, bytes / cluster.gpu_link_rate);
            last_staged = way;
            platform.on_all_cores(rank, bytes / cluster.copy_rate, [this, track, &ring, &task, then] {
                if (ring.staged_bytes >= task.numbers[0]) {
                    hand_over(track, task, ring.mark);
                    ring.waiting.pop_front();
                    ring.staged_bytes = 0;
                }
                then();
            });
            return true;
        }
        return false;
    }
};
