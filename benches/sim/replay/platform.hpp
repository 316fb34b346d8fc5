// The cluster as SimGrid's resources, and activities on them that call back when they end.
#pragma once

#include <functional>
#include <simgrid/s4u.hpp>
#include <unordered_map>

namespace s4u = simgrid::s4u;

// benches/sim/cluster.py says what each is.
struct Cluster {
    size_t nodes, ranks_per_node, threads, gpus_per_node;
    double flops, copy_rate, message_rate, link_rate, latency;
    double gpu_flops, gpu_link_rate, gpu_memory_rate, ring_bytes;
};

// Staged uploads have a stream of their own, but the same link as the others.
enum Track { UP, DOWN, COMPUTE, STAGED_UP, TRACKS };

class Platform {
    using Then = std::function<void()>;
    // Work is given to SimGrid in nanoseconds.
    static constexpr double SPEED = 1e9;

    const Cluster cluster;
    std::vector<s4u::Host*> nodes, cores;
    // A card's two ways to its host, and its arithmetic. Its ranks share each evenly.
    std::vector<std::array<s4u::Host*, STAGED_UP>> cards;
    std::unordered_map<const s4u::Activity*, std::pair<s4u::ActivityPtr, Then>> running;
    // SimGrid goes on using an activity after it has announced its end.
    s4u::ActivityPtr last_ended;

    // Work that takes `seconds` on this many of a host's `shares`, if no other work wants them.
    void work(s4u::Host* host, double seconds, double shares, Then then) {
        s4u::ExecPtr exec = s4u::Exec::init()->set_flops_amount(std::max(seconds * SPEED, 1.0) * shares);
        exec->set_priority(shares)->set_bound(shares * SPEED)->set_host(host)->start();
        running[exec.get()] = {exec, std::move(then)};
    }

public:
    // Runs after the callback of each activity.
    Then after_each;

    explicit Platform(const Cluster& given) : cluster(given) {
        auto* zone = s4u::create_star_zone("cluster");
        auto host = [zone, count = 0](double shares) mutable {
            return zone->create_host(std::to_string(count++), shares * SPEED)->seal();
        };
        for (size_t node = 0; node < cluster.nodes; node++) {
            nodes.push_back(host(1));
            auto* link = zone->create_split_duplex_link("link" + std::to_string(node), cluster.link_rate);
            link->set_latency(cluster.latency / 2)->seal();
            zone->add_route(nodes.back()->get_netpoint(), nullptr, nullptr, nullptr,
                            {{link, s4u::LinkInRoute::Direction::UP}}, true);
            for (size_t rank = 0; rank < cluster.ranks_per_node; rank++) cores.push_back(host(cluster.threads));
            for (size_t card = 0; card < cluster.gpus_per_node; card++) cards.push_back({host(1), host(1), host(1)});
        }
        zone->seal();
        s4u::Activity::on_completion_cb([this](const s4u::Activity& activity) {
            auto ended = running.extract(&activity);
            if (ended.empty()) return;
            last_ended = ended.mapped().first;
            ended.mapped().second();
            after_each();
        });
    }

    size_t node_of(size_t rank) const { return rank / cluster.ranks_per_node; }

    void on_all_cores(size_t rank, double seconds, Then then) { work(cores[rank], seconds, cluster.threads, then); }

    void on_one_core(size_t rank, double seconds, Then then) { work(cores[rank], seconds, 1, then); }

    void on_card(size_t rank, Track track, double seconds, Then then) {
        if (cards.empty()) throw std::runtime_error("the list has tasks for a GPU, but the cluster has none");
        size_t card = node_of(rank) * cluster.gpus_per_node + rank % cluster.ranks_per_node % cluster.gpus_per_node;
        work(cards[card][track == STAGED_UP ? UP : track], seconds, 1, then);
    }

    void transmit(size_t from, size_t to, uint64_t bytes, Then then) {
        auto comm = s4u::Comm::sendto_async(nodes[node_of(from)], nodes[node_of(to)], bytes);
        running[comm.get()] = {comm, std::move(then)};
    }
};
