"""Define the commands that set a project up: `demo`, `add`, `doctor`, `login` and `schema`."""

from __future__ import annotations

import json
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from extraction_pipeline.cli.commands.run import preview_rows, show_ui
from extraction_pipeline.cli.options import port_option, require_data, row_format
from extraction_pipeline.cli.output import (
    print_preview_summary,
    progress_line,
    say,
)
from extraction_pipeline.cli.rows import write_rows
from extraction_pipeline.errors import PipelineError
from extraction_pipeline.settings import Settings

if TYPE_CHECKING:
    from extraction_pipeline.cli.onboarding import AddOptions, SourceBuilder
    from extraction_pipeline.cli.onboarding.builder import Draft


FIRST_ROWS = 5


@click.command()
@click.option("--ui", "with_ui", is_flag=True, help="Open the Dagster UI afterwards.")
@port_option
@row_format
def demo(with_ui: bool, port: int, style: str) -> None:
    """Watch a bundled shop change its prices and design, beside a rival.

    It needs no key, browser or network, and uses a new temporary data folder.
    """
    from extraction_pipeline.cli.demo import run_demo

    settings = run_demo(style)
    if with_ui:
        show_ui(settings, port)


@click.command()
@click.argument("url")
@click.option("--name", help="The name of the source and its table.  [default: from the address]")
@click.option(
    "--preset",
    type=click.Choice(["product", "job", "article", "document"]),
    help="Use this ready set of fields, for one record or a listing.",
)
@click.option(
    "--fields",
    metavar="NAME[:TYPE],...",
    multiple=True,
    help="Take only these columns of a list or a file. If a preset has them all, you may get all "
    "of its columns. Any other field is left for the language model to read.",
)
@click.option(
    "--example",
    "examples",
    metavar="FIELD=VALUE",
    multiple=True,
    help="Learn a field from its value as the page shows it. Naming a field again starts a second "
    "record, which makes the page a listing.",
)
@click.option(
    "--describe",
    "sentence",
    metavar="SENTENCE",
    help="Say what you want, and let the language model propose the fields.",
)
@click.option(
    "--many/--one",
    default=None,
    help="Whether a page has many records or one.  [default: worked out]",
)
@click.option(
    "--schedule", metavar="CRON", default="daily", show_default=True, help="When to visit."
)
@click.option(
    "--alert", "alerts", metavar="URL", multiple=True, help="Send alerts to this Apprise address."
)
@click.option("--whole-site", is_flag=True, help="Find every item of the site, or of a manual.")
@click.option("--follow", is_flag=True, help="Add the fields of each row's own page.")
@click.option(
    "--api/--no-api",
    default=None,
    help="Take or decline the public listing of WordPress, WooCommerce or Shopify. Where there is "
    "none, --api takes an API that the page calls.",
)
@click.option(
    "--compare-by",
    metavar="COLUMN",
    help="In a list of links, the column of your own product codes.",
)
@click.option("--key", metavar="FIELD,...", default="", help="The fields that identify a record.")
@click.option("--path", metavar="JMESPATH", help="Where the records are in JSON.")
@click.option(
    "--csv",
    metavar="KEY=VALUE",
    multiple=True,
    help="How to read a CSV file, as in encoding=windows-1250, heading=false or table=2.",
)
@click.option("--paginate/--no-paginate", default=True, help="Follow a list to its further pages.")
@click.option("--max-pages", type=click.IntRange(1), help="The most pages that a visit fetches.")
@click.option(
    "--render", type=click.Choice(["auto", "never", "always"]), help="Whether to use a browser."
)
@click.option(
    "--delay", type=click.FloatRange(0), help="The seconds between requests.  [default: 1]"
)
@click.option(
    "--body",
    metavar="TEXT|@FILE",
    help="POST this JSON, GraphQL query or form. A page number, offset or cursor in it is found.",
)
@click.option(
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    help="Send this request header. Write a secret as ${NAME} in single quotes, so that the file "
    "gets the name of the variable and not its value.",
)
@row_format
@click.pass_obj
def add(settings: Settings, /, api: bool | None, key: str, style: str, **flags: Any) -> None:
    """Work out what an address holds, show its first records, and write a source file.

    URL may also be a saved file, or a list of links. It asks no questions when stdin is not a
    terminal.

    \b
      extraction-pipeline add https://shop.example --whole-site
      extraction-pipeline add rivals.xlsx --compare-by "Our code"
      extraction-pipeline add https://shop.example/kettles --many \\
          --example name="Steel Kettle" --example price=24.90
      extraction-pipeline add https://jobs.example --describe "each job with its pay"
    """
    from extraction_pipeline.cli.onboarding import AddOptions, SourceBuilder

    options = AddOptions(key=key.replace(",", " ").split(), **flags)
    with progress_line(options.source_name) as progress:
        builder = SourceBuilder(settings, options, progress)
        draft = _choose_draft(builder, options, api)
    name, outcome = draft.source.name, draft.outcome
    say(f"Found {draft.plan.found}{'; these are its first pages' if draft.has_more else ''}.")
    print_preview_summary(name, outcome)
    # The doubts are notes on what `add` had to guess. With --key, skip those about the key.
    for doubt in draft.plan.doubts:
        if not (options.key and "`key`" in doubt):
            say(f"  {doubt}")
    rows = preview_rows(draft.source, outcome)
    if style == "table":
        rows = (row["record"] for row in islice(rows, FIRST_ROWS))
    write_rows([rows], style)
    say(f"Wrote {builder.write(draft)}")
    if outcome.status == "failed":
        say(f"Mend the file, then try: extraction-pipeline preview {name}")
        click.get_current_context().exit(1)
    say(f"Next: extraction-pipeline run {name}")


def _choose_draft(builder: SourceBuilder, options: AddOptions, api: bool | None) -> Draft:
    """Draft the source from the site's API if the user wants that, and else from its pages.

    A draft is a proposed source with its preview. `platform_draft` reads the public listing of
    WordPress, WooCommerce or Shopify, and `api_draft` an API that the page calls. If `api` is None,
    the user gave neither --api nor --no-api. The listing is then offered, unless the user has
    already said what to read, by naming fields or with --describe or --follow.
    """
    if api:
        if draft := builder.platform_draft() or builder.api_draft():
            return draft
        raise PipelineError(
            "That site has no platform's listing, and the page calls no API that answers with "
            "no cookie or token. Leave out --api."
        )
    may_offer = api is None and not (options.declares_fields or options.sentence or options.follow)
    offer = builder.platform_draft() if may_offer else None
    return offer if offer and _accepts(offer.plan.found) else builder.draft()


def _is_interactive() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _accepts(listing: str) -> bool:
    say(f"This site offers {listing}, which is exact and takes few requests.")
    if _is_interactive():
        return click.confirm("Use it in place of the pages?", default=True, err=True)
    say("To use it in place of the pages, add --api.")
    return False


@click.command()
@click.option(
    "--model", "with_model", is_flag=True, help="Score the language model on four small pages."
)
@row_format
@click.pass_obj
def doctor(settings: Settings, style: str, with_model: bool) -> None:
    """Check the sources, browser, language model and data folder."""
    from extraction_pipeline.cli.onboarding import advice, examine, try_model

    if with_model:
        say(f"Asking {settings.model or 'the model'} about four small pages with known answers.")
        results = list(try_model(settings))
        write_rows([[result._asdict() for result in results]], style)
        is_good, words = advice(results[-1])  # The last result is the total of all pages.
        say(words)
        click.get_current_context().exit(int(not is_good))
    # Before the first `add`, the default folder does not exist, which is no fault.
    if click.get_current_context().find_root().params["data"]:
        require_data(settings)
    findings = examine(settings)
    write_rows([[finding._asdict() for finding in findings]], style)
    click.get_current_context().exit(int(any(each.state == "fault" for each in findings)))


@click.command()
@click.argument("url")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.pass_obj
def login(settings: Settings, url: str, file: Path) -> None:
    """Sign in to a site in a browser window, and save the login for `fetch.login`."""
    from extraction_pipeline.fetching import save_login

    say("Sign in in the window that opens, then close it.")
    save_login(url, file, settings)
    say(f"Wrote {file}. It is a credential: keep it out of version control.")


@click.command()
def schema() -> None:
    """Print the JSON Schema of source files, for editors."""
    from extraction_pipeline.sources import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
