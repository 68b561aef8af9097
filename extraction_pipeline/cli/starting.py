"""Commands for the first five minutes."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from extraction_pipeline.cli.options import row_format
from extraction_pipeline.cli.output import Row, progress_line, say, write_rows
from extraction_pipeline.cli.running import show_previews, show_ui
from extraction_pipeline.cli.summaries import tell_run
from extraction_pipeline.settings import Settings


@click.command()
@click.option("--ui", "with_ui", is_flag=True, help="Then open its data in the Dagster UI.")
@click.option("--port", type=click.IntRange(1, 65535), default=3000, help="The port of the UI.")
@row_format
def demo(with_ui: bool, port: int, style: str) -> None:
    """Watch a bundled shop change its prices, then its whole design.

    Needs no key, browser or network, and uses a data folder of its own.
    """
    from extraction_pipeline.demo import open_demo

    with open_demo() as show:
        for number, scene in enumerate(show.play(), 1):
            say(f"\nVisit {number}: {scene.story}")
            tell_run(show.source, scene.run)
            if scene.run.error:
                click.get_current_context().exit(1)
            short = [scene.repairs, map(_essentials, scene.rows)]
            write_rows(short if style == "table" else [scene.rows], style)
        say(f"\nThe report: {show.write_report()}")
        say(f"Look around: extraction-pipeline --data {show.settings.data} records")
        if with_ui:
            show_ui(show.settings, port)


def _essentials(row: Row) -> Row:
    if "record" in row:
        return dict(row["record"])
    shown = ("key", "kind", "field", "old", "new")
    return {name: row[name] if row["field"] or name in shown[:2] else None for name in shown}


@click.command()
@click.argument("url")
@click.option("--name", help="The source's name.  [default: from the address]")
@click.option("--preset", type=click.Choice(["product", "job", "article"]), help="Ready fields.")
@click.option("--fields", metavar="NAME[:TYPE],...", multiple=True, help="Fields of your own.")
@click.option(
    "--example",
    "examples",
    metavar="FIELD=VALUE",
    multiple=True,
    help="A value as the page shows it. Naming a field again starts a second record.",
)
@click.option("--describe", metavar="SENTENCE", help="What you want; a model picks the fields.")
@click.option("--many/--one", default=None, help="Records per page.  [default: worked out]")
@click.option(
    "--schedule", metavar="CRON", default="daily", show_default=True, help="When to visit."
)
@click.option("--alert", "alerts", metavar="URL", multiple=True, help="An Apprise address to tell.")
@row_format
@click.pass_obj
def add(
    settings: Settings,
    url: str,
    name: str | None,
    preset: str | None,
    fields: Sequence[str],
    examples: Sequence[str],
    describe: str | None,
    many: bool | None,
    schedule: str,
    alerts: Sequence[str],
    style: str,
) -> None:
    """Write a source file for a page, and preview its records.

    \b
      extraction-pipeline add https://shop.example/kettles --preset product
      extraction-pipeline add https://shop.example/kettles --many \\
          --example name="Steel Kettle" --example price=24.90
      extraction-pipeline add https://jobs.example --describe "each job with its pay"
    """
    from extraction_pipeline.onboarding import Wish, add_source

    wish = Wish(url, name, preset, fields, examples, describe, many, schedule, alerts)
    with progress_line(url):
        source = add_source(settings, wish)
    say(f"Wrote {source.path}")
    if not show_previews(settings, [source], style):
        say(f"Mend the file, then try: extraction-pipeline preview {source.name}")
        click.get_current_context().exit(1)
    say(f"Next: extraction-pipeline run {source.name}")


@click.command()
@row_format
@click.pass_obj
def doctor(settings: Settings, style: str) -> None:
    """Check the sources, browser, model and data folder."""
    from extraction_pipeline.onboarding import examine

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
