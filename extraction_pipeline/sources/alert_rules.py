"""Define the `alerts` block of a source file, and parse its rules, which are short phrases.

`parse_rule("price fell by 10%")` gives a rule with the event "fell", the field "price" and the
value "10" in percent. `resolve_rules` checks rules against a source's fields. `outputs/alerts`
matches them against changes.
"""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pydantic

from extraction_pipeline.errors import DeclarationError
from extraction_pipeline.sources.options import OneOrMore, Options
from extraction_pipeline.sources.schedules import Cron
from extraction_pipeline.sources.schema import Field, Schema
from extraction_pipeline.sources.yaml_file import suggestion

if TYPE_CHECKING:
    from extraction_pipeline.sources.alert_keywords import Keywords


# fmt: off
Event = Literal[
    "fell", "rose", "below", "above", "stock", "became", "changed",
    "added", "removed", "repaired", "stale", "failing", "contains", "lowest", "rival", "about",
]
# fmt: on
STOCK_NAMES = ("in_stock", "available", "availability")
NUMERIC_EVENTS = ("fell", "rose", "below", "above", "lowest")
MAX_RULE_LENGTH = 300


@dataclass(frozen=True)
class AlertRule:
    """Hold one parsed rule: the event that it waits for, and its field and value."""

    text: str  # as typed; the heading of this rule's section in a digest
    event: Event
    field: str | None = None
    value: str = ""  # an amount, a level, a number of days, what the field became, or a topic
    percent: bool = False  # `value` is a percentage, and not an amount
    keywords: "Keywords | None" = None  # only for the event "contains"


PHRASES = {
    rule.text: rule
    for rule in (
        AlertRule("back in stock", "stock", value="true"),
        AlertRule("out of stock", "stock", value="false"),
        AlertRule("any change", "changed"),
        AlertRule("new record", "added"),
        AlertRule("removed record", "removed"),
        AlertRule("a rival is cheaper", "rival", value="0"),
        AlertRule("repaired", "repaired"),
        AlertRule("stale", "stale"),
        AlertRule("failing", "failing"),
    )
}
FELL, ROSE = "(?:fell|falls|dropped|drops)", "(?:rose|rises)"
# What follows a field's name in a rule. Each has one group, for the rule's value, which may be
# empty. They are tried in order, so "fell below 20" must come before "fell".
FIELD_RULE_PATTERNS: dict[Event, str] = {
    "became": "(?:became|becomes) (.+)",
    "below": f"{FELL} below (.+)",
    "above": f"{ROSE} above (.+)",
    "fell": f"{FELL}(?: by)?( .+|)",
    "rose": f"{ROSE}(?: by)?( .+|)",
    "changed": "change[ds]()",
}
FIELD_RULES = "FIELD fell by 10%, FIELD rose by 5, FIELD fell below 20, FIELD rose above 20, "
FIELD_RULES += "FIELD changed, FIELD became VALUE, FIELD contains WORD, FIELD matches /PATTERN/, "
FIELD_RULES += "FIELD is the lowest in 30 days, about: TOPIC"
TOPIC_RULE = re.compile(r"(?i)about ?: ?(.*\w.*)")
# Such as "title contains sale". It does not match "status became contains nuts".
KEYWORD_RULE = re.compile(r"(?i)((?:(?! becomes? | became ).)+?) (contains|matches) (.+)")
PERIOD = r"(?:in (?:the last )?(?P<days>[1-9]\d{0,3}) days?|ever)"
# Such as "lowest price in 30 days" and "price is the lowest ever".
LOWEST_RULES = [
    re.compile(rf"(?i)(?:the )?lowest (?P<field>.+?) {PERIOD}"),
    re.compile(rf"(?i)(?P<field>.+?) (?:is )?(?:the |at its )?lowest {PERIOD}"),
]
# Such as "a rival is cheaper" and "any competitor is cheaper than me by 5%".
RIVAL_RULE = re.compile(
    r"(?i)(?:an?y? )?(?:rival|competitor) is (?:now )?cheaper(?: than (?:me|my shop))?(?: by (.+))?"
)
# A comma means different things to different people, so only a decimal point is accepted.
NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
BOOLEAN_WORDS = {"true": "true", "yes": "true", "false": "false", "no": "false"}


def parse_rule(typed: str) -> AlertRule:
    """Parse a phrase such as `price fell by 10%`, or raise ValueError with advice."""
    text = " ".join(typed.split())
    if len(text) > MAX_RULE_LENGTH:
        raise ValueError(f"a rule has at most {MAX_RULE_LENGTH} characters; shorten it")
    if found := TOPIC_RULE.fullmatch(text):
        topic = found[1].strip("\"'“”")
        return AlertRule(f"about {topic}", "about", value=topic)
    if found := KEYWORD_RULE.fullmatch(text):
        from extraction_pipeline.sources.alert_keywords import parse_keywords  # slow to import

        keywords = parse_keywords(found[3], are_patterns=found[2].lower() == "matches")
        return AlertRule(text, "contains", found[1], keywords=keywords)
    # A comma suggests two rules on one line, or a number such as 1,299. It is allowed only in the
    # rules above, and in the value after "became".
    if "," in text and not re.search(" bec(?:ame|omes) ", text, re.IGNORECASE):
        raise ValueError(
            f"`{text}` has a comma. Give each rule a line that starts with `- `, "
            "and write numbers as in 1299.50"
        )
    # A plural is accepted too, as in "new records".
    if rule := PHRASES.get(text.lower().removesuffix("s")):
        return rule
    if found := RIVAL_RULE.fullmatch(text):
        return _with_number(AlertRule(text, "rival", value=found[1] or ""))
    if found := next(filter(None, (form.fullmatch(text) for form in LOWEST_RULES)), None):
        return AlertRule(text, "lowest", found["field"], found["days"] or "")
    for event, form in FIELD_RULE_PATTERNS.items():
        if found := re.fullmatch(f"(.+?) {form}", text, re.IGNORECASE):
            rule = AlertRule(text, event, found[1], found[2].strip())
            return _with_number(rule) if event in NUMERIC_EVENTS else rule
    if close := difflib.get_close_matches(text.lower(), PHRASES, n=1, cutoff=0.7):
        raise ValueError(f"`{text}` is not a rule. Write `{close[0]}`")
    raise ValueError(f"`{text}` is not a rule. Use one of: {FIELD_RULES}, {', '.join(PHRASES)}")


def _with_number(rule: AlertRule) -> AlertRule:
    """Validate a rule's amount or level, and note whether it is a percentage."""
    is_level = rule.event in ("below", "above")
    number = rule.value if is_level else (rule.value or "0").removesuffix("%").strip()
    if not NUMBER.fullmatch(number) or (number.startswith("-") and not is_level):
        wanted = "a plain number" if is_level else "a percentage or a plain positive number"
        raise ValueError(f"`{rule.text}` must end in {wanted}, such as 19.90, with no currency")
    return replace(rule, value=number, percent=rule.value.endswith("%"))


def _checked_rule(typed: Any) -> str:
    """Return a rule's text once it is known to parse. `about: TOPIC` arrives as a mapping."""
    if isinstance(typed, dict) and typed.keys() == {"about"}:
        if not (isinstance(typed["about"], str) and typed["about"].strip()):
            raise ValueError("`about` needs a topic in words, such as `about: fees or liability`")
        typed = f"about: {typed['about']}"
    if not isinstance(typed, str):
        raise ValueError(
            "a rule is a phrase with no colon, such as `price fell by 10%`. "
            "If a keyword or pattern has one, put the whole rule in single quotes"
        )
    parse_rule(typed)
    return typed


def _checked_address(address: str) -> str:
    """Check that an address looks like an Apprise URL or names a variable."""
    # The message leaves the address out, since it may hold a password.
    if "://" not in address and "${" not in address:
        raise ValueError(
            "not an Apprise URL. Give one such as mailtos://... or slack://..., "
            "or ${NAME} for an environment variable that holds it"
        )
    return address.strip()


class TopicRule(Options):
    about: str
    """A topic, such as `fees or liability`. The language model judges which changes concern it."""


Address = Annotated[str, pydantic.AfterValidator(_checked_address)]
RuleText = Annotated[
    str, pydantic.BeforeValidator(_checked_rule, json_schema_input_type=str | TopicRule)
]


class AlertOptions(Options):
    to: OneOrMore[Address]
    """The Apprise URLs to send alerts to. Write a secret as `${NAME}`."""
    when: OneOrMore[RuleText] | None = None
    """Rules such as `price fell by 10%`, `back in stock`, `new record`, `stale` and `failing`."""
    message: str | None = None
    """A Jinja template for each record's item, such as `{{ name }} is now {{ price }}`."""
    digest: Cron | None = None
    """Collect changes and send them at this time, such as `daily at 8:00 Europe/Berlin`."""

    @pydantic.model_validator(mode="after")
    def _check_not_empty(self) -> "AlertOptions":
        if not self.to or self.when == []:
            raise ValueError("has an empty list. Fill it, or remove `alerts` to turn them off")
        return self


def check_options(options: AlertOptions, table: Schema) -> None:
    """Raise DeclarationError if the rules or the message template do not fit the table."""
    resolve_rules(options, table.fields)
    if options.message:
        from extraction_pipeline.sources.alert_templates import MessageTemplate  # slow to import

        try:
            MessageTemplate(options.message, table.columns)
        except ValueError as error:
            raise DeclarationError(f"the alerts' `message` {error}", "alerts", "message") from None


def resolve_rules(options: AlertOptions, fields: Mapping[str, Field]) -> list[AlertRule]:
    """Return the given or default rules, bound to these fields, or raise DeclarationError."""
    rules = []
    for index, text in enumerate(options.when or _default_rules(fields)):
        try:
            rules.append(_bind_to_field(parse_rule(text), fields))
            if sum(rule.event == "rival" for rule in rules) > 1:
                raise ValueError("is the second on rivals. Keep one.")
        except ValueError as error:
            raise DeclarationError(f"the alert `{text}` {error}", "alerts", "when", index) from None
    return rules


def _default_rules(fields: Mapping[str, Field]) -> list[str]:
    prices = [name for name, spec in fields.items() if _is_money(spec)]
    if "price" in fields and _is_numeric(fields["price"]):
        prices = ["price"]  # do not alert when only `list_price` falls
    watched = [f"{name} fell by 10%" for name in prices]
    if _stock_field(fields):
        watched.append("back in stock")
    return [*(watched or ["any change"]), "new record", "repaired", "stale", "failing"]


def _bind_to_field(rule: AlertRule, fields: Mapping[str, Field]) -> AlertRule:
    """Bind a rule to its field, or raise ValueError if no suitable field exists."""
    if rule.event == "stock":
        if name := _stock_field(fields):
            return replace(rule, field=name)
        raise ValueError("needs the field `in_stock: boolean`. Add it, or use `FIELD became true`.")
    if rule.event == "rival" and not ("price" in fields or any(map(_is_money, fields.values()))):
        raise ValueError("needs the field `price: price`. Add it.")
    if rule.field is None:
        return rule
    alike = (name for name in fields if name.casefold() == rule.field.casefold())
    name = rule.field if rule.field in fields else next(alike, None)
    if name is None:
        raise ValueError(f"names no field of this source. {suggestion(rule.field, fields)}")
    spec = fields[name]
    if rule.event in NUMERIC_EVENTS and not _is_numeric(spec):
        raise ValueError(
            f"needs one number, but `{name}` is {'a list' if spec.many else spec.type}. "
            f"Make it a price, number or integer, or use `{name} changed`."
        )
    if rule.event == "contains" and (spec.datatype.is_numeric or spec.datatype.is_flag):
        raise ValueError(f"needs text, but `{name}` is {spec.type}. Use `{name} changed`.")
    value = _expected_value(rule.value, name, spec) if rule.event == "became" else rule.value
    return replace(rule, field=name, value=value)


def _expected_value(typed: str, name: str, spec: Field) -> str:
    """Validate and normalize the VALUE of a `FIELD became VALUE` rule."""
    if spec.many or not (spec.datatype.is_categorical or spec.datatype.is_text):
        raise ValueError(f"needs one boolean, choice or text. Use `{name} changed`.")
    value = typed.strip("\"'")
    if spec.datatype.is_text:
        return value
    known = {choice.lower(): choice for choice in spec.choices} if spec.choices else BOOLEAN_WORDS
    if value.lower() not in known:
        raise ValueError(f"names a value that `{name}` never has. {suggestion(value, known)}")
    return known[value.lower()]


def _is_money(spec: Field) -> bool:
    return spec.datatype.is_money and not spec.many


def _is_numeric(spec: Field) -> bool:
    return spec.datatype.is_numeric and not spec.many


def _stock_field(fields: Mapping[str, Field]) -> str | None:
    flags = [name for name, spec in fields.items() if spec.datatype.is_flag and not spec.many]
    return next((name for name in STOCK_NAMES if name in flags), None)
