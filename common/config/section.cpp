#include "common/config/section.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "common/config/text.hpp"
#include "common/config/tree.hpp"

namespace spindrift::config {
namespace {

constexpr std::size_t max_name_length = 64;

std::vector<std::string> spell_each(const std::vector<Scalar>& values) {
    std::vector<std::string> texts;
    std::ranges::transform(values, std::back_inserter(texts), to_toml);
    return texts;
}

std::string spell_field(const std::vector<Scalar>& values, bool is_list) {
    const std::string joined = fmt::format("{}", fmt::join(spell_each(values), ", "));
    return is_list && !values.empty() ? '[' + joined + ']' : joined;
}

/// A table that several functions describe is still refused only once.
void refuse(Walk& walk, Input& input, std::string_view key, std::string_view message) {
    if (!std::exchange(input.is_refused, true)) {
        walk.errors.push_back(diagnostic(input.where, key, message));
    }
}

/// `--set name=7` means the string "7" to a key that takes no number.
void accept_each(const Input& input, const std::function<void(const Value&)>& accept) {
    for (const Value& value : input.values) {
        try {
            accept(value);
        } catch (const BadValue& first) {
            if (!input.verbatim) {
                throw;
            }
            try {
                accept({*input.verbatim, value.directory});
            } catch (const BadValue&) {
                throw BadValue{first.hint};
            }
        }
    }
}

}  // namespace

bool Section::read(const Key& key, const std::function<void(const Value&)>& accept) {
    if (input_ == nullptr) {
        return false;
    }
    Input* given = input_->children.find(key.name);
    if (!is_active_) {
        if (given != nullptr) {
            given->needs += (given->needs.empty() ? "" : " or ") + condition_;
        }
        return false;
    }
    const std::string path = join_key(entry_->path, key.name);
    const std::string expected = key.is_list ? "a list, each " + key.expected : key.expected;
    if (given == nullptr) {
        if (key.required && !input_->is_refused) {
            walk_->errors.push_back(diagnostic(input_->where, path, "missing; expected " + expected));
        }
        return false;
    }
    given->is_read = true;
    try {
        if (given->form != Input::Form::scalar && (given->form != Input::Form::list || !key.is_list)) {
            throw BadValue{};
        }
        if (key.required && given->values.empty()) {
            throw BadValue{"it cannot be empty"};
        }
        accept_each(*given, accept);
        return true;
    } catch (const BadValue& bad) {
        refuse(*walk_, *given, path,
               fmt::format("expected {}, got {}{}{}", expected, given->shown, bad.hint.empty() ? "" : "; ",
                           bad.hint));
        return false;
    }
}

void Section::record(const Key& key, const Scalars& values) {
    if (!is_active_ && walk_->purpose != Walk::Purpose::document) {
        return;
    }
    if (Input* given = input_ != nullptr ? input_->children.find(key.name) : nullptr) {
        given->is_changed = values != key.initial;
    }
    Entry& entry = entry_->children.find_or_add(key.name);
    if (!entry.path.empty()) {
        if (!entry.condition.empty() && entry.condition != condition_) {
            entry.condition = condition_.empty() ? "" : entry.condition + " or " + condition_;
        }
        return;
    }
    entry.path = join_key(entry_->path, key.name);
    entry.help = key.help;
    entry.condition = condition_;
    entry.expected = key.is_list ? "a list, each " + key.expected : key.expected;
    entry.unset = key.unset;
    entry.required = key.required;
    entry.value =
        key.is_list && values.empty() && key.unset.empty() ? "[]" : spell_field(values, key.is_list);
}

bool Section::lists(std::string_view name, std::vector<std::vector<std::uint32_t>>& field) {
    Input* given = input_ != nullptr && is_active_ ? input_->children.find(name) : nullptr;
    const std::string path = join_key(entry_->path, name);
    if (given != nullptr && (given->form == Input::Form::list || given->form == Input::Form::lists)) {
        given->is_read = given->is_changed = true;
        field.clear();
        const auto add = [&](const Input& list) {
            if (&list != given) {
                given->children.find(list.name)->is_read = true;
            }
            std::vector<std::uint32_t>& numbers = field.emplace_back();
            try {
                if (list.form != Input::Form::list) {
                    throw BadValue{};
                }
                accept_each(
                    list, [&](const Value& value) { numbers.push_back(Format<std::uint32_t>::read(value)); });
            } catch (const BadValue&) {
                refuse(*walk_, *given, path,
                       "expected lists of numbers such as [[0, 1], [2, 3]], got " + list.shown);
            }
        };
        given->form == Input::Form::list ? add(*given) : void(std::ranges::for_each(given->children, add));
    }
    if (field.empty() || !is_active_) {
        return false;
    }
    std::vector<std::string> spelled(field.size());
    std::ranges::transform(field, spelled.begin(),
                           [](const auto& numbers) { return fmt::format("[{}]", fmt::join(numbers, ", ")); });
    Entry& entry = entry_->children.find_or_add(name);
    entry.path = path;
    entry.value = fmt::format("[{}]", fmt::join(spelled, ", "));
    return true;
}

Section Section::table(std::string_view name, std::string_view help) {
    Entry& entry = entry_->children.find_or_add(name);
    entry.path = join_key(entry_->path, name);
    entry.is_table = true;
    if (entry.help.empty()) {
        entry.help = help;
    }

    Section inner = *this;
    inner.entry_ = &entry;
    if (input_ != nullptr) {
        // An absent table is read as an empty one, so that its required keys are missed.
        inner.input_ = &input_->children.find_or_add(name);
        if (inner.input_->where.empty()) {
            inner.input_->where = input_->where;
            inner.input_->is_implied = true;
        }
        inner.input_->is_read = true;
        if (inner.input_->form != Input::Form::table) {
            const bool lacks_name =
                inner.input_->form == Input::Form::tables || inner.input_->form == Input::Form::other;
            refuse(*walk_, *inner.input_, entry.path,
                   fmt::format("expected a table such as [{}{}], got {}", entry.path,
                               lacks_name ? ".NAME" : "", inner.input_->shown));
        }
    }
    return inner;
}

std::optional<std::vector<std::string>> Section::member_names(std::size_t limit) {
    entry_->has_named_members = true;
    if (walk_->purpose == Walk::Purpose::document) {
        return {{std::string{any_name}}};
    }
    if (input_ == nullptr) {
        return std::nullopt;
    }
    std::vector<std::string> names;
    if (input_->form != Input::Form::table) {
        return names;
    }
    if (input_->children.size() > limit) {
        refuse(
            *walk_, *input_, entry_->path,
            fmt::format("there are {} of these tables, and the most is {}", input_->children.size(), limit));
        return names;
    }
    for (const Input& child : input_->children) {
        Input& member = *input_->children.find(child.name);
        const std::string path = join_key(entry_->path, member.name);
        member.is_read = true;
        if (member.form != Input::Form::table) {
            refuse(*walk_, member, path,
                   fmt::format("this key belongs in a table with a name, such as [{}.NAME]", entry_->path));
        } else if (member.name.empty() || member.name.size() > max_name_length ||
                   !is_printable(member.name)) {
            refuse(*walk_, member, path,
                   fmt::format("a name has 1 to {} bytes and no control characters", max_name_length));
        } else {
            names.push_back(member.name);
        }
    }
    return names;
}

Section Section::list_section(std::string_view name, std::string_view help, std::size_t min,
                              std::size_t max) {
    Entry& entry = entry_->children.find_or_add(name);
    entry.path = join_key(entry_->path, name);
    entry.help = help;
    entry.expected = fmt::format("a list of {} to {} tables", min, max);
    entry.required = entry.has_named_members = entry.is_table_list = true;

    Section inner = *this;
    inner.entry_ = &entry;
    if (input_ == nullptr) {
        return inner;
    }
    Input* given = inner.input_ = input_->children.find(name);
    if (given == nullptr) {
        walk_->errors.push_back(diagnostic(input_->where, entry.path, "missing; expected " + entry.expected));
        return inner;
    }
    given->is_read = true;
    const std::size_t length = given->children.size();
    if (const bool is_list = given->form == Input::Form::tables; !is_list || length < min || length > max) {
        refuse(*walk_, *given, entry.path,
               fmt::format("expected {}, got {}", entry.expected,
                           is_list ? std::to_string(length) : given->shown));
    }
    return inner;
}

std::size_t Section::list_length(std::size_t present) const {
    if (walk_->purpose == Walk::Purpose::read) {
        return input_ == nullptr || input_->is_refused ? 0 : input_->children.size();
    }
    return walk_->purpose == Walk::Purpose::document ? 1 : present;
}

Section Section::list_element(std::size_t index) {
    if (walk_->purpose != Walk::Purpose::document) {
        return table(std::to_string(index), {});
    }
    Section inner = table(any_name, {});
    inner.entry_->path = '[' + entry_->path + ']';
    return inner;
}

void Section::when(bool holds, std::string_view condition, const std::function<void()>& body) {
    const Section outer = *this;
    is_active_ = is_active_ && holds;
    condition_ += condition_.empty() ? "" : " and ";
    condition_ += condition;
    body();
    *this = outer;
}

std::optional<std::filesystem::path> Section::directory() const {
    return walk_->directory;
}

bool Section::is_declared(std::string_view name) const {
    return entry_->children.find(name) != nullptr;
}

bool Section::is_set(std::string_view name) const {
    const Input* given = input_ != nullptr ? input_->children.find(name) : nullptr;
    return given != nullptr && !given->is_implied;
}

std::optional<std::string> Section::remark(std::string_view name, std::string_view message) const {
    if (input_ == nullptr || !is_active_ || !walk_->errors.empty()) {
        return std::nullopt;
    }
    const Input* given = input_->children.find(name);
    return diagnostic((given != nullptr ? given : input_)->where,
                      name.empty() ? entry_->path : join_key(entry_->path, name), message);
}

void Section::error(std::string_view name, std::string_view message) const {
    if (const auto line = remark(name, message)) {
        walk_->errors.push_back(*line);
    }
}

void Section::warning(std::string_view name, std::string_view message) const {
    if (const auto line = remark(name, message)) {
        walk_->warnings.push_back(*line);
    }
}

void Section::no_effect(std::string_view name, std::string_view reason) const {
    if (is_set(name) && input_->children.find(name)->is_changed) {
        warning(name, fmt::format("has no effect {}", reason));
    }
}

std::string Section::expected(std::string type, const Scalars& min, const Scalars& max,
                              const Scalars& choices) {
    if (!choices.empty()) {
        std::vector<std::string> texts = spell_each(choices);
        const std::string last = texts.back();
        texts.pop_back();
        return texts.empty() ? last : fmt::format("{} or {}", fmt::join(texts, ", "), last);
    }
    if (!min.empty() && !max.empty()) {
        // The bounds serve as the examples.
        return fmt::format("{} from {} to {}", type.substr(0, type.find(" such as")), to_toml(min.front()),
                           to_toml(max.front()));
    }
    if (!min.empty()) {
        return fmt::format("{}, at least {}", type, to_toml(min.front()));
    }
    return max.empty() ? std::move(type) : fmt::format("{}, at most {}", type, to_toml(max.front()));
}

std::size_t Section::pick(const Scalar& value, const Scalars& choices) {
    if (const auto found = std::ranges::find(choices, value); found != choices.end()) {
        return found - choices.begin();
    }
    if (!std::holds_alternative<std::string>(value)) {
        throw BadValue{};
    }
    std::vector<std::string_view> names;
    for (const Scalar& choice : choices) {
        const auto* name = std::get_if<std::string>(&choice);
        names.push_back(name != nullptr ? std::string_view{*name} : "");
    }
    return choose(std::get<std::string>(value), names);
}

}  // namespace spindrift::config
