"""Look at an address, try a source for it, and write that source's file, for the `add` command.

`SourceBuilder` fetches the first page, gets a plan from `plans.py`, and previews that plan on a few
pages. If the preview shows that the key repeats or that a column cannot be read, it mends the plan
and tries again. A plan with its preview is a `Draft`.
"""

import json
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from extraction_pipeline.cli.onboarding.apis import script_api_plans, shows
from extraction_pipeline.cli.onboarding.options import AddOptions, paged_body
from extraction_pipeline.cli.onboarding.plans import (
    FORMAT_NAMES,
    WatchList,
    is_document,
    plan_declared,
    plan_embedded,
    plan_page,
)
from extraction_pipeline.cli.onboarding.platforms import feed_address, platform_plans
from extraction_pipeline.cli.onboarding.source_file import SourcePlan, field_keys, source_text
from extraction_pipeline.common.records import LINK_NAMES, Record
from extraction_pipeline.errors import PipelineError, SourceError, UsageError
from extraction_pipeline.extraction import Learned, PageSet, Reader
from extraction_pipeline.extraction.lists import page_kind
from extraction_pipeline.extraction.paths.keys import (
    NO_KEY,
    choose_key,
    fallback_key,
    more_stable_key,
)
from extraction_pipeline.extraction.paths.rows import SAMPLE_ROWS
from extraction_pipeline.extraction.presets import read_preset
from extraction_pipeline.fetching import SiteSurvey, survey_site
from extraction_pipeline.fetching.pages import Progress
from extraction_pipeline.fetching.session.session import observe_calls
from extraction_pipeline.page import Page
from extraction_pipeline.page.formats import list_paths, rows_at_path
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources import Source, json_schema, load_source, schema_of, source_files
from extraction_pipeline.sources.loading import NAME
from extraction_pipeline.sources.schema import PRESET_FIELDS
from extraction_pipeline.sources.secrets import mask_credentials
from extraction_pipeline.visits import VisitOutcome, first_page, preview, scratch_job

SCHEMA_FILE = "source.schema.json"
PAGES_TRIED = 2  # the second shows that the pagination works
DETAILS_TRIED = 3
MIN_SITE_PAGES = 10_000  # the least `max_pages` that is written for a whole site
# Only a valid source can fetch, so these plans stand in until the pages have been seen.
PLACEHOLDER = SourcePlan(fields={"name": {"type": "text"}})
PRODUCTS = SourcePlan(preset="product")
# The part of a visit's message that says "Stopped at `max_pages…`", with its advice.
STOP_NOTE = re.compile(
    r"(?:^|; )[^;]*?[Ss]topped (?:loading more )?at `max_(?:pages|loads)[^`]*`(?:; raise it[^;]*)?"
)


@dataclass(frozen=True)
class Draft:
    """Hold a source that is not written yet, with its first records."""

    plan: SourcePlan
    source: Source
    outcome: VisitOutcome
    has_more: bool = False  # there are further pages than those that were read


class SourceBuilder:
    """Draft a source for an address, try it, and write its file.

    `platform_draft`, `api_draft` and `draft` are alternatives, and the caller passes the result of
    one to `write`. Nothing is written unless the file is valid and its page can be fetched.
    """

    def __init__(self, settings: Settings, options: AddOptions, progress: Progress) -> None:
        self._settings, self._options, self._progress = settings, options, progress
        self._name = _free_name(settings, options)
        if options.sentence and not settings.model:
            raise UsageError(
                "--describe needs a language model. Set EXTRACTION_MODEL, or give --example."
            )
        if options.follow and options.whole_site:
            raise UsageError("--whole-site opens each item's own page already. Leave out --follow.")
        if options.declares_fields:  # report bad usage before anything is fetched
            self._load(plan_declared(options, many=False), replace(options, key=()))
        self._list = WatchList(options) if self._is_list_of_links() else None
        if self._list:
            return  # fetch nothing yet, so that a dead first link does not fail the whole list
        try:
            self._page = self._fetch(PLACEHOLDER)
        except PipelineError as error:
            if not options.body and re.search(r"HTTP 40[05]\b", str(error)):
                raise PipelineError(f"{error}. If it takes a POST, give --body.") from None
            raise

    def platform_draft(self) -> Draft | None:
        """Return a draft for the listing API of the site's platform, if that API gives records."""
        if self._list:
            return None
        drafts = map(self._try, platform_plans(self._page))
        return next((draft for draft in drafts if draft.outcome.records), None)

    def api_draft(self) -> Draft | None:
        """Return a draft for a JSON API that the page's scripts call, if it needs no token."""
        if self._list or not self._page.health.has_scripts or self._options.render == "never":
            return None
        alone = replace(self._options, whole_site=False, examples=(), key=())
        source = self._load(PRODUCTS, alone)
        page, calls = observe_calls(source, self._settings)
        drafts = map(self._try, script_api_plans(page, calls, self._options))
        # Without its tokens, an API may answer with other records than the page shows.
        return next((each for each in drafts if shows(page, each.outcome.records)), None)

    def draft(self) -> Draft:
        """Plan a source from the address's pages, and refine it by trial runs."""
        if self._list:
            return self._list_draft(self._list)
        if self._options.whole_site:
            return self._whole_site_draft()
        plan = self._first_plan()
        # A copy of a Page has only its bytes. This frees the parsed form, which is large for a long
        # table, before the trial fetches and parses the page again.
        self._page = replace(self._page)
        # `draft.plan` has the user's flags and the default key filled in. `plan` is kept without
        # them, and each new trial starts from it.
        plan, draft = self._with_reliable_key(plan, self._try(plan))
        # A column that selectors cannot tell from the others would fail on every visit.
        needed = {*draft.source.table.key, *self._options.types}
        unreadable = draft.outcome.unread.keys() - needed
        if plan.infer and unreadable:  # `infer` says that the fields are an HTML list's columns
            plan.fields = {
                name: spec for name, spec in plan.fields.items() if name not in unreadable
            }
            draft = self._try(plan)
        return self._with_details(draft) if self._options.follow else draft

    def _first_plan(self) -> SourcePlan:
        """Plan a source from the first page alone, or raise PipelineError if it has no records."""
        options, page = self._options, self._page
        plan = self._plan_for_page()
        may_need_browser = page.format == "html" and page.health.may_differ_in_browser
        if not plan and may_need_browser and not options.render:
            # A source that expects a list is rendered when the plain page has none.
            rendered = self._fetch(replace(PRODUCTS, many=True))
            plan = plan_page(rendered, options)
        plan = plan or plan_embedded(page, options)
        if not plan:
            raise PipelineError(self._nothing_found())
        if options.many is not None and options.many != plan.many:
            plan = replace(plan, many=options.many, key=[])
        if options.body and plan.many and options.paginate:
            rows = rows_at_path(page, plan.path) if page.format == "json" else None
            plan.body, plan.paginate = paged_body(options.fetch["body"], page, len(rows or ()))
        return plan

    def _plan_for_page(self) -> SourcePlan | None:
        """Plan a source from the user's description if there is one, or else from the page."""
        if self._options.sentence:
            return self._describe(self._options.sentence)
        return plan_page(self._page, self._options)

    def _with_reliable_key(self, plan: SourcePlan, draft: Draft) -> tuple[SourcePlan, Draft]:
        """Choose another key if the trial shows that the guessed one changes or repeats."""
        if self._options.key:
            return plan, draft
        # An inferred table keeps the values of its first SAMPLE_ROWS rows. If the trial fetched
        # most of those rows again under new ids, the ids cannot be the key.
        if plan.first_rows:
            reread = (record.values for record in draft.outcome.records[: 2 * SAMPLE_ROWS])
            key = more_stable_key(plan.key, plan.first_rows, reread, draft.source.table.fields)
            if key != plan.key:
                plan = replace(plan, key=key)
                draft = self._try(plan)
        has_rejected_keys = bool(draft.outcome.held_keys)  # as when two records share a key
        # `filled` names the fields that no row of an inferred table leaves empty.
        if has_rejected_keys and plan.filled:
            plan = self._with_longer_key(plan)
            draft = self._try(plan)
        return plan, draft

    def _with_details(self, draft: Draft) -> Draft:
        """Add a `follow` block, with the preset that fits the first record's own page."""
        link = _link_field(draft)
        addresses = (record.values.get(link) for record in draft.outcome.records)
        address = next(filter(None, addresses), None)
        if not (draft.plan.many and address):
            raise UsageError(
                f"--follow needs a list whose rows link to pages of their own, and this is "
                f"{draft.plan.found} with no such links. Leave it out."
            )
        # The link comes from the page, so it is opened as a visit would open it.
        trial = replace(draft.plan, follow={"link": link, "preset": "document"})
        _, source = self._completed(trial)
        with scratch_job(self._settings, _with_few_details(source)) as job:
            page = first_page(job, "detail")
        kind = page_kind(page) if page.format == "html" else "other"
        preset = kind if kind in PRESET_FIELDS else "document"
        found = f"{draft.plan.found}, each with {'an' if preset == 'article' else 'a'} {preset}"
        plan = replace(
            trial, found=f"{found} on its own page", follow={"link": link, "preset": preset}
        )
        tried = self._try(plan)
        # Only a few detail pages were opened, so show their records first.
        tried.outcome.records = sorted(tried.outcome.records, key=_lacks_details)
        return tried

    def _is_list_of_links(self) -> bool:
        """Return True if the address is a file that lists the pages to visit."""
        options = self._options
        if options.compare_by:
            return True
        if "://" in options.address:
            return False
        # It is a local file. Loading it as a source tells whether it is a list of links or a page.
        return bool(self._load(PLACEHOLDER, AddOptions(options.url)).options.url_lists)

    def _list_draft(self, links: WatchList) -> Draft:
        """Draft a source for a list of links.

        The first page tells what the pages are, unless they are to be compared as products.
        """
        options, plan = self._options, None
        if options.sentence or not options.compare_by:
            try:
                self._page = self._fetch(replace(PLACEHOLDER, first_link=links.first_link))
            except PipelineError:
                if options.sentence:
                    raise
            else:
                plan = self._plan_for_page()
        if not plan and options.declares_fields:
            plan = plan_declared(options, many=bool(options.many))
        plan = replace(plan or PRODUCTS, first_link=links.first_link)
        return self._try(links.complete(plan, self._load(plan, options).table.columns))

    def _with_longer_key(self, plan: SourcePlan) -> SourcePlan:
        """Choose another key, since the first one repeated on the second page."""
        # Read all the rows under the longest possible key: every field that no row leaves empty.
        filled = [name for name in plan.filled if name in plan.fields]
        draft = self._try(replace(plan, key=filled))
        columns = {name: [each.values[name] for each in draft.outcome.records] for name in filled}
        if key := choose_key(columns, draft.source.table.fields):
            return replace(plan, key=key)
        return replace(
            plan, key=fallback_key(columns), doubts=list(dict.fromkeys([*plan.doubts, NO_KEY]))
        )

    def write(self, draft: Draft) -> Path:
        """Write the source file, with the JSON Schema for editors beside it. Return its path."""
        folder = self._settings.sources
        folder.mkdir(parents=True, exist_ok=True)
        (folder / SCHEMA_FILE).write_text(json.dumps(json_schema(), indent=2) + "\n")
        path = folder / f"{self._name}.yaml"
        with path.open("x", encoding="utf-8") as file:
            file.write(source_text(draft.plan, self._options))
        return path

    def _fetch(self, plan: SourcePlan) -> Page:
        """Fetch the address's first page as a source with this plan would."""
        alone = replace(self._options, whole_site=False, paginate=False, examples=(), key=())
        with scratch_job(self._settings, _limited(self._load(plan, alone), 1)) as job:
            return first_page(job)

    def _describe(self, sentence: str) -> SourcePlan:
        """Ask the model to propose fields for what the user described."""
        source = self._load(PRODUCTS, AddOptions(self._options.url))
        with scratch_job(self._settings, source) as job:
            proposal = job.extractor().describe_fields(self._page, sentence)
        fields = field_keys(proposal.fields)
        return SourcePlan(
            found="a list" if proposal.many else "one record", many=proposal.many, fields=fields
        )

    def _try(self, plan: SourcePlan) -> Draft:
        """Preview a plan on a few pages, and return the draft."""
        plan, source = self._completed(plan)
        tried = _with_few_details(source) if plan.follow else _limited(source, PAGES_TRIED)
        outcome = preview(self._settings, tried, self._progress)
        # The preview's own limit is no fault of the source.
        message, stops = STOP_NOTE.subn("", outcome.message)
        outcome.message = message.strip("; ")
        has_more = stops > 0
        if has_more and outcome.status == "incomplete" and not outcome.message:
            outcome.status = "complete"
        return Draft(plan, source, outcome, has_more)

    def _whole_site_draft(self) -> Draft:
        """Draft a whole-site source from a sample of the site's pages."""
        options = self._options
        plan = plan_declared(options, many=False) if options.declares_fields else None
        wanted = plan.preset if plan else None
        site = self._sample_site(wanted, may_be_documents=plan is None)
        if not site.kind:
            problems = [each for each in site.problems if not STOP_NOTE.search(each)]
            first_problem = f"{problems[0]}. " if problems else ""
            raise PipelineError(
                f"Found no {wanted or 'product, job or article'} on {site.fetched:,} pages of "
                f"{mask_credentials(options.address)}. {first_problem}"
                "Give the address of a list instead, without --whole-site."
            )
        # `patterns` has each pattern of the items' addresses, with how many such addresses were
        # seen.
        seen = sum(site.patterns.values())
        where = sorted(site.patterns, key=site.patterns.__getitem__, reverse=True)[:3]
        plan = plan or SourcePlan(preset=site.kind)
        count = f"{seen:,}" if site.complete else f"about {seen:,} or more"
        plan.found = f"{count} {site.kind}s at {', '.join(where)}"
        # Twice the items that were seen, rounded to a thousand.
        plan.max_pages = max(MIN_SITE_PAGES, round(2 * seen, -3))
        plan, source = self._completed(plan)
        by_url = {page.url: page for page in (self._page, *site.items)}
        pages = PageSet([page.url for page in site.items], by_url.get)
        readings = Reader(source.table, "main", Learned()).read_pages(pages).values()
        records = [record for reading in readings for record in reading.records]
        problem = "" if records else next((each.problem for each in readings), "")
        outcome = VisitOutcome("complete" if records else "failed", problem, records)
        outcome.pages = {"all": site.fetched}
        return Draft(plan, source, outcome, not site.complete)

    def _sample_site(self, wanted: str | None, *, may_be_documents: bool) -> SiteSurvey:
        """Survey the site, and take it for documentation if its pages are mostly prose.

        `wanted` is the preset whose pages count as items, or None to count any kind.
        """
        is_prose: list[bool] = []  # for each page that was seen

        def kind_of(page: Page) -> str:
            if wanted == "document":
                return wanted if read_preset(schema_of(wanted), page).records else "other"
            kind = page_kind(page)
            is_prose.append(may_be_documents and is_document(page, kind))
            return kind if wanted in (None, kind) else "other"

        stand_in = SourcePlan(preset="document" if wanted == "document" else "product")
        source = self._load(stand_in, replace(self._options, examples=(), key=()))
        site = survey_site(source, self._settings, kind_of, progress=self._progress)
        is_mostly_prose = len(is_prose) > 1 and sum(is_prose) > len(is_prose) / 2
        if site.kind in (None, "article") and is_mostly_prose:
            return self._sample_site("document", may_be_documents=False)
        return site

    def _completed(self, plan: SourcePlan) -> tuple[SourcePlan, Source]:
        """Apply the user's flags to a plan, spell out its default key, and load it as a source."""
        options = self._options
        key = list(options.key) or plan.key
        plan = replace(plan, key=key, max_pages=options.max_pages or plan.max_pages)
        source = self._load(plan, options)
        return replace(plan, key=list(source.table.key)), source

    def _load(self, plan: SourcePlan, options: AddOptions) -> Source:
        """Load a plan as a source, through a temporary file. Raise UsageError if it is invalid."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{self._name}.yaml")
            path.write_text(source_text(plan, options), encoding="utf-8")
            try:
                return load_source(path)
            except SourceError as error:
                # The user has seen no file yet, so its name and line would only confuse.
                raise UsageError(str(error).partition(": ")[2]) from None

    def _nothing_found(self) -> str:
        """Return the message for a page with no records, which says what to try next."""
        ways = ["--whole-site to search the site", "--example FIELD=VALUE to show what you want"]
        if feed := feed_address(self._page):
            ways.append(f"its feed, {feed}")  # RSS or Atom
        where = mask_credentials(self._options.address)
        if path := self._options.path:
            lists = ", ".join(list_paths(self._page.document)) or "none"
            return f"{where} has no records at --path {path}. Its lists: {lists}."
        if name := FORMAT_NAMES.get(self._page.format):
            return f"{where} is {name} with no records. Try again when it has some, or give --path."
        return (
            f"Found no product, job, article, list or table at {where}. Try {', or '.join(ways)}."
        )


def _link_field(draft: Draft) -> str:
    """Return the field that most likely links to each record's own page, or "" if none does."""
    fields = draft.source.table.fields
    links = [name for name, spec in fields.items() if spec.datatype.is_address and not spec.many]
    by_preference = (*LINK_NAMES, *draft.plan.key, *links)
    return next((name for name in by_preference if name in links), "")


def _lacks_details(record: Record) -> bool:
    """Return True if no value is from a detail page. Only such a value's evidence has a `url`."""
    return not any(evidence.url for evidence in record.evidence.values())


def _with_few_details(source: Source) -> Source:
    """Return the source, limited to its first page and a few detail pages."""
    limits = {"max_pages": 1 + DETAILS_TRIED, "paginate": None}
    return replace(source, options=source.options.model_copy(update=limits))


def _limited(source: Source, pages: int) -> Source:
    """Return the source, limited to a number of pages."""
    paginate = source.options.paginate
    limits = {
        "max_pages": pages,
        "paginate": paginate and paginate.model_copy(update={"max_loads": pages}),
    }
    return replace(source, options=source.options.model_copy(update=limits))


def _free_name(settings: Settings, options: AddOptions) -> str:
    """Return the new source's name. Raise UsageError if it is invalid or taken."""
    name = options.source_name
    if not NAME.fullmatch(name):
        raise UsageError(f"--name {name}: use only a to z, digits, `_`, `-` and `.`.")
    for taken, paths in source_files(settings).items():
        if taken.casefold() == name.casefold():
            raise UsageError(f"{paths[0]} exists. Edit it, or choose another name with --name.")
    return name
