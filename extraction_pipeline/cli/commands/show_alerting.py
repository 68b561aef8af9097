"""`alerts`: trying rules on the past."""

from collections.abc import Sequence
from datetime import datetime

import click

from extraction_pipeline.cli.options import TimeParameter, source_name, stored_names
from extraction_pipeline.cli.output import say
from extraction_pipeline.errors import UsageError
from extraction_pipeline.history import Warehouse
from extraction_pipeline.settings import Settings


@click.group()
def alerts() -> None:
    """Try alert rules on past history."""


@alerts.command("try")
@source_name
@click.option("--rule", "rules", multiple=True, help="Try this rule in place of the source's own.")
@click.option("--message", help="Try this template in place of the source's own.")
@click.option(
    "--since",
    type=TimeParameter(),
    default="30d",
    show_default=True,
    help="Start at this time in UTC.",
)
@click.pass_obj
def try_(
    settings: Settings, name: str, rules: Sequence[str], message: str | None, since: datetime
) -> None:
    """Print the alerts that past visits would have raised. Nothing is sent.

    \b
      extraction-pipeline alerts try kettles --rule "price is the lowest in 30 days"
    """
    from extraction_pipeline.outputs.alerts.sending_trial import past_digests
    from extraction_pipeline.outputs.formatting import format_count, format_time
    from extraction_pipeline.sources import require_source
    from extraction_pipeline.sources.alert_rules import AlertOptions, check_options, parse_rule

    if not stored_names(settings, [name]):
        return
    source = require_source(settings, name)
    given = {"when": list(rules), "message": message}
    options = source.options.alerts or AlertOptions.model_construct(to=[])
    options = options.model_copy(update={key: value for key, value in given.items() if value})
    try:
        for rule in rules:
            parse_rule(rule)
        check_options(options, source.table)
    except ValueError as error:
        raise UsageError(str(error)) from None
    count = 0
    for digest in past_digests(Warehouse(settings), source, options, since):
        click.echo(f"== {digest.title}\n\n{digest.body()}\n")
        count += 1
    say(f"{format_count(count, 'alert')} since {format_time(since)}. Nothing was sent.")
