#include "common/config/document.hpp"

#include <gmock/gmock.h>

namespace spindrift::config {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

enum class Role : std::uint8_t { host, fabric };

constexpr std::array<std::string_view, 2> enum_names(Role /*unused*/) {
    return {"host", "fabric"};
}

struct Fixed {
    static constexpr std::string_view kind = "fixed";
    Duration gap = microseconds(1);
};

struct Replay {
    static constexpr std::string_view kind = "replay";
    std::filesystem::path file;
};

struct Port {
    std::string name;
    Role role = Role::host;
    std::uint16_t mtu = 1500;
    std::optional<Rate> rate;
    std::vector<std::uint16_t> vlans;
    std::variant<Fixed, Replay> source;
};

struct Settings {
    std::string label = "none";
    std::vector<Port> ports;
};

void describe(Section& section, Fixed& fixed) {
    section.key("gap", fixed.gap, "Between frames.");
}

void describe(Section& section, Replay& replay) {
    section.key("file", replay.file, "A capture.", {.required = true});
}

void describe(Section& section, Port& port) {
    section.key("role", port.role, "Its role.");
    section.key("mtu", port.mtu, "Its MTU.", {.min = 68, .max = 9000});
    section.key("rate", port.rate, "Its rate.", {.unset = "not shaped"});
    section.key("vlans", port.vlans, "Its VLANs.", {.min = 1, .max = 4094});
    section.kind("kind", port.source, "Its source.", false);
    if (port.role == Role::fabric && !port.vlans.empty()) {
        section.error("vlans", "a fabric port has none");
    }
}

void describe(Section& root, Settings& settings) {
    root.key("label", settings.label, "A label.");
    root.tables("port", settings.ports, "A port.", 3);
}

struct Member {
    std::uint32_t qpn = 0;
    std::optional<std::string> note;
};

struct Group {
    std::vector<Member> members;
};

void describe(Section& section, Member& member) {
    section.key("qpn", member.qpn, "Its QP.", {.required = true});
    section.key("note", member.note, "A note.");
}

void describe(Section& root, Group& group) {
    root.table("group", "A group.").table_list("members", group.members, "Its members.", 2, 3);
}

/// The effective config, or the errors.
std::string read_group(const std::string& text, const std::vector<std::string>& overrides = {}) {
    try {
        Group group;
        Document::from_text("[group]\n" + text, "g.toml", overrides).read(group);
        return effective_config(group);
    } catch (const Error& error) {
        return error.what();
    }
}

TEST(TableList, IsReadInBothSpellingsAndWrittenBack) {
    const std::string members = "members = [\n  { qpn = 1 },\n  { qpn = 2, note = \"b\" },\n]\n";
    const std::string written = "\n[group]\n" + members;
    EXPECT_EQ(read_group(members), written);
    EXPECT_EQ(read_group("[[group.members]]\nqpn = 1\n[[group.members]]\nqpn = 2\nnote = 'b'"), written);
    EXPECT_EQ(read_group("members = [{qpn = 7}]", {"group.members=[{qpn=1},{qpn=2,note='b'}]"}), written);
    EXPECT_EQ(read_group("members = [{qpn = 1}, {qpn = 2}]", {"group.members.1.note=b"}), written);
    EXPECT_THAT(reference<Group>(), HasSubstr("| `members` | a list of 2 to 3 tables | required |"));
    EXPECT_THAT(reference<Group>(), HasSubstr("### `[[group.members]]`"));
}

TEST(TableList, NamesTheElementThatIsAtFault) {
    EXPECT_THAT(read_group("members = [{qpn = 1},\n{qpm = 2}]"),
                StartsWith("g.toml:3: group.members.1.qpm: unknown key; did you mean \"qpn\"?"));
    EXPECT_THAT(read_group("members = [{qpn = 1}, {}]"), HasSubstr("group.members.1.qpn: missing"));
    EXPECT_THAT(read_group("members = [{qpn = 1}]"), HasSubstr("2 to 3 tables, got 1"));
    EXPECT_THAT(read_group("members = [{}, {}, {}, {}]"), HasSubstr("2 to 3 tables, got 4"));
    EXPECT_THAT(read_group("members = [1, 2]"), HasSubstr("2 to 3 tables, got [1, 2]"));
    EXPECT_THAT(read_group(""), HasSubstr("group.members: missing"));
}

Settings load(std::string_view text, const std::vector<std::string>& overrides = {},
              const std::filesystem::path& file = "/etc/a.toml") {
    Settings settings;
    Document::from_text(text, file, overrides).read(settings);
    return settings;
}

std::string error_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "no error";
}

std::string refusal(std::string_view text, const std::vector<std::string>& overrides = {}) {
    return error_of([&] { load(text, overrides, "a.toml"); });
}

TEST(Config, NamedTablesKeepTheOrderOfTheFile) {
    const Settings settings =
        load("\xef\xbb\xbf[port.z]\r\nrole = 'fabric'\r\n[port.a]\r\nvlans = 7\r\n", {"port.m.mtu=68"});
    ASSERT_EQ(settings.ports.size(), 3);
    EXPECT_EQ(settings.ports[0].name + settings.ports[1].name + settings.ports[2].name, "zam");
    EXPECT_EQ(settings.ports[0].role, Role::fabric);
    EXPECT_THAT(settings.ports[1].vlans, ElementsAre(7));
}

TEST(Config, AnErrorNamesFileLineKeyAndWhatWasExpected) {
    EXPECT_EQ(refusal("[port.a]\n\nmtu = 70000"),
              "a.toml:3: port.a.mtu: expected an integer from 68 to 9000, got 70000; it is out of range");
    EXPECT_EQ(refusal("[port.a]\nrole = 'fabrik'"),
              R"(a.toml:2: port.a.role: expected "host" or "fabric", got "fabrik"; did you mean "fabric"?)");
    EXPECT_EQ(refusal("[port.a]\nkind = 'replay'"), "a.toml:1: port.a.file: missing; expected a path");
    EXPECT_EQ(refusal("[port.a]\nrole = 'fabric'\nvlans = [1]"),
              "a.toml:3: port.a.vlans: a fabric port has none");
    EXPECT_THAT(refusal("[port.a]\nvlans = [1, 0]"), StartsWith("a.toml:2: port.a.vlans: expected a list"));
    EXPECT_THAT(refusal("[port.a]\nmtu = []"), StartsWith("a.toml:2: port.a.mtu: expected an integer"));
    EXPECT_THAT(refusal("[port.a]\nrate = 10Gbps"),
                testing::AllOf(StartsWith("a.toml:2:"), HasSubstr("quotes")));
}

TEST(Config, WhatEditorsAndPastingDoIsNamed) {
    EXPECT_THAT(refusal("# old Mac\rlabel = 'x'\r"), HasSubstr("LF or CRLF"));
    EXPECT_THAT(refusal("label =\u00a0'x'"), HasSubstr("no-break space"));
    EXPECT_THAT(refusal("label = \u201cx\u201d"), HasSubstr("curly quote"));
    EXPECT_THAT(refusal("port.a.mtu = '1500'"), HasSubstr("without quotes"));
}

TEST(Config, AnUnknownKeyComesFirstWithASuggestion) {
    EXPECT_THAT(refusal("[port.a]\nkind = 'replay'\nfiel = 'x'"),
                StartsWith("a.toml:3: port.a.fiel: unknown key; did you mean \"file\"?\n"));
    EXPECT_EQ(refusal("mtu = 100"), "a.toml:1: mtu: unknown key; \"mtu\" belongs in [port.NAME]");
    EXPECT_THAT(refusal("[port.a]\nlabel = 'x'"), HasSubstr("belongs at the top"));
    EXPECT_THAT(refusal("zzz = 1"), HasSubstr("the keys here are label, port"));
}

TEST(Config, ATableOfTheWrongShapeIsExplained) {
    EXPECT_THAT(refusal("[port]\nmtu = 100"), HasSubstr("[port.NAME]"));
    EXPECT_THAT(refusal("[[port]]\nmtu = 100"), HasSubstr("[port.NAME]"));
    EXPECT_THAT(refusal("[label]\nx = 1"), HasSubstr("expected a string, got a table"));
    EXPECT_THAT(refusal("[port.\"a\\nb\"]"), HasSubstr(R"(port."a\u000ab": a name has)"));
}

TEST(Config, SetTakesTomlOrElseAString) {
    const Settings settings =
        load("[port.a]\nmtu = 100", {"port.a.rate=10Gbps", "port.a={vlans=[1,2]}", "label=0x10"});
    EXPECT_EQ(settings.label, "0x10");
    EXPECT_EQ(settings.ports[0].mtu, 100);
    EXPECT_EQ(settings.ports[0].rate, gbps(10));
    EXPECT_THAT(settings.ports[0].vlans, ElementsAre(1, 2));
    EXPECT_THAT(refusal("", {"port.a.mtu=big"}), StartsWith("--set port.a.mtu=big: port.a.mtu: expected"));
    EXPECT_THAT(refusal("", {"label"}), HasSubstr("KEY=VALUE"));
    EXPECT_THAT(refusal("", {"label=1\nport.a.mtu=100"}), HasSubstr("control characters"));
}

TEST(Config, PathsFollowTheFileOrTheWorkingDirectory) {
    const Settings settings =
        load("port.a = {kind = 'replay', file = 'x'}", {"port.b.kind=replay", "port.b.file=y"});
    EXPECT_EQ(std::get<Replay>(settings.ports[0].source).file, "/etc/x");
    EXPECT_EQ(std::get<Replay>(settings.ports[1].source).file, std::filesystem::current_path() / "y");
}

TEST(Config, ASettingWithNoEffectGetsAWarning) {
    Settings settings;
    Document document = Document::from_text("label = 'none'\n[port.a]\nfile = 'x'\nmtu = 100", "a.toml");
    document.read(settings);
    document.no_effect({"label"}, "as it is the default");
    document.no_effect({"port", "a", "mtu"}, "today");
    EXPECT_THAT(document.warnings(),
                ElementsAre("a.toml:3: port.a.file: has no effect unless kind = \"replay\"",
                            "a.toml:4: port.a.mtu: has no effect today"));
    EXPECT_EQ(error_of([&] { document.error({"port", "a", "rate"}, "needed"); }),
              "a.toml:2: port.a.rate: needed");
}

TEST(Config, TheEffectiveConfigReadsBackTheSame) {
    const std::string text =
        effective_config(load("[port.'a \"b\".c']\nkind = 'replay'\nfile = 'x'\nvlans = 7"));
    EXPECT_EQ(text, R"(label = "none"

[port."a \"b\".c"]
role = "host"
mtu = 1500
# rate: not shaped
vlans = [7]
kind = "replay"
file = "/etc/x"
)");
    EXPECT_EQ(effective_config(load(text, {}, "/elsewhere/b.toml")), text);
}

TEST(Config, TheReferenceHasTheKeysOfEveryKind) {
    const std::string text = reference<Settings>();
    EXPECT_THAT(text, HasSubstr("### `[port.NAME]`\n\nA port."));
    EXPECT_THAT(text, HasSubstr("| `rate` | a rate | not shaped | Its rate. |"));
    EXPECT_THAT(text,
                HasSubstr("| `file` | a path | required | A capture. Only with `kind = \"replay\"`. |"));
}

TEST(Config, InputPastALimitIsRefused) {
    EXPECT_THAT(refusal("port = {a = {}, b = {}, c = {}, d = {}}"), HasSubstr("the most is 3"));
    std::string deep;
    for (int part = 0; part < 500'000; ++part) {
        deep += "a.";
    }
    EXPECT_THAT(refusal(deep + "a = 1"), HasSubstr("at most 64 parts"));
    EXPECT_THAT(error_of([] { Document::from_file("/dev/zero"); }), HasSubstr("at most 4 MiB"));
    EXPECT_THAT(error_of([] { Document::from_file("/"); }), HasSubstr("Is a directory"));
}

}  // namespace
}  // namespace spindrift::config
