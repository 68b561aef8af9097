"""Find the offers that the user has declared to be one product.

The user names them in compare.yaml, as in `same: {Steel kettle: {shop-a: k-1, shop-b: steel}}`, or
gives them the same value in a source's `compare_by` column.
"""

import difflib
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from extraction_pipeline.common.values import clean_url, fold
from extraction_pipeline.errors import SourceError
from extraction_pipeline.history.comparison.offers import Offer, own_code
from extraction_pipeline.sources.comparison_file import ComparisonFile, Keys
from extraction_pipeline.sources.yaml_file import suggestion

MAX_SUGGESTED = 5  # warnings that suggest a key, since each suggestion scans all keys


def named_sources(file: ComparisonFile) -> set[str]:
    """Return the sources that compare.yaml mentions."""
    return {*file.options.ignore, *(name for keys in file.options.same.values() for name in keys)}


class DeclaredMatches:
    """Resolve the user's own matches to offers: `names` maps each to its product.

    `ignored` has the offers under `ignore` in compare.yaml. An entry that names no record only adds
    to `warnings`, since shops drop products.
    """

    def __init__(
        self, file: ComparisonFile, offers: Sequence[Offer], known: Collection[str]
    ) -> None:
        """Look up the file's entries.

        `offers` must include all offers of the sources that the file names. `known` lists every
        source.
        """
        self._file, self._offers = file, offers
        self._known = {*known, *(offer.source for offer in offers)}
        self._named = named_sources(file)
        self.warnings: list[str] = []
        self.ignored = set(self._find(file.options.ignore, "ignore"))
        self.names: dict[Offer, str] = {}
        for name, keys in file.options.same.items():
            for offer in self._find(keys, "same", name):
                if (other := self.names.setdefault(offer, name)) != name:
                    raise SourceError(
                        f"{file.where('same', name, offer.source)}: `{offer.key}` is under both "
                        f"`{other}` and `{name}`. Keep one, or join the two."
                    )
        # Codes that differ only in case are one, under the first spelling.
        spellings = {own_code(name): name for name in file.options.same}
        for offer in offers:
            if offer.product and offer not in self.names:
                self.names[offer] = spellings.setdefault(own_code(offer.product), offer.product)

    def _find(self, keys: Keys, *place: str) -> Iterator[Offer]:
        """Yield the offer that each entry names, and warn if it names none or several."""
        for source, typed_keys in keys.items():
            for number, typed in enumerate(typed_keys):
                index = self._index.get(source, {})
                found = index.get(typed) or index.get(fold(typed)) or index.get(clean_url(typed))
                if found and len(found) == 1:
                    yield found[0]
                else:
                    where = self._file.where(*place, source, number)
                    self.warnings.append(f"{where}: {self._fault(source, typed, found or [])}")

    def _fault(self, source: str, typed: str, found: list[Offer]) -> str:
        """Explain why an entry names no single record, and how to correct it."""
        if source not in self._known:
            mend = suggestion(source, sorted(self._known)) if self._known else "Run it first."
            return f"`{source}` is not a source with prices. {mend}"
        if found:
            return f"`{typed}` is several records of {source}. Give one key, as `{found[0].key}`."
        keys = (offer.key for offer in self._offers if offer.source == source)
        is_early = len(self.warnings) < MAX_SUGGESTED
        close = difflib.get_close_matches(typed, keys, n=1, cutoff=0.8) if is_early else []
        mend = f"Did you mean `{close[0]}`?" if close else "Give its key or its address."
        return f"{source} has no record `{typed}` now. {mend}"

    @cached_property
    def _index(self) -> dict[str, dict[str, list[Offer]]]:
        """Index the offers of each named source by key and by address."""
        index: dict[str, dict[str, list[Offer]]] = {}
        named = [offer for offer in self._offers if offer.source in self._named]
        for offer in named:
            own = index.setdefault(offer.source, {})
            for alias in {fold(offer.key), offer.url, offer.page}:
                own.setdefault(alias, []).append(offer)
        for offer in named:
            # An exact key names its own offer, even if it is also the address of others.
            index[offer.source][offer.key] = [offer]
        return index
