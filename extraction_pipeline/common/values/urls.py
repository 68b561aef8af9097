"""Resolve addresses as a browser does, and remove the parts that only track visitors."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from urllib.parse import unquote

from ada_url import join_url, normalize_url

from extraction_pipeline.common.lexicon import LEXICON, Lexicon

# The source's lists of parameters to keep and drop are stored in its Lexicon under these concepts,
# because every reader already has the lexicon.
KEPT, DROPPED = "kept_parameter", "dropped_parameter"

# Left out on purpose: `ref`, `id`, `tag`, `source` and the like, which on some sites name the item.
_TRACKING_NAMES = """
    gclid gclsrc dclid gbraid wbraid gad_source gad_campaignid srsltid fbclid msclkid yclid ttclid
    twclid igshid igsh li_fat_id epik irclickid irgwc cjevent awc sscid rb_clickid clickid click_id
    mc_cid mc_eid mkt_tok _ga _gl _hsenc _hsmi __hstc __hssc __hsfp hsctatracking vero_id _kx
    _openstat s_kwcid ef_id ref_ ref_src spm scm _trksid _trkparms _pos _sid _ss _psq _fid
    pr_prod_strat pr_rec_id pr_rec_pid pr_ref_pid pr_seq
    gh_src lever-source lever-source[] lever-origin lever-via trk trackingid
    sessid phpsessid jsessionid oscsid zenid cfid cftoken
    csrf csrf_token csrftoken _csrf
"""
_TRACKING = frozenset(_TRACKING_NAMES.split())
_TRACKING_PREFIXES = ("utm_", "pd_rd_", "pf_rd_", "mtm_", "pk_c", "hsa_", "aspsessionid")
# These parameters describe the search that led to the item, as `/ref=` in a path does. They are
# dropped only from Amazon's product addresses, which have "/dp/" in their path.
_REFERRAL = frozenset("ref qid sr keywords crid sprefix dib dib_tag content-id _encoding".split())
# "/ref=sr_1_3", perhaps followed by a session number.
_REFERRAL_SEGMENT = re.compile(r"/ref=[^/]*(?:/[0-9]{3}-[0-9]{7}-[0-9]{7})?$")
# A session inside the path: ";jsessionid=1A2B", or ASP.NET's "/(S(a1b2))".
_PATH_SESSION = re.compile(
    r";(?:jsessionid|phpsessid|sid)=[^/;]*|/\(S\([a-z0-9]+\)\)", re.IGNORECASE
)
# These hold a visitor's token on one site, and name the item on another, as in `story?sid=4711`.
_AMBIGUOUS = frozenset("sid sessionid session_id refid".split())
_DROPPING_AMBIGUOUS = Lexicon(((DROPPED, ("ref", *_AMBIGUOUS)),))
# A session token: 16 or more characters with a digit, or 12 or more of hex. A slug such as
# "blue-running-shoe-42" is excluded.
_TOKEN = re.compile(
    r"(?=.*[0-9])(?![a-z]+(?:[-_][a-z]+)+[-_][0-9]+$)(?:.{16,}|(?=.*[a-f])[0-9a-f]{12,})"
)
# Short hex with a digit before a letter, such as "3fa9". It counts as a token only if the URL has
# other parameters, since otherwise it may be all that names the page.
_SHORT_TOKEN = re.compile(r"(?=.*[0-9][a-f])[0-9a-f]{4,}")
# "/ref=AB-1234", where `ref` is the item's own reference.
_ITEM_SEGMENT = re.compile(r"/ref=[A-Za-z]{0,4}-?[0-9][A-Z0-9-]*$")
_VARIANT = re.compile(
    r"sku|variant\w*|variation\w*|size|colou?r|option\w*|attribute_\w+", re.IGNORECASE
)
# "[text](address)", "![alt](address)" or "<address>".
_MARKDOWN_LINK = re.compile(r"!?\[.*\]\(<?([^\s<>]*)>?(?: \"[^\"]*\")?\)|<([^\s<>]*)>")
_MARKDOWN_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")  # a backslash before ASCII punctuation


def resolve_url(href: str, base: str) -> str | None:
    """Return the absolute form of an address in any scheme, or None if it is invalid."""
    try:
        return join_url(base, href)
    except ValueError:
        pass
    try:
        return normalize_url(href)  # the base is missing, or is a file's path
    except ValueError:
        return None


def clean_url(url: str, lexicon: Lexicon = LEXICON) -> str:
    """Remove an address's tracking and session parts. All else keeps its order and spelling."""
    if "=" not in url and "(" not in url:
        return url  # it has neither a parameter nor a session in its path
    address, hash_sign, fragment = url.partition("#")
    path, _, query = address.partition("?")
    path, referred = _PATH_SESSION.sub("", path), 0
    # Drop a last segment "/ref=...", unless it looks like the item's own reference, which on Amazon
    # it never is. The source's own lists of parameters overrule this both ways.
    if "/ref=" in path and not _is_listed("ref", lexicon, KEPT):
        names_item = _ITEM_SEGMENT.search(path) and "/dp/" not in path
        if not names_item or _is_listed("ref", lexicon, DROPPED):
            path, referred = _REFERRAL_SEGMENT.subn("", path)
    kept = [
        pair for pair in query.split("&") if pair and not _is_tracking(pair, lexicon, "&" in query)
    ]
    if referred and "/dp/" in path:
        kept = [pair for pair in kept if pair.partition("=")[0] not in _REFERRAL]
    # ":~:" starts a browser's link to a highlighted text. The other two name campaigns.
    if fragment.startswith((":~:", "utm_", "xtor=")):
        hash_sign = fragment = ""
    return path + ("?" + "&".join(kept) if kept else "") + hash_sign + fragment


def bare_url(url: str) -> str:
    """Clean an address, and also remove the parts that may either track or name the item."""
    return clean_url(url, _DROPPING_AMBIGUOUS)


def parameters_of(url: str) -> set[tuple[str, str]]:
    """Return the names and values of an address's query, without decoding them."""
    pairs = url.partition("#")[0].partition("?")[2].split("&")
    return {pair.partition("=")[::2] for pair in pairs if pair}


def without_parameters(url: str, names: Collection[str]) -> str:
    """Return a key for comparing addresses: these parameters removed, and the rest sorted."""
    kept = sorted(f"{name}={value}" for name, value in parameters_of(url) if name not in names)
    address, _, fragment = url.partition("#")
    return f"{address.partition('?')[0]}?{'&'.join(kept)}#{fragment}"


def names_variant(parameter: str) -> bool:
    """Return True if a parameter of this name chooses a size, a colour or the like."""
    return bool(_VARIANT.fullmatch(parameter))


def is_kept_parameter(parameter: str, lexicon: Lexicon) -> bool:
    """Return True if the source's `keep_parameters` says that this parameter names the item."""
    return _is_listed(parameter.lower(), lexicon, KEPT)


def unescape_url(text: str) -> str:
    """Remove the escapes and link syntax from an address that was copied out of Markdown."""
    if text.startswith(("[", "![", "<")) and (link := _MARKDOWN_LINK.fullmatch(text)):
        text = link[1] or link[2] or ""
    if "\\" in text:
        text = _MARKDOWN_ESCAPE.sub(r"\1", text)
    return text.replace("&amp;", "&")


def _is_tracking(pair: str, lexicon: Lexicon, has_company: bool) -> bool:
    """Return True if a `name=value` pair only tracks. `has_company` means that there are others."""
    name, _, value = pair.partition("=")
    name = unquote(name).lower()
    if _is_listed(name, lexicon, KEPT):
        return False
    if _is_listed(name, lexicon, DROPPED):
        return True
    if name in _AMBIGUOUS:
        return bool(_TOKEN.fullmatch(value) or (has_company and _SHORT_TOKEN.fullmatch(value)))
    return name in _TRACKING or name.startswith(_TRACKING_PREFIXES)


def _is_listed(name: str, lexicon: Lexicon, concept: str) -> bool:
    patterns = lexicon.own.get(concept, ())
    return any(name == each.lower() or fnmatchcase(name, each.lower()) for each in patterns)
