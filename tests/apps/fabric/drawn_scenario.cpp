#include "tests/apps/fabric/drawn_scenario.hpp"

#include <array>
#include <vector>

#include <fmt/core.h>

#include "common/core/random.hpp"

namespace spindrift::test {
namespace {

bool sprays(std::string_view balancer) {
    return balancer == "random" || balancer == "adaptive" || balancer == "themis";
}

/// Each line draws at most once, since compilers order a call's arguments differently.
class Pen {
public:
    const std::string& text() const { return text_; }

protected:
    explicit Pen(std::uint64_t seed) : random_(seed) { set("seed", seed); }

    std::uint64_t between(std::uint64_t least, std::uint64_t most) {
        return least + random_.below(most - least + 1);
    }
    template <typename T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[random_.below(choices.size())];
    }
    std::string_view word(std::initializer_list<std::string_view> choices) { return pick(choices); }

    void table(std::string_view name) { text_ += fmt::format("\n[{}]\n", name); }
    void set(std::string_view key, auto value) { text_ += fmt::format("{} = {}\n", key, value); }
    void quote(std::string_view key, std::string_view value) { set(key, fmt::format("\"{}\"", value)); }
    void set_us(std::string_view key, std::uint64_t us) { quote(key, fmt::format("{}us", us)); }
    void now_and_then(std::string_view key, std::initializer_list<int> choices) {
        if (random_.chance(0.15)) {
            set(key, pick(choices));
        }
    }

    /// One that can work under this load balancer.
    std::string_view draw_control(std::string_view balancer) {
        const std::string_view control =
            word({"dcqcn", "hpcc", "hpcc", "timely", "dctcp", "swift", "nscc", "nscc"});
        return control == "hpcc" && sprays(balancer) ? "nscc" : control;
    }

    Random random_;

private:
    std::string text_;
};

class Author : public Pen {
public:
    explicit Author(std::uint64_t seed)
        : Pen(seed),
          has_jobs_(seed >= first_seed_with_jobs),
          has_receipts_(has_jobs_ ? seed % 2 == 0 : seed >= first_seed_with_receipts) {
        is_trimmed_ =
            has_receipts_ && (!has_pfc_ || (classes_ > 1 && !is_all_lossless_)) && random_.chance(0.7);
        if (random_.chance(0.15)) {
            quote("connect", "cm");
            first_us_ = 20'000;
        }
        draw_topology();
        draw_switch();
        draw_rnic();
        for (std::uint64_t index = 0; index < classes_; ++index) {
            draw_class(index);
        }
        draw_tenants();
        for (std::uint64_t left = between(1, 4); left > 0; --left) {
            draw_workload(left);
        }
        for (std::uint64_t left = random_.below(5); left > 0; --left) {
            draw_fault(left);
        }
    }

private:
    void draw_topology() {
        table("topology");
        quote("rate", word({"25Gbps", "100Gbps", "400Gbps"}));
        quote("delay", word({"300ns", "1us", "3us"}));
        if (has_jobs_ && random_.chance(0.4)) {
            draw_rails();
            return;
        }
        const std::string_view kind = word({"star", "leaf-spine", "leaf-spine", "leaf-spine", "fat-tree"});
        quote("kind", kind);
        if (kind == "star") {
            set("hosts", hosts_ = between(2, 6));
            return;
        }
        const std::uint64_t leaves = kind == "fat-tree" ? 8 : between(2, 4);
        const std::uint64_t hosts_per_leaf = kind == "fat-tree" ? 1 : between(1, 3);
        hosts_ = leaves * hosts_per_leaf;
        set("hosts_per_leaf", hosts_per_leaf);
        if (kind == "leaf-spine") {
            const std::uint64_t spines = between(1, 4);
            set("leaves", leaves);
            set("spines", spines);
            add_places("leaf", leaves, "spine", spines);
        } else {
            add_places("leaf", 2, "agg", 2);
            add_places("agg", 1, "core", 2);
        }
        set("parallel_links", pick({1, 1, 2}));
        if (random_.chance(0.5)) {
            quote("fabric_rate", word({"25Gbps", "100Gbps"}));
        }
        set_us("reconvergence", between(1, 100));
    }

    void draw_rails() {
        const std::uint64_t gpus = between(2, 3);
        const std::uint64_t spines = between(1, 3);
        quote("kind", "rail");
        set("servers", 4);
        set("gpus_per_server", gpus);
        set("servers_per_leaf", 2);
        set("spines", spines);
        hosts_ = 4 * gpus;
        add_places("leaf", 2 * gpus, "spine", spines);
    }

    void add_places(std::string_view lower, std::uint64_t count, std::string_view upper,
                    std::uint64_t upper_count) {
        for (std::uint64_t pair = 0; pair < count * upper_count; ++pair) {
            const std::string below = fmt::format("{}{}", lower, pair / upper_count);
            const std::string above = fmt::format("{}{}", upper, pair % upper_count);
            places_.emplace_back(below, above);
            places_.emplace_back(above, below);
        }
    }

    /// Low thresholds, short flowlets and small tables let little traffic reach every mechanism.
    void draw_switch() {
        table("switch");
        set("pfc.enabled", has_pfc_);
        if (has_pfc_) {
            set("pfc.alpha", pick({0.002, 0.01, 0.0625}));
        } else {
            quote("buffer", word({"200KB", "2MB"}));
        }
        if (is_trimmed_) {
            set("trim.enabled", true);
            now_and_then("trim.depth", {5'000, 20'000});
        }
        if (random_.chance(0.6)) {
            quote("ecn.kmin", "10KB");
            quote("ecn.kmax", "80KB");
        }
        if (random_.chance(0.3)) {
            set("priority_weights", "[1, 2, 3, 4, 5, 0, 0, 0]");
        }
        quote("themis.mode", word({"uplink", "uplink", "source-port"}));
        now_and_then("themis.max_qps", {0, 2});
        now_and_then("fabric.max_flows", {0, 3});
        quote("gemma.rule", word({"published", "least-wait"}));
        set("gemma.threshold", pick({1, 4, 16}));
        now_and_then("gemma.hold_queues", {0, 1});
        now_and_then("conweave.hold_queues", {0, 1});
        quote("letflow.flowlet_gap", word({"500ns", "100us"}));
        quote("conga.flowlet_gap", word({"500ns", "100us"}));
    }

    void draw_rnic() {
        table("rnic");
        set("path_mtu", mtu_ = pick<std::uint64_t>({256, 1024, 1024, 4096}));
        set("ack_every", pick({1, 4, 16}));
        set("window", pick({0, 0, 8, 64}));
        set("first_psn", random_.chance(0.5) ? 0xffffff - random_.below(200) : 0);
        quote("ack_timeout", word({"500us", "2ms"}));
        quote("congestion_control", word({"dcqcn", "dcqcn", "none"}));
        quote("scheduler", word({"round-robin", "palos"}));
        set("pfc.enabled", has_pfc_);
        now_and_then("ack_dscp", {48});
        now_and_then("read_depth", {1, 2});
        now_and_then("reorder_packets", {0, 16});
        now_and_then("fasr.records", {0, 1, 2});
        now_and_then("fasr.blocks", {0, 2});
        if (random_.chance(0.1)) {
            quote("host_rate", "10Gbps");
        }
    }

    void draw_class(std::uint64_t index) {
        table(fmt::format("class.c{}", index));
        set("dscp", 8 + 8 * index);
        set("priority", pick<std::uint64_t>({1, 2}) + 2 * (index % 2));
        set("lossless", index % 2 == 0 || is_all_lossless_);
        std::string_view balancer = word({"ecmp", "random", "adaptive", "themis", "themis", "letflow",
                                          "conga", "conweave", "gemma", "gemma"});
        std::string_view recovery = word({"gbn", "nic-sr", "irn", "fasr", "fasr"});
        if (has_receipts_) {
            const std::string_view control = draw_control(balancer);
            const bool has_entropy = control != "hpcc" && random_.chance(0.4);
            balancer = has_entropy ? "ecmp" : balancer;
            recovery = recovery == "gbn" && (has_entropy || is_trimmed_) ? "fasr" : recovery;
            quote("congestion_control", control);
            quote("entropy", has_entropy ? word({"oblivious", "reps"}) : "fixed");
        }
        quote("load_balancer", balancer);
        quote("recovery", recovery);
    }

    void draw_tenants() {
        for (const std::string_view name : {"tenant.a", "tenant.b"}) {
            table(name);
            set("weight", between(1, 9));
            if (random_.chance(0.15)) {
                quote("rate_limit", "5Gbps");
            }
        }
    }

    void draw_size(std::uint64_t most_packets) {
        set("size", random_.chance(0.2) ? between(hosts_, mtu_) : between(hosts_, most_packets * mtu_));
    }

    void draw_job() {
        const std::string_view kind =
            word({"allreduce", "allreduce", "allgather", "reduce-scatter", "training"});
        quote("kind", kind);
        quote("algorithm", kind == "allreduce" ? word({"ring", "tree", "halving-doubling"}) : "ring");
        set("qps", between(1, 2));
        if (kind == "training") {
            set("tp", hosts_ >= 4 ? between(1, 2) : 1);
            set("pp", 2);
            set("dp", hosts_ >= 8 ? 2 : 1);
            set("layers", 2);
            set("micro_batches", between(1, 3));
            set("activation_size", between(64, 32 * mtu_));
            set("gradient_size", between(64, 64 * mtu_));
            set_us("forward_time", between(1, 10));
            return;
        }
        set("groups",
            hosts_ >= 8 ? "[[7, 0, 5, 2], [1, 3, 4, 6]]" : (hosts_ >= 4 ? "[[3, 0, 2, 1]]" : "[[1, 0]]"));
        set("count", between(1, 2));
        set("size", between(64, 64 * mtu_));
    }

    void draw_workload(std::uint64_t index) {
        table(fmt::format("workload.w{}", index));
        quote("class", fmt::format("c{}", random_.below(classes_)));
        quote("tenant", word({"a", "b"}));
        set("weight", between(1, 4));
        set("latency_sensitive", random_.chance(0.2));
        set_us("start", first_us_ + random_.below(30));
        if (has_jobs_ && index > 1 && random_.chance(0.3)) {
            set("after", fmt::format(R"(["w{}"])", index - 1));
        }
        if (has_jobs_ && random_.chance(0.7)) {
            draw_job();
            return;
        }
        const std::string_view kind = word(
            {"stream", "stream", "incast", "permutation", "allreduce", "alltoall", "broadcast", "broadcast"});
        quote("kind", kind);
        const std::uint64_t from = random_.below(hosts_);
        if (kind == "stream") {
            set("from", from);
            set("to", (from + between(1, hosts_ - 1)) % hosts_);
            quote("op", word({"write", "send", "read"}));
            set("qps", between(1, 4));
            set("count", between(4, 24));
            set("depth", between(1, 8));
            draw_size(48);
        } else if (kind == "broadcast") {
            set("from", from);
            set("members", between(2, std::min<std::uint64_t>(hosts_, 6)));
            quote("op", word({"write", "send"}));
            quote("algorithm", word({"multicast", "multicast", "multicast", "unicast", "chain", "tree"}));
            set("count", between(1, 6));
            set("fallback", random_.chance(0.3));
            draw_size(96);
        } else {
            if (kind == "incast") {
                set("to", from);
            }
            draw_size(1024 / hosts_);
        }
    }

    void draw_fault(std::uint64_t index) {
        table(fmt::format("fault.f{}", index));
        const std::uint64_t at = first_us_ + random_.below(40);
        set_us("at", at);
        set_us("until", at + between(1, 400));
        const std::string_view kind = word({"loss", "loss", "corrupt", "duplicate", "delay", "down", "rate"});
        quote("kind", kind);
        const auto& [from, to] = places_[random_.below(places_.size())];
        quote("from", from);
        quote("to", to);
        if (kind == "rate") {
            quote("rate", "10Gbps");
        }
        if (kind == "down" || kind == "rate") {
            return;
        }
        set("probability", pick({0.002, 0.02, 0.2}));
        if (kind == "delay") {
            quote("by", word({"200ns", "2us", "20us"}));
        }
        // No headroom is made for a PFC frame that is lost or late.
        if (has_pfc_ || random_.chance(0.5)) {
            quote("match", word({"data", "data", "data", "ack", "nak", "cnp"}));
        }
    }

    bool has_jobs_;
    bool has_receipts_;
    bool is_trimmed_ = false;
    bool has_pfc_ = random_.chance(has_receipts_ ? 0.5 : 0.8);
    bool is_all_lossless_ = random_.chance(0.4);
    std::uint64_t classes_ = between(1, 3);
    std::uint64_t hosts_ = 0;
    std::uint64_t mtu_ = 0;
    /// Flows that CM connects over the wire begin no earlier.
    std::uint64_t first_us_ = 0;
    std::vector<std::pair<std::string, std::string>> places_{
        {"*", "*"}, {"*", "*"}, {"host0", "leaf0"}, {"leaf*", "host1"}, {"leaf*", "host*"}};
};

class LoadAuthor : public Pen {
public:
    explicit LoadAuthor(std::uint64_t seed) : Pen(seed) {
        constexpr std::array<std::string_view, 8> balancers{"ecmp",    "random", "adaptive", "themis",
                                                            "letflow", "conga",  "conweave", "gemma"};
        const std::string_view balancer = balancers[seed % balancers.size()];
        const bool has_receipts = seed >= first_seed_with_receipts;
        const bool is_trimmed = has_receipts && random_.chance(0.4);
        drawn_.may_resend = is_trimmed || (balancer != "ecmp" && balancer != "gemma");
        quote("payload", "elided");
        draw_topology();

        table("switch");
        quote("load_balancer", balancer);
        quote("gemma.rule", word({"published", "least-wait"}));
        set("gemma.threshold", pick({16, 100}));
        set("pfc.enabled", !is_trimmed);
        set("trim.enabled", is_trimmed);
        table("rnic");
        set("path_mtu", pick({1024, 4096, 4096}));
        if (has_receipts) {
            draw_transport(balancer, is_trimmed);
        } else {
            quote("recovery", sprays(balancer) ? word({"nic-sr", "fasr"})
                                               : word({"gbn", "gbn", "nic-sr", "irn", "fasr"}));
            quote("congestion_control", random_.chance(0.6) ? "dcqcn" : "none");
        }

        table("workload.background");
        quote("kind", "poisson");
        quote("cdf", SPINDRIFT_CONFIGS "/cdf/storage.txt");
        set("host_load", pick({0.2, 0.4, 0.7}));
        set_us("duration", 6000 / gbps_);
        for (std::uint64_t left = between(1, 2); left > 0; --left) {
            draw_burst(left);
        }
        if (random_.chance(0.25)) {
            draw_fault();
        }
        drawn_.text = text();
    }

    const LoadedScenario& drawn() const { return drawn_; }

private:
    void draw_transport(std::string_view balancer, bool is_trimmed) {
        const std::string_view control = draw_control(balancer);
        const bool has_entropy = balancer == "ecmp" && control != "hpcc" && random_.chance(0.7);
        drawn_.may_resend |= has_entropy;
        quote("congestion_control", control);
        quote("entropy", has_entropy ? word({"oblivious", "reps"}) : "fixed");
        quote("recovery", has_entropy || is_trimmed || sprays(balancer) ? "fasr" : word({"gbn", "fasr"}));
    }

    /// Slow links have small buffers, which little traffic fills.
    void draw_topology() {
        table("topology");
        quote("host_rate", fmt::format("{}Gbps", gbps_));
        quote("fabric_rate", fmt::format("{}Gbps", gbps_ * pick<std::uint64_t>({1, 1, 1, 2})));
        const std::uint64_t hosts_per_leaf = between(2, 4);
        const std::uint64_t leaves = is_fat_tree_ ? 8 : between(2, 6);
        hosts_ = leaves * hosts_per_leaf;
        quote("kind", is_fat_tree_ ? "fat-tree" : "leaf-spine");
        set("hosts_per_leaf", hosts_per_leaf);
        if (!is_fat_tree_) {
            set("leaves", leaves);
            set("spines", between(2, 4));
        }
    }

    void draw_burst(std::uint64_t index) {
        table(fmt::format("workload.w{}", index));
        set_us("start", random_.below(3000 / gbps_));
        const std::string_view kind =
            word({"incast", "incast", "permutation", "allreduce", "alltoall", "stream"});
        quote("kind", kind);
        const std::uint64_t target = random_.below(hosts_);
        if (kind == "incast" || kind == "stream") {
            set("to", target);
        }
        if (kind == "stream") {
            set("from", (target + between(1, hosts_ - 1)) % hosts_);
            quote("op", word({"write", "read"}));
            set("qps", pick({1, 16, 256}));
            set("count", 256);
        }
        set("size", between(100'000, 1'000'000) / (kind == "stream" ? 32 : 1));
    }

    void draw_fault() {
        drawn_.may_resend = true;
        table("fault.f");
        const std::string_view kind = word({"down", "down", "loss"});
        quote("kind", kind);
        quote("from", is_fat_tree_ ? "agg0" : "spine0");
        quote("to", is_fat_tree_ && random_.chance(0.5) ? "core0" : "leaf1");
        const std::uint64_t at = random_.below(6000 / gbps_);
        set_us("at", at);
        set_us("until", at + between(1, 1000));
        if (kind == "loss") {
            set("probability", 0.01);
            quote("match", "data");
        }
    }

    std::uint64_t gbps_ = pick<std::uint64_t>({10, 10, 25});
    bool is_fat_tree_ = random_.chance(0.4);
    std::uint64_t hosts_ = 0;
    LoadedScenario drawn_;
};

std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::stoull(value) : otherwise;
}

}  // namespace

std::string draw_scenario(std::uint64_t seed) {
    return Author{seed}.text();
}

LoadedScenario draw_loaded_scenario(std::uint64_t seed) {
    return LoadAuthor{seed}.drawn();
}

std::pair<std::uint64_t, std::uint64_t> seeds_to_run(std::uint64_t usual_count) {
    return {from_environment("SPINDRIFT_FIRST_SEED", 1), from_environment("SPINDRIFT_SEEDS", usual_count)};
}

}  // namespace spindrift::test
