// replay [--cfg=SETTING]... NAME=VALUE... < LIST: replays actions on a cluster that the names describe, and prints the
// seconds that they take and the multiply-adds that they do. benches/sim/cluster.py runs it.

#include <cstdio>
#include <iostream>

#include "job.hpp"

static Cluster describe(int count, char** arguments) {
    auto value = [&](const std::string& name) {
        for (int at = 1; at < count; at++)
            if (std::string_view(arguments[at]).substr(0, name.size() + 1) == name + "=")
                return std::stod(arguments[at] + name.size() + 1);
        throw std::runtime_error("the argument " + name + "=VALUE is missing");
    };
    return {size_t(value("nodes")), size_t(value("ranks_per_node")), size_t(value("threads")),
            size_t(value("gpus_per_node")), value("flops"), value("copy_rate"), value("message_rate"),
            value("link_rate"), value("latency"), value("gpu_flops"), value("gpu_link_rate"),
            value("gpu_memory_rate"), value("ring_bytes")};
}

int main(int count, char** arguments) {
    s4u::Engine engine(&count, arguments);
    try {
        std::ios::sync_with_stdio(false);
        Cluster cluster = describe(count, arguments);
        Job job(cluster, read_list(std::cin, cluster.nodes * cluster.ranks_per_node));
        double seconds = job.run(engine);
        std::printf("%.9g %.17g\n", seconds, job.terms);
    } catch (const std::exception& fault) {
        std::fprintf(stderr, "%s\n", fault.what());
        return 1;
    }
}
