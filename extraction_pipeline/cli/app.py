"""Define the `extraction-pipeline` command, and its exit codes."""

import errno
import io
import sys
from pathlib import Path
from typing import Any

import click

from extraction_pipeline.cli.commands import export, maintain, mend, run, selectors, setup, show
from extraction_pipeline.cli.output import print_wait_messages, say
from extraction_pipeline.errors import PipelineError, UsageError, is_disk_full
from extraction_pipeline.settings import Settings

FULL_DISK = (
    "A file cannot be written. Check that the disks of the data folder and of the temporary "
    "folder have space, then repeat the command. Nothing stored is lost."
)
SECTIONS: dict[str, list[click.Command]] = {
    "Start": [setup.demo, setup.add, setup.doctor, setup.login, setup.schema],
    "Visit": [run.preview, run.run, run.backfill, run.import_, run.ui],
    "Look": [show.status, show.records, show.changes, show.explain, show.compare, show.report],
    "Mend": [mend.correct, mend.held, selectors.selectors, mend.undo, mend.rename],
    "Operate": [
        show.alerts,
        export.export,
        export.sync,
        maintain.verify,
        maintain.backup,
        maintain.restore,
        maintain.prune,
        run.worker,
    ],
}


class App(click.Group):
    """Group the commands into sections, and turn expected errors into messages and exit codes."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, printing an expected error without a traceback."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if is_disk_full(error):
                # Libraries fail once more when they close what they were writing.
                sys.unraisablehook = lambda _: None
            if isinstance(error, PipelineError):
                say(f"Error: {error}")
            elif is_disk_full(error):
                say(f"Error: {FULL_DISK}")
            elif isinstance(error, OSError) and error.errno != errno.EPIPE:
                say(f"Error: {error}")
            else:  # includes a closed pipe, as with `| head`, on which click exits quietly
                raise
            ctx.exit(2 if isinstance(error, UsageError) else 1)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands in the help under their sections."""
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                rows = [(f"{each.name:9}", each.get_short_help_str(80)) for each in commands]
                formatter.write_dl(rows)


@click.group(
    cls=App,
    commands=[command for commands in SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="With no SOURCE, a command takes all sources. The exit code is 1 if a source failed, "
    "and 2 for bad usage.",
)
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The data folder.  [default: EXTRACTION_DATA, then ./data]",
)
@click.version_option(package_name="extraction-pipeline")
@click.pass_context
def main(ctx: click.Context, data: Path | None) -> None:
    """Keep DuckDB tables of web data up to date, with the history of every field."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    print_wait_messages()
    ctx.obj = Settings.from_env(data)
